"""Linear algebra. Vectors whose signs PyTorch leaves open get those of Glia's rules."""

import torch
from recorder import Recorder, normal
from torch import Tensor, linalg


def definite(a: Tensor) -> Tensor:
    return a @ a.mT + torch.eye(a.shape[-1])


def shifted(a: Tensor) -> Tensor:
    return a + 4 * torch.eye(a.shape[-1])


def leading_signs(columns: Tensor) -> Tensor:
    return columns.gather(-2, columns.abs().argmax(-2, keepdim=True)).sign().detach()


def qr(a: Tensor) -> tuple[Tensor, Tensor]:
    q, r = linalg.qr(a)
    signs = r.diagonal(0, -2, -1).sign().detach().unsqueeze(-2)
    return q * signs, r * signs.mT


def eigh(a: Tensor) -> tuple[Tensor, Tensor]:
    values, vectors = linalg.eigh(a)
    return values, vectors * leading_signs(vectors)


def svd(a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    u, s, vh = linalg.svd(a, full_matrices=False)
    signs = leading_signs(u if a.shape[-2] < a.shape[-1] else vh.mT)
    return u * signs, s, vh * signs.mT


def symmetric() -> Tensor:
    a = normal(2, 3, 3)()
    return (a + a.mT) / 2 + 4 * torch.eye(3, dtype=a.dtype)


def record_all(record: Recorder) -> None:
    add, square, sides = record.function, normal(2, 3, 3), normal(2, 3, 2)
    add("solve", linalg.solve, square, sides)
    add("solve.vectors", linalg.solve, square, normal(2, 3))
    add("solve.broadcast", linalg.solve, square, normal(2, 1, 3, 2))
    add("inv", linalg.inv, square)
    add("det.2", linalg.det, normal(2, 2, 2))
    add("det.4", linalg.det, normal(2, 4, 4))
    add("slogdet", linalg.slogdet, square)
    triangular = linalg.solve_triangular
    add("solve_triangular", lambda a, b: triangular(shifted(a), b, upper=True), square, sides)
    add(
        "solve_triangular.right_unit",
        lambda a, b: triangular(a, b, upper=False, left=False, unitriangular=True),
        square,
        normal(2, 2, 3),
    )
    add("cholesky", linalg.cholesky, symmetric)
    add(
        "cholesky_solve",
        lambda a, b: torch.cholesky_solve(b, linalg.cholesky(definite(a), upper=True), True),
        square,
        sides,
    )
    add("eigh", eigh, symmetric)
    for name, rows, columns in (("tall", 4, 3), ("wide", 2, 3)):
        a, b = normal(2, rows, columns), normal(2, rows, 2)
        add(f"qr.{name}", qr, a)
        add(f"svd.{name}", svd, a)
        add(f"lstsq.{name}", lambda a, b: linalg.lstsq(a, b).solution, a, b)
