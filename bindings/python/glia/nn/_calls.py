"""The arguments of a module's call: arrays made into tensors, and their types kept for `save`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from glia._complex import ComplexTensor
from glia._tensor import Tensor, tensor
from glia._trees import Structure, flatten, unflatten

_COMPLEX = {"float32": "complex64", "bfloat16": "complex64"}


def with_tensors(value: Any, dtype: Callable[[], str | None]) -> Any:
    """The value with tensors for its arrays. Those of real numbers get the dtype, if there is one."""
    kind = type(value)
    if kind is dict:
        return {key: with_tensors(item, dtype) for key, item in value.items()}
    if kind in (list, tuple) or (isinstance(value, tuple) and hasattr(value, "_fields")):
        items = [with_tensors(item, dtype) for item in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return getattr(kind, "_make", kind)(items)
    if isinstance(value, Tensor | ComplexTensor | np.generic) or not hasattr(kind, "__array__"):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind not in "biufc":
        return value
    x = tensor(value)
    wanted = _COMPLEX.get(dtype() or "") if isinstance(x, ComplexTensor) else dtype()
    return x.to(wanted) if wanted and (isinstance(x, ComplexTensor) or x.dtype.is_floating) else x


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
