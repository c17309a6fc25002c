"""NumPy's indexing, built from slices and `index_select`."""

from __future__ import annotations

import dataclasses
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import glia
from glia import _native
from glia._complex import ComplexTensor
from glia._dtypes import INTEGERS
from glia._promotion import as_indices, operation, stored_as
from glia._sizes import Size, larger, smaller
from glia._tensor import Tensor

#: The end of any axis, so that a slice need not know the size.
_END = 2**63 - 1


def take(x: Tensor, key: Any) -> Tensor:
    """`x[key]`"""
    items = [_parsed(item) for item in (key if isinstance(key, tuple) else (key,))]
    if sum(item is ... for item in items) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    used = sum(map(_axes_used, items))
    if used > x.ndim:
        raise IndexError(f"too many indices: the tensor has {x.ndim} axes, but {used} were indexed")

    y = x
    axis = 0
    arrays: dict[int, Tensor] = {}
    # Where the arrays and the integers stand in the key, and the axis of the first.
    places: list[int] = []
    first_axis = 0
    for place, item in enumerate(items):
        if item is ...:
            axis += x.ndim - used
        elif item is None:
            y = operation("unsqueeze", y, axis)
            axis += 1
        elif isinstance(item, slice):
            y = _sliced(y, axis, item)
            axis += 1
        else:
            first_axis = first_axis if places else axis
            places.append(place)
            if not isinstance(item, Tensor):
                if isinstance(item, int):
                    _check_range(item, y._shape[axis])
                y = operation("select", y, axis, item)
                continue
            if item._dtype == "bool" and not item.ndim:
                y = operation("unsqueeze", y, axis)
            for indices in _true_places(item, y, axis) if item._dtype == "bool" else [item]:
                arrays[axis] = indices
                axis += 1
    if not arrays:
        return operation("value", x) if y is x else y
    # The axes of the arrays go first, unless those all stand side by side.
    return _picked(y, arrays, first_axis if places[-1] - places[0] < len(places) else 0)


def _parsed(item: Any) -> Any:
    """None, an ellipsis, a slice, an integer, or a tensor of integers or bools."""
    if item is None or item is ... or type(item) in (int, slice):
        return item
    if isinstance(item, Size) and type(item.example) is int:
        return item
    if isinstance(item, int | np.integer) and not isinstance(item, bool):
        return int(item)
    try:
        indices = as_indices(item)
    except (TypeError, OverflowError):
        indices = None
    if not isinstance(indices, Tensor) or indices._dtype not in {*INTEGERS, "bool"}:
        found = type(item).__name__ if indices is None else indices.dtype
        raise IndexError(
            f"an index is an integer, a slice, None, ..., or integers or bools, but not {found}"
        )
    return indices


def _axes_used(item: Any) -> int:
    if isinstance(item, Tensor) and item._dtype == "bool":
        return item.ndim
    return 0 if item is None or item is ... else 1


def _check_range(index: int, size: int) -> None:
    if not -size <= index < size:
        raise IndexError(f"index {index} is out of range for an axis of size {size}")


def _bound(value: Any) -> Any:
    if value is None or isinstance(value, Size):
        return value
    return max(-_END, min(operator.index(value), _END))


def _sliced(x: Tensor, axis: int, item: slice) -> Tensor:
    start, stop, step = _bound(item.start), _bound(item.stop), _bound(item.step)
    if step is not None and step <= 0:
        if step == 0:
            raise ValueError("slice step cannot be zero")
        x = operation("flip", x, axis)
        start, stop = (None if bound is None else -1 - bound for bound in (start, stop))
        step = None if type(step) is int and step == -1 else -step
    if start is None and stop is None and step is None:
        return x
    defaults = zip((start, stop, step), (0, _END, 1), strict=True)
    return operation("slice", x, axis, *(usual if n is None else n for n, usual in defaults))


def _true_places(mask: Tensor, x: Tensor, axis: int) -> list[Tensor]:
    try:
        truths = mask.numpy()
    except _native.Error:
        raise IndexError(
            "the shape of `x[mask]` depends on the mask's elements, which are not known in a "
            "compiled or saved function: use `glia.where(mask, x, 0)`"
        ) from None
    sizes = x.shape[axis : axis + truths.ndim]
    if truths.shape != sizes:
        raise IndexError(f"a mask of shape {truths.shape} does not match axes of sizes {sizes}")
    return [Tensor(places) for places in np.atleast_1d(truths).nonzero()]


def _picked(x: Tensor, arrays: dict[int, Tensor], target: int) -> Tensor:
    """The entries that the arrays name together, with the arrays' axes from `target` on."""
    shapes = [indices._shape for indices in arrays.values()]
    try:
        shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else shapes[0]
    except ValueError:
        raise IndexError(f"indices of the shapes {shapes} do not broadcast") from None
    is_checked = 0 not in shape and not _native.is_tracing()
    flat: Any = None
    for axis, given in arrays.items():
        size = x.shape[axis]
        indices = given.to("int64").to(x.device)
        lowest = -1
        if is_checked:
            values = given.numpy()
            lowest = values.min()
            _check_range(int(lowest), size)
            _check_range(int(values.max()), size)
        if lowest < 0:
            indices = glia.where(indices < 0, indices + size, indices)
        if len(arrays) > 1 and _native.is_tracing():
            # Once they are merged, an index beyond one axis would look like another entry.
            indices = operation("index_select", glia.arange(size, device=x.device), 0, indices)
        flat = indices if flat is None else flat * size + indices

    order = [axis for axis in range(x.ndim) if axis not in arrays]
    order[target:target] = arrays
    if order != sorted(order):
        x = operation("permute", x, order)
    if len(arrays) > 1:
        x = operation("flatten", x, target, target + len(arrays) - 1)
    return operation("index_select", x, target, flat)


@dataclasses.dataclass(frozen=True, eq=False)
class Updater:
    """Makes copies of a tensor that differ at the entries of an index."""

    x: Any
    key: Any = ...

    def __getitem__(self, key: Any) -> Updater:
        return Updater(self.x, key)

    def set(self, values: Any) -> Any:
        """A copy with `values` at these entries. Where an index repeats, the last value counts."""
        return self._updated("index_copy", lambda old, new: new, values)

    def add(self, values: Any) -> Any:
        """A copy with `values` added to these entries, as often as each is named."""
        return self._updated("index_add", glia.add, values)

    def _updated(self, row: str, combine: Callable[[Any, Any], Any], values: Any) -> Any:
        x, key = self.x, self.key
        if isinstance(x, ComplexTensor):
            z = glia.tensor(values, x.dtype)
            parts = ((x.real, z.real), (x.imag, z.imag))
            return ComplexTensor(*(Updater(a, key)._updated(row, combine, b) for a, b in parts))
        values = stored_as(values, x)
        is_mask = isinstance(key, Tensor) and key._dtype == "bool"
        if is_mask and not values.ndim and key._shape == x._shape[: key.ndim]:
            # This needs none of the mask's elements, so it can be compiled.
            return glia.where(key[(..., *[None] * (x.ndim - key.ndim))], combine(x, values), x)
        items = key if isinstance(key, tuple) else (key,)
        if all(map(_is_block, items)):
            block = take(x, key)
            return _with_block(x, items, combine(block, _spread(values, block)))
        places = take(glia.arange(math.prod(x.shape), device=x.device).reshape(x.shape), key)
        values = _spread(values, places)
        return operation(row, x.flatten(), 0, places.flatten(), values.flatten()).reshape(x.shape)


def _spread(values: Tensor, like: Tensor) -> Tensor:
    while values.ndim > like.ndim and values._shape[0] == 1:
        values = values.squeeze(0)
    return glia.broadcast_to(values, like.shape)


def _is_block(item: Any) -> bool:
    """Whether it names entries that lie side by side, from a place that is a plain number."""
    if type(item) is slice:
        return item.step is None and (item.start is None or type(item.start) is int)
    return item is ... or type(item) is int


def _with_block(x: Tensor, items: tuple[Any, ...], block: Tensor, axis: int = 0) -> Tensor:
    """`x` with `block` in the place of `x[items]`, where the items begin at this axis."""
    if not items:
        return block
    item, rest = items[0], items[1:]
    if item is ...:
        return _with_block(x, rest, block, x.ndim - len(rest))
    if type(item) is int:
        inner = _with_block(operation("select", x, axis, item), rest, block, axis)
        return operation(
            "update_slice", x, axis, item if item >= 0 else x.shape[axis] + item, inner
        )
    part = _sliced(x, axis, item)
    inner = _with_block(part, rest, block, axis + 1)
    if part is x:
        return inner
    start, size = _bound(item.start or 0), x.shape[axis]
    start = smaller(start, size) if start >= 0 else larger(size + start, 0)
    return operation("update_slice", x, axis, start, inner)
