"""The arguments of a module's call: arrays made into tensors, and their types kept for `save`."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from glia._complex import ComplexTensor
from glia._tensor import Tensor, tensor
from glia._trees import Structure, flatten, unflatten


def with_tensors(value: Any) -> Any:
    """The value with tensors for its arrays. A container that has none stays the same object."""
    kind = type(value)
    if kind is dict:
        given = list(value.values())
        items = with_tensors(given)
        return value if items is given else dict(zip(value, items, strict=True))
    if kind in (list, tuple) or (isinstance(value, tuple) and hasattr(value, "_fields")):
        items = [with_tensors(item) for item in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return getattr(kind, "_make", kind)(items)
    if isinstance(value, Tensor | ComplexTensor | np.generic) or not hasattr(kind, "__array__"):
        return value
    is_numeric = not isinstance(value, np.ndarray) or value.dtype.kind in "biufc"
    return tensor(value) if is_numeric else value


class Call(NamedTuple):
    """What a module was called with, without the tensors' elements."""

    types: list[tuple[str, tuple[int, ...]]]
    #: Of the positional and the keyword arguments. None if they were tensors alone, by position.
    structure: Structure | None

    @staticmethod
    def of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        """None if an argument is an array that no tensor can hold."""
        if not kwargs and all(isinstance(x, Tensor) for x in args):
            return Call([(x._dtype, x._shape) for x in args], None)
        try:
            tensors, structure = flatten((args, kwargs))
        except (TypeError, ValueError):
            return None
        return Call([(x._dtype, x._shape) for x in tensors], structure)

    def arguments(self, tensors: list[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The same arguments, with these in the places of the tensors."""
        if self.structure is None:
            return tuple(tensors), {}
        args, kwargs = unflatten(self.structure, tensors)
        return args, kwargs
