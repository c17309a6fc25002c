"""Tensors that are made from numbers."""

from __future__ import annotations

import math
from typing import Any

import glia
from glia import DType, Tensor
from glia._sizes import larger
from glia._torch.aten.moving import Count, Counts, filled, moves
from glia._torch.aten.registry import Result, converts, decompose

decompose("tril_indices", "triu_indices")


@moves("full.default", data=(1,))
def full(shape: Counts, value: Any, *, result: Result) -> Tensor:
    return filled(shape, value, result.dtype)


@moves("full_like", "fill", data=(0, 1))
def full_like(x: Tensor, value: Any, *, result: Result) -> Tensor:
    return filled(x.shape, value, result.dtype)


@moves("scalar_tensor")
def scalar_tensor(value: Any, *, result: Result) -> Tensor:
    return filled([], value, result.dtype)


@moves(
    "empty.memory_format",
    "empty_like",
    "empty_permuted",
    "empty_strided",
    "new_empty",
    "new_empty_strided",
    data=(),
)
def empty(*arguments: Any, result: Result) -> Tensor:
    return glia.zeros(result.shape, result.dtype)


@converts("arange.start_step", "arange.start")
def arange(start: Any, stop: Any, step: Any = 1, *, result: Result) -> Any:
    if result.dtype.is_floating or not any(isinstance(n, float) for n in (start, stop, step)):
        return glia.arange(start, stop, step, dtype=result.dtype)
    return glia.arange(result.shape[0]) * math.trunc(step) + math.trunc(start)


@converts("arange.default")
def arange_from_zero(stop: Any, *, result: Result) -> Tensor:
    return glia.arange(stop, dtype=result.dtype)


@moves("linspace", data=(0, 1))
def linspace(first: Any, last: Any, count: Count, *, result: Result) -> Tensor:
    first, last = (filled([], end, result.dtype).to(DType.float64) for end in (first, last))
    step = (last - first) / larger(count - 1, 1)
    done = glia.arange(count, dtype=DType.float64)
    # Each half is measured from its own end, so both ends are exact.
    is_early = done < larger(count // 2, 1)
    return glia.where(is_early, first + step * done, last - step * (count - 1 - done))
