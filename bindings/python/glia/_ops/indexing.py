"""Gathering, scattering and sorting. Indices here run from 0 up to the size of the axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from glia._dispatch import apply
from glia._dtypes import DTypeLike, as_dtype, float32
from glia._promotion import as_indices, as_tensor, named, operation, partwise, tensors
from glia._tensor import Integer, Tensor, TensorLike

__all__ = [
    "TopK", "argsort", "gather", "index_add", "index_copy", "index_select", "one_hot", "scatter",
    "scatter_add", "scatter_max", "scatter_min", "scatter_prod", "searchsorted", "segment_max",
    "segment_min", "segment_prod", "segment_softmax", "segment_sum", "sort", "topk",
]  # fmt: skip


def _update(name: str, doc: str) -> Callable[[TensorLike, int, TensorLike, TensorLike], Tensor]:
    def function(x: TensorLike, axis: int, indices: TensorLike, values: TensorLike) -> Tensor:
        old, new = tensors(x, values)
        return operation(name, old, axis, as_indices(indices), new)

    return named(function, name, doc)


def _by_segment(name: str, doc: str) -> Callable[[TensorLike, TensorLike, Integer], Tensor]:
    def function(values: TensorLike, segments: TensorLike, segment_count: Integer) -> Tensor:
        return operation(name, as_tensor(values), as_indices(segments), segment_count)

    return named(function, name, doc)


index_add = _update("index_add", "`x` with entry `i` of `values` added to entry `indices[i]`.")
index_copy = _update("index_copy", "`x` with entry `indices[i]` replaced by entry `i` of `values`.")
scatter = _update("scatter", "As `torch.scatter`, with the last value where an index repeats.")
scatter_add = _update("scatter_add", "As `torch.scatter_add`; `values` is shaped as `indices`.")
scatter_max = _update("scatter_max", "As `scatter_add`, with the greatest in place of the sum.")
scatter_min = _update("scatter_min", "As `scatter_add`, with the least in place of the sum.")
scatter_prod = _update("scatter_prod", "As `scatter_add`, with the product in place of the sum.")

segment_sum = _by_segment("segment_sum", "Row `s` sums the rows of `values` whose segment is `s`.")
segment_max = _by_segment("segment_max", "The greatest of each segment's rows, or 0 for none.")
segment_min = _by_segment("segment_min", "The least of each segment's rows, or 0 for none.")
segment_prod = _by_segment("segment_prod", "The product of each segment's rows.")
segment_softmax = _by_segment("segment_softmax", "The softmax over the rows of each segment.")


@partwise
def index_select(x: Tensor, axis: int, indices: TensorLike) -> Tensor:
    """The entries at `indices`, whose shape takes the place of the axis."""
    return operation("index_select", x, axis, as_indices(indices))


@partwise
def gather(x: Tensor, axis: int, indices: TensorLike) -> Tensor:
    """As `torch.gather`: `indices` has the rank of `x` and the result's shape."""
    return operation("gather", x, axis, as_indices(indices))


def one_hot(labels: TensorLike, classes: Integer, dtype: DTypeLike = float32) -> Tensor:
    """Adds a last axis of `classes` entries, which is 1 at the label and 0 elsewhere."""
    return operation("one_hot", as_indices(labels), classes, as_dtype(dtype))


def sort(x: TensorLike, axis: int = -1, descending: bool = False) -> Tensor:
    """Sorts along an axis. NaN counts as the greatest value."""
    return operation("sort", as_tensor(x), axis, descending)


def argsort(x: TensorLike, axis: int = -1, descending: bool = False) -> Tensor:
    """The positions from which `sort` takes its entries. Equal entries keep their order."""
    return operation("argsort", as_tensor(x), axis, descending)


class TopK(NamedTuple):
    """The entries that `topk` has found, and their positions."""

    values: Tensor
    indices: Tensor


def topk(x: TensorLike, count: Integer, axis: int = -1, largest: bool = True) -> TopK:
    """The `count` largest or smallest entries, the most extreme first."""
    return TopK(*apply("topk", as_tensor(x), count, axis, largest))


def searchsorted(sorted: TensorLike, values: TensorLike, right: bool = False) -> Tensor:
    """For each value, how many entries of `sorted` are less, or with `right` not greater."""
    return operation("searchsorted", *tensors(sorted, values), right)
