"""Running sums, products and extremes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import glia
from glia import Tensor
from glia._torch.aten.elementwise import logaddexp
from glia._torch.aten.operands import is_number, positions_along, taking_scalars, widened
from glia._torch.aten.registry import Result, converts

Combine = Callable[[Tensor, Tensor], Tensor]


@converts("cumsum.default")
@taking_scalars
def cumsum(x: Tensor, dim: int, *, result: Result) -> Tensor:
    return glia.cumsum(x.to(result.dtype), dim)


@converts("cumprod.default")
@taking_scalars
def cumprod(x: Tensor, dim: int, *, result: Result) -> Tensor:
    return glia.cumprod(x.to(result.dtype), dim)


def _running(combine: Combine, x: Tensor, dim: int, initial: Callable[[Tensor], Tensor]) -> Any:
    """`initial` makes the state before the first entry from that entry."""

    def step(state: Tensor, entry: Tensor) -> tuple[Tensor, Tensor]:
        state = combine(state, entry)
        return state, state

    entries = glia.move_axis(x, dim, 0)
    _, states = glia.scan(step, initial(glia.select(entries, 0, 0)), entries)
    return glia.move_axis(states, 0, dim)


def _records(extreme: Combine, x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """The extreme so far, and the last place at which it was reached."""
    if is_number(x.shape[dim], 0):
        return x, x
    is_record = (x == _running(extreme, glia.detach(x), dim, glia.detach)) | glia.isnan(x)
    places = glia.where(is_record, positions_along(x, dim), 0)
    places = _running(glia.maximum, places, dim, glia.zeros_like)
    return glia.gather(x, dim, places), places


converts("cummax.default")(taking_scalars(lambda x, dim: _records(glia.maximum, x, dim)))
converts("cummin.default")(taking_scalars(lambda x, dim: _records(glia.minimum, x, dim)))


@converts("logcumsumexp.default")
@taking_scalars
def logcumsumexp(x: Tensor, dim: int) -> Any:
    if is_number(x.shape[dim], 0):
        return x
    return _running(logaddexp, widened(x), dim, lambda first: glia.full_like(first, -math.inf))
