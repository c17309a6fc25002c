"""Reading and writing at indices and under masks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import glia
from glia import DType, Tensor
from glia._sizes import larger
from glia._torch.aten.moving import Count, along, filled, is_fixed, moves
from glia._torch.aten.registry import Unsupported, converts

Indices = Sequence[Tensor | None]


def with_an_axis(x: Tensor) -> Tensor:
    """PyTorch lets a tensor of rank 0 stand for a vector where it is indexed."""
    return x if x.ndim else glia.unsqueeze(x, 0)


def _wrapped(index: Tensor, size: Count) -> Tensor:
    """Counts negative indices from the end. Those out of range stay as they are, for the error."""
    index = index.to(DType.int64)
    return glia.where(glia.logical_and(index < 0, index >= -size), index + size, index)


def _checked(index: Tensor, size: Count) -> Tensor:
    """The same indices, which are an error if any is out of range."""
    return glia.index_select(glia.arange(size), 0, index)


def _is_mask(index: Tensor | None) -> bool:
    return index is not None and index.dtype in (DType.bool, DType.uint8)


class _Merged:
    """A tensor whose indexed axes are merged into one, and the indices into that `axis`."""

    def __init__(self, x: Tensor, indices: Indices) -> None:
        used = {axis: index for axis, index in enumerate(indices) if index is not None}
        if any(map(_is_mask, indices)):
            raise Unsupported("how many elements a mask selects depends on the data")
        # As in NumPy, indexed axes that are not neighbours move to the front.
        self.axis = min(used) if max(used) - min(used) < len(used) else 0
        others = [axis for axis in range(x.ndim) if axis not in used]
        self._order = [*others[: self.axis], *used, *others[self.axis :]]
        self._permuted = glia.permute(x, self._order)
        self.values = glia.flatten(self._permuted, self.axis, self.axis + len(used) - 1)

        (size, self.index), *rest = ((x.shape[a], _wrapped(i, x.shape[a])) for a, i in used.items())
        # An index beyond its own axis could still lie within the merged one.
        if rest:
            self.index = _checked(self.index, size)
        for size, index in rest:
            self.index = self.index * size + _checked(index, size)

    def restored(self, values: Tensor) -> Tensor:
        back = [self._order.index(axis) for axis in range(len(self._order))]
        return glia.permute(glia.reshape(values, self._permuted.shape), back)


@moves("index.Tensor", "_unsafe_index")
def index(x: Tensor, indices: Indices) -> Tensor:
    merged = _Merged(x, indices)
    return glia.index_select(merged.values, merged.axis, merged.index)


def _without_leading_ones(values: Tensor) -> Tensor:
    while values.ndim and is_fixed(values.shape[0], 1):
        values = glia.squeeze(values, 0)
    return values


def _put_under_mask(x: Tensor, axis: int, mask: Tensor, values: Tensor, adds: bool) -> Tensor:
    trailing = x.ndim - axis - mask.ndim
    if values.ndim > trailing:
        raise Unsupported("how many values a mask takes depends on the data; use torch.where")
    mask = glia.reshape(mask.to(DType.bool), [*mask.shape, *[1] * trailing])
    return glia.where(mask, x + values if adds else values, x)


@moves("index_put", "_unsafe_index_put", data=(0, 2))
def index_put(x: Tensor, indices: Indices, values: Tensor, accumulate: bool) -> Tensor:
    values = _without_leading_ones(values.to(x.dtype))
    (axis, first), *others = ((a, i) for a, i in enumerate(indices) if i is not None)
    if _is_mask(first) and not others:
        return _put_under_mask(x, axis, first, values, accumulate)
    merged = _Merged(x, indices)
    shape = list(merged.values.shape)
    shape[merged.axis : merged.axis + 1] = merged.index.shape
    write = glia.index_add if accumulate else glia.index_copy
    values = glia.broadcast_to(values, shape)
    return merged.restored(write(merged.values, merged.axis, merged.index, values))


@moves("take")
def take(x: Tensor, places: Tensor) -> Tensor:
    return index(glia.flatten(x), [places])


@moves("put", data=(0, 2))
def put(x: Tensor, places: Tensor, values: Tensor, accumulate: bool) -> Tensor:
    flat = index_put(glia.flatten(x), [glia.flatten(places)], glia.flatten(values), accumulate)
    return glia.reshape(flat, x.shape)


@moves("index_select.default")
def index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    rows = glia.index_select(with_an_axis(x), dim, with_an_axis(index))
    return rows if x.ndim else glia.reshape(rows, [])


@moves("index_add.default", data=(0, 3))
def index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Any) -> Tensor:
    if isinstance(alpha, complex):
        raise Unsupported("alpha is complex")
    source = source if is_fixed(alpha, 1) else source * filled([], alpha, source.dtype)
    sums = glia.index_add(with_an_axis(x), dim, with_an_axis(index), with_an_axis(source))
    return sums if x.ndim else glia.reshape(sums, [])


@moves("index_copy.default", data=(0, 3))
def index_copy(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    copied = glia.index_copy(with_an_axis(x), dim, with_an_axis(index), with_an_axis(source))
    return copied if x.ndim else glia.reshape(copied, [])


@moves("index_fill.int_Scalar", "index_fill.int_Tensor", data=(0, 3))
def index_fill(x: Tensor, dim: int, index: Tensor, value: Any) -> Tensor:
    size = with_an_axis(x).shape[dim]
    hits = glia.index_add(
        glia.zeros([size], DType.int64),
        0,
        _wrapped(index, size),
        glia.ones(index.shape, DType.int64),
    )
    return masked_fill(x, (along(hits, dim, x.ndim) if x.ndim else hits[0]) > 0, value)


@moves("gather.default")
def gather(x: Tensor, dim: int, index: Tensor) -> Tensor:
    if any(is_fixed(size, 0) for size in index.shape):
        return glia.zeros(index.shape, x.dtype)
    picked = glia.gather(with_an_axis(x), dim, with_an_axis(index))
    return picked if index.ndim else glia.reshape(picked, [])


@moves("masked_fill", data=(0, 2))
def masked_fill(x: Tensor, mask: Tensor, value: Any) -> Tensor:
    return glia.where(mask, filled([], value, x.dtype), x)


@moves("masked_scatter", data=(0, 2))
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    mask = glia.where(mask, glia.ones(x.shape, DType.int64), 0)
    turns = glia.reshape(glia.cumsum(glia.flatten(mask), 0), mask.shape)
    # Elements before the first that is selected read the padding.
    taken = glia.index_select(glia.pad(glia.flatten(source), 0, 1, 0), 0, turns)
    return glia.where(mask == 1, taken, x)


@converts("repeat_interleave.Tensor")
def repeated_indices(repeats: Tensor, *, output_size: Count) -> Tensor:
    ends = glia.cumsum(repeats.to(DType.int64), 0)
    indices = glia.searchsorted(ends, glia.arange(output_size), right=True)
    is_wrong = glia.logical_or(glia.sum(repeats) != output_size, glia.any(repeats < 0))
    return _checked(glia.where(is_wrong, -1, indices), repeats.shape[0])


@converts("nonzero_static")
def nonzero_static(x: Tensor, *, size: Count, fill_value: int) -> Tensor:
    counts = glia.cumsum(glia.flatten(x != 0).to(DType.int64), 0)
    places = glia.unsqueeze(glia.searchsorted(counts, glia.arange(size), right=True), 1)
    strides = [larger(math.prod(x.shape[axis + 1 :]), 1) for axis in range(x.ndim)]
    columns = [places // stride % larger(n, 1) for stride, n in zip(strides, x.shape, strict=True)]
    indices = glia.concat([glia.zeros([size, 0], DType.int64), *columns], 1)
    return glia.where(places < math.prod(x.shape), indices, fill_value)


@converts("one_hot")
def one_hot(labels: Tensor, classes: Count) -> Tensor:
    if is_fixed(classes, -1):
        raise Unsupported("the number of classes depends on the data; give num_classes")
    return glia.one_hot(labels, classes, DType.int64)
