"""Scattering element by element, with and without a reduction."""

from __future__ import annotations

import math
from typing import Any

import glia
from glia import DType, Tensor
from glia._torch.aten.indexing import with_an_axis
from glia._torch.aten.moving import along, filled, is_fixed, moves
from glia._torch.aten.registry import converts

_SCATTERS = {
    "replace": glia.scatter,
    "sum": glia.scatter_add,
    "mean": glia.scatter_add,
    "prod": glia.scatter_prod,
    "amax": glia.scatter_max,
    "amin": glia.scatter_min,
}

_RANGES = {
    DType.bool: (False, True),
    DType.uint8: (0, 255),
    DType.int32: (-(2**31), 2**31 - 1),
    DType.int64: (-(2**63), 2**63 - 1),
}


def _neutral(reduction: str, dtype: DType) -> float:
    least, greatest = _RANGES.get(dtype, (-math.inf, math.inf))
    return {"prod": 1, "amax": least, "amin": greatest}.get(reduction, 0)


@converts("scatter_reduce.two")
def scatter_reduce(
    x: Tensor, dim: int, index: Tensor, source: Any, reduction: str, *, include_self: bool = True
) -> Tensor:
    if any(is_fixed(size, 0) for size in index.shape):
        return x
    y, index = with_an_axis(x), with_an_axis(index)
    if isinstance(source, Tensor):
        source = with_an_axis(source)
        for axis, size in enumerate(index.shape):
            source = glia.slice(source, axis, 0, size)
    else:
        source = filled(index.shape, source, x.dtype)
    if not include_self:
        y = glia.scatter(y, dim, index, glia.full_like(source, _neutral(reduction, x.dtype)))
    y = _SCATTERS[reduction](y, dim, index, source)
    if reduction == "mean":
        own = glia.full(y.shape, int(include_self), DType.int64)
        counts = glia.scatter_add(own, dim, index, glia.ones(index.shape, DType.int64))
        counts = glia.maximum(counts, 1)
        y = y.to(DType.int64) // counts if x.dtype in _RANGES else y / counts.to(x.dtype)
    return y if x.ndim else glia.reshape(y, [])


@moves("scatter.src", "scatter.value", data=(0, 3))
def scatter(x: Tensor, dim: int, index: Tensor, source: Any) -> Tensor:
    return scatter_reduce(x, dim, index, source, "replace")


@moves("scatter_add.default", data=(0, 3))
def scatter_add(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return scatter_reduce(x, dim, index, source, "sum")


@converts("scatter.reduce", "scatter.value_reduce")
def scatter_combined(x: Tensor, dim: int, index: Tensor, source: Any, *, reduce: str) -> Tensor:
    return scatter_reduce(x, dim, index, source, {"add": "sum", "multiply": "prod"}[reduce])


@converts("index_reduce")
def index_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduction: str, *, include_self: bool
) -> Tensor:
    source = with_an_axis(source)
    index = glia.broadcast_to(along(index, dim, source.ndim), source.shape)
    return scatter_reduce(x, dim, index, source, reduction, include_self=include_self)
