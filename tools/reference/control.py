"""Loops, maps, whole derivatives and solvers. Each solver is held against its closed form."""

import torch
from recorder import Recorder, normal, uniform
from torch import Tensor, func


def recurrence(state: Tensor, entries: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
    outputs = []
    for entry in entries:
        state = torch.tanh(state @ w + entry)
        outputs.append(state.sum(-1))
    return state, torch.stack(outputs)


def shrunk(x: Tensor) -> Tensor:
    while x.square().sum() > 0.5:
        x = 0.7 * torch.sin(x)
    return x


def bent(w: Tensor, x: Tensor) -> Tensor:
    return torch.tanh(w @ x) * x.sum()


def hessians(x: Tensor, w: Tensor) -> Tensor:
    result: Tensor = func.vmap(func.hessian(bent, 1), (None, 0))(w, x)
    return result


def cubic_root(a: Tensor) -> Tensor:
    """Of x^3 + x = a."""
    return 2 / 3**0.5 * torch.sinh(torch.asinh(1.5 * 3**0.5 * a) / 3)


def runge_kutta(y: Tensor, w: Tensor) -> Tensor:
    for _ in range(3):
        k1 = torch.tanh(y @ w) / 3
        k2 = torch.tanh((y + k1 / 2) @ w) / 3
        k3 = torch.tanh((y + k2 / 2) @ w) / 3
        y = y + (k1 + 2 * k2 + 2 * k3 + torch.tanh((y + k3) @ w) / 3) / 6
    return y


def record_all(record: Recorder) -> None:
    add = record.function
    points, square, wide = normal(3, 2), normal(2, 2, scale=0.5), normal(3, 2, scale=0.5)
    add("scan", recurrence, points, normal(5, 3, 2), square)
    add("while_loop", shrunk, uniform(1, 2, 3))
    add("while_loop.mapped", lambda x: torch.stack([shrunk(row) for row in x]), normal(4, 2))
    add("cond", lambda x: x.log() if x.sum() > 0 else -x, uniform(1, 2, 3))
    add("vmap", lambda x, w: func.vmap(bent, (None, 0))(w, x), points, wide)
    add("jvp", lambda x, w: func.jvp(bent, (w, x), (w.cos(), x.sin()))[1], normal(2), wide)
    add("full_jacobian", lambda x, w: func.jacrev(bent)(w, x), normal(2), wide)
    add("hessian", hessians, points, wide)
    add("laplacian", lambda x, w: hessians(x, w).diagonal(0, -2, -1).sum(-1), points, wide)
    add("odeint.rk4", runge_kutta, points, square)
    for method in ("dopri5", "rodas4"):
        add(f"odeint.{method}", lambda y, w: y @ torch.matrix_exp(0.1 * w), points, square)
    add("find_root", cubic_root, points)
    add("fixed_point", lambda y, w: y @ torch.linalg.inv(torch.eye(2) - 0.2 * w), points, square)
