"""Tensors that are made from numbers."""

from __future__ import annotations

import math
from typing import Any

import glia
from glia import DType, Tensor
from glia._sizes import Size, larger
from glia._torch.aten.moving import Count, Counts, filled, is_fixed, moves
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


def _is_integer(number: Any) -> bool:
    return isinstance(number.example if isinstance(number, Size) else number, int)


@converts("arange.start_step", "arange.start")
def arange(start: Any, stop: Any, step: Any = 1, *, result: Result) -> Tensor:
    if all(map(_is_integer, (start, stop, step))):
        steps = glia.arange(larger(-((start - stop) // step), 0), DType.int64)
    elif result.dtype in (DType.int64, DType.int32, DType.uint8):
        steps, start, step = glia.arange(result.shape[0]), math.trunc(start), math.trunc(step)
    else:
        steps = glia.arange(math.ceil((stop - start) / step), DType.float64)
    return steps if is_fixed(start, 0) and is_fixed(step, 1) else steps * step + start


@converts("arange.default")
def arange_from_zero(stop: Any, *, result: Result) -> Tensor:
    return arange(0, stop, result=result)


@moves("linspace", data=(0, 1))
def linspace(first: Any, last: Any, count: Count, *, result: Result) -> Tensor:
    is_whole = result.dtype in (DType.int64, DType.int32, DType.uint8)
    ends = (filled([], end, result.dtype if is_whole else DType.float64) for end in (first, last))
    first, last = (end.to(DType.float64) for end in ends)
    step = (last - first) / larger(count - 1, 1)
    done = glia.arange(count, DType.float64)
    # Each half is measured from its own end, so both ends are exact.
    is_early = done < larger(count // 2, 1)
    return glia.where(is_early, first + step * done, last - step * (count - 1 - done))
