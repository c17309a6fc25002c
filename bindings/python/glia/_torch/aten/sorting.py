"""Sorting, order statistics, and searches in sorted sequences."""

from __future__ import annotations

import math
from typing import Any

import glia
from glia import Tensor
from glia._torch.aten.operands import (
    Operand,
    as_tensor,
    cast,
    common_dtype,
    is_number,
    taking_scalars,
    with_gradient_of,
)
from glia._torch.aten.reductions import entries_at
from glia._torch.aten.registry import converts

Found = tuple[Tensor, Tensor]


@converts("sort.default")
@taking_scalars
def sort(x: Tensor, dim: int, descending: bool) -> Found:
    return glia.sort(x, dim, descending=descending), glia.argsort(x, dim, descending=descending)


@converts("sort.stable")
def stable_sort(x: Tensor, *, stable: bool | None, dim: int, descending: bool) -> Found:
    return sort(x, dim, descending)  # type: ignore[no-any-return]


@converts("topk")
@taking_scalars
def topk(x: Tensor, count: int, dim: int, largest: bool, _sorted: bool) -> Found:
    values, places = glia.topk(x, count, dim, largest=largest)
    return values, places


@converts("kthvalue.default")
@taking_scalars
def kthvalue(x: Tensor, k: int, dim: int, keepdim: bool) -> Found:
    return entries_at(x, dim, glia.slice(glia.argsort(x, dim), dim, k - 1, k), keepdim)


def _place_of_median(x: Tensor, dim: int, skips_nan: bool) -> Tensor:
    """The lower of two in the middle. NaN sorts last, so the first one follows the numbers."""
    numbers = glia.sum(x == x, dim, keep_dims=True)
    middle = glia.maximum(numbers - 1, 0) // 2
    if not skips_nan:
        middle = glia.where(numbers < x.shape[dim], numbers, middle)
    return glia.gather(glia.argsort(x, dim), dim, middle)


def _median_of_all(x: Tensor, skips_nan: bool) -> Tensor:
    """Equal entries share the gradient."""
    if any(is_number(size, 0) for size in x.shape):
        return glia.full((), math.nan, x.dtype)
    x = glia.reshape(x, (-1,))
    value, _ = entries_at(x, 0, _place_of_median(x, 0, skips_nan), False)
    if not x.dtype.is_floating:
        return value
    ties = (x == value) | glia.isnan(x) & glia.isnan(value)
    return with_gradient_of(glia.sum(glia.where(ties, x, 0)) / glia.sum(ties).to(x.dtype), value)


def _register_median(name: str, skips_nan: bool) -> None:
    def along(x: Tensor, dim: int, keepdim: bool) -> Found:
        return entries_at(x, dim, _place_of_median(x, dim, skips_nan), keepdim)

    converts(f"{name}.dim")(taking_scalars(along))
    converts(f"{name}.default")(lambda x: _median_of_all(x, skips_nan))


_register_median("median", skips_nan=False)
_register_median("nanmedian", skips_nan=True)


@converts("mode.default")
@taking_scalars
def mode(x: Tensor, dim: int, keepdim: bool) -> Found:
    """The least of the commonest values, at its last place."""
    lines = glia.move_axis(glia.detach(x), dim, -1)
    ordered = glia.sort(lines)
    ends = glia.searchsorted(ordered, ordered, right=True)
    counts = glia.where(glia.isnan(ordered), 1, ends - glia.searchsorted(ordered, ordered))
    last = glia.gather(ends - 1, -1, glia.argmax(counts, -1, keep_dims=True))
    places = glia.gather(glia.argsort(lines), -1, last)
    return entries_at(x, dim, glia.move_axis(places, -1, dim), keepdim)


@converts("searchsorted")
def searchsorted(
    sequence: Tensor,
    values: Operand,
    *,
    out_int32: bool,
    right: bool,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    dtype = common_dtype(sequence, values)
    if sorter is not None:
        sequence = glia.gather(sequence, -1, sorter)
    right = right or side == "right"
    return glia.searchsorted(cast(sequence, dtype), as_tensor(values, dtype), right=right)


@converts("bucketize")
def bucketize(values: Operand, boundaries: Tensor, *, out_int32: bool, right: bool) -> Tensor:
    return searchsorted(boundaries, values, out_int32=out_int32, right=right)


@converts("isin")
def isin(values: Operand, members: Operand, *, assume_unique: bool, invert: bool) -> Any:
    dtype = common_dtype(values, members)
    values = as_tensor(values, dtype)
    ordered = glia.sort(glia.reshape(as_tensor(members, dtype), (-1,)))
    is_member = glia.searchsorted(ordered, values) != glia.searchsorted(ordered, values, right=True)
    return (is_member & (values == values)) != invert
