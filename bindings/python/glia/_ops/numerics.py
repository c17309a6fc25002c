"""Differentiable solvers for many samples at once, which lie along the first axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from glia._dtypes import float64
from glia._promotion import floating, operation, stored_as
from glia._tensor import Tensor, TensorLike

__all__ = ["find_root", "fixed_point", "odeint"]

_OnLists = Callable[[list[Tensor]], list[Tensor]]


def _on_lists(function: Callable[..., TensorLike]) -> _OnLists:
    return lambda inputs: [stored_as(function(*inputs), inputs[-1])]


def odeint(
    rate: Callable[[Tensor, Tensor], TensorLike],
    initial: TensorLike,
    times: TensorLike,
    *,
    method: Literal["euler", "rk4", "dopri5", "rodas4"] = "dopri5",
    steps: int = 0,
    rtol: float = 1e-6,
    atol: float = 1e-8,
    max_step: float = 0,
    max_steps: int = 10_000,
) -> Tensor:
    """The solution of dy/dt = `rate(t, y)` at each of the `times`, as [times, samples, ...]."""
    start = floating(initial)
    options = (method, steps, rtol, atol, max_step, max_steps)
    # Unrounded, so that the solver can refuse times which the state's dtype does not tell apart.
    moments = floating(times) if isinstance(times, Tensor) else Tensor(times, float64, start.device)
    return operation("odeint", _on_lists(rate), start, moments, *options)


def find_root(
    residual: Callable[[Tensor], TensorLike],
    guess: TensorLike,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    max_steps: int = 1000,
) -> Tensor:
    """The `x` at which `residual(x)` is 0, by Newton's method with a line search."""
    return operation("find_root", _on_lists(residual), floating(guess), rtol, atol, max_steps)


def fixed_point(
    map: Callable[[Tensor], TensorLike],
    guess: TensorLike,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    max_steps: int = 1000,
) -> Tensor:
    """The `x` that equals `map(x)`, by repeating the map."""
    return operation("fixed_point", _on_lists(map), floating(guess), rtol, atol, max_steps)
