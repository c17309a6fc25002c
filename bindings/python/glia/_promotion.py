"""Brings the operands of an operation to one dtype.

Tensors and arrays have their say, and the widest wins. Numbers and lists of numbers follow them,
unless they are of a higher kind: bool, integer, floating-point, in that order.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

import numpy as np

from glia._complex import ComplexTensor
from glia._dispatch import apply
from glia._dtypes import BY_NAME, DEFAULTS, FLOATING, INTEGERS, PARTS
from glia._interchange import convert, default_dtype, leaf_types
from glia._sizes import Size
from glia._tensor import Tensor, TensorLike

_Options = ParamSpec("_Options")
_Function = TypeVar("_Function", bound=Callable[..., Any])

_TENSORS = (Tensor, ComplexTensor)
_REAL_NUMBERS = (int, float, Size)
_NUMPY_NUMBERS = (np.number, np.bool_)
_ARRAY_DTYPES: dict[Any, str] = {np.dtype(name): name for name in ("float32", "float64")}
_WIDTH = {name: place for place, name in enumerate(BY_NAME)}
_KIND = {"bool": 0} | dict.fromkeys(INTEGERS, 1) | dict.fromkeys(FLOATING, 2)


def operation(name: str, *arguments: Any) -> Tensor:
    """`apply`, for a row that gives one tensor."""
    result: Tensor = apply(name, *arguments)
    return result


def named(function: _Function, name: str, doc: str) -> _Function:
    """Makes a function from a factory look as if it had been written out."""
    function.__name__ = function.__qualname__ = name
    function.__module__ = function.__module__.partition("._")[0]
    function.__doc__ = doc
    return function


def as_tensor(x: Any) -> Any:
    """A Tensor or a ComplexTensor."""
    return x if isinstance(x, _TENSORS) else convert(x, None)


def optional(x: Any) -> Any:
    """The same, but None stays None."""
    return None if x is None else as_tensor(x)


def floating(x: Any) -> Any:
    """A Tensor or a ComplexTensor, with float32 in place of integers and bools."""
    if isinstance(x, Tensor) and x._dtype in FLOATING:
        return x
    return tensors(as_tensor(x), least="float32")[0]


def as_indices(x: Any) -> Any:
    """A tensor, for which an empty list counts as integers."""
    return convert(x, "int64") if isinstance(x, list | tuple) and not x else as_tensor(x)


def as_sizes(sizes: Any) -> Any:
    """A shape or a list of axes, as `apply` takes it."""
    if isinstance(sizes, np.ndarray | Tensor):
        return sizes.tolist()
    return tuple(sizes) if isinstance(sizes, range) else sizes


def agree(a: Any, b: Any, among: frozenset[str] = FLOATING) -> bool:
    """Whether two operands have one of these dtypes without conversion, as they mostly do."""
    if not isinstance(a, Tensor):
        return isinstance(b, Tensor) and agree(b, a, among)
    dtype = a._dtype
    if type(b) is float:
        return dtype in FLOATING
    return dtype in among and (type(b) is int or (isinstance(b, Tensor) and b._dtype == dtype))


def operands(*values: Any, least: str = "bool", exact: bool = False) -> list[Any]:
    """Tensors of one dtype, of at least the kind of `least`, and real numbers that suit them.

    With `exact`, the dtype is wide enough to compare the values as they were given.
    """
    return _if_alike(values) or _promote(values, least, exact, keep_numbers=True)


def tensors(*values: Any, least: str = "bool") -> list[Any]:
    """The same, with tensors in place of the numbers too."""
    return _if_alike(values) or _promote(values, least, exact=False, keep_numbers=False)


def _if_alike(values: tuple[Any, ...]) -> list[Any] | None:
    """The short way, for tensors and plain arrays that have one floating-point dtype already."""
    kinds: set[tuple[str | None, str]] = set()
    for x in values:
        if isinstance(x, Tensor):
            kinds.add((x._dtype, x._device))
        elif type(x) is np.ndarray:
            kinds.add((_ARRAY_DTYPES.get(x.dtype), "cpu"))
        elif x is not None:
            return None
    if len(kinds) != 1 or kinds.pop()[0] not in FLOATING:
        return None
    return [convert(x, None) if type(x) is np.ndarray else x for x in values]


def stored_as(value: Any, target: Tensor) -> Tensor:
    """`value` with the dtype and the device of `target`, if that keeps its kind."""
    if isinstance(value, Tensor) and (value._dtype, value._device) == (
        target._dtype,
        target._device,
    ):
        return value
    result = tensors(value, target)[0]
    if not isinstance(result, Tensor) or _KIND[result._dtype] > _KIND[target._dtype]:
        found = "None" if result is None else result.dtype
        raise TypeError(f"a tensor of {target._dtype} cannot take {found}; convert it with `to`")
    return _converted(result, target._dtype, target._device)  # type: ignore[no-any-return]


def _promote(given: tuple[Any, ...], least: str, exact: bool, keep_numbers: bool) -> list[Any]:
    values = [x.item() if isinstance(x, _NUMPY_NUMBERS) else x for x in given]
    weak = [_weak_dtype(x) for x in values]
    values = [x if dtype else optional(x) for x, dtype in zip(values, weak, strict=True)]
    strong = [x.real for x in values if isinstance(x, _TENSORS)]

    # With no tensor among them, NumPy's scalars keep their precision.
    dtypes = [x._dtype for x in strong] or [
        as_tensor(x).real._dtype for x in given if isinstance(x, np.generic)
    ]
    dtype = max(dtypes, key=_WIDTH.__getitem__, default="bool")
    for wanted in (least, *(PARTS.get(name, name) for name in weak if name)):
        if _KIND[wanted] > _KIND[dtype]:
            dtype = wanted
    if exact and dtype in INTEGERS and "int64" in weak:
        dtype = "int64"
    elif exact and dtype in FLOATING and not INTEGERS.isdisjoint(dtypes):
        dtype = "float64"

    device = next((x._device for x in strong if x._device != "cpu"), "cpu")
    results = []
    for x, original, weak_dtype in zip(values, given, weak, strict=True):
        if x is None or (keep_numbers and strong and isinstance(x, _REAL_NUMBERS)):
            results.append(x)
            continue
        if weak_dtype:
            is_complex = weak_dtype in PARTS
            x = convert(x, "complex128" if is_complex else dtype)
        # Tensors stay on their devices, since moving them silently would hide a mistake.
        is_placed = isinstance(original, _TENSORS)
        results.append(_converted(x, dtype, x.device if is_placed else device))
    return results


def _weak_dtype(x: Any) -> str | None:
    """The dtype that a number or a list of numbers has by default. None for anything else."""
    if type(x) in DEFAULTS:
        return DEFAULTS[type(x)]
    if isinstance(x, (*_TENSORS, np.ndarray)):
        return None
    if isinstance(x, Size):
        return DEFAULTS[type(x.example)]
    types = leaf_types(x)
    return default_dtype(types) if types <= DEFAULTS.keys() else None


def _converted(x: Any, dtype: str, device: str) -> Any:
    if x.real._dtype == dtype and x.device == device:
        return x
    if isinstance(x, ComplexTensor):
        return x.map(lambda part: _converted(part, dtype, device))
    if x._dtype != dtype:
        x = apply("to_dtype", x, BY_NAME[dtype])
    return x if x._device == device else apply("to_device", x, device)


class Partwise(Protocol[_Options]):
    """A function that gives a complex tensor for a complex tensor."""

    @overload
    def __call__(
        self, x: ComplexTensor, /, *args: _Options.args, **kwargs: _Options.kwargs
    ) -> ComplexTensor: ...
    @overload
    def __call__(
        self, x: TensorLike, /, *args: _Options.args, **kwargs: _Options.kwargs
    ) -> Tensor: ...


def partwise(function: Callable[Concatenate[Tensor, _Options], Tensor]) -> Partwise[_Options]:
    """Lets a linear function of a tensor take arrays, and each part of a complex tensor."""

    @functools.wraps(function)
    def extended(x: Any, *args: _Options.args, **kwargs: _Options.kwargs) -> Any:
        if not isinstance(x, Tensor):
            x = convert(x, None)
            if isinstance(x, ComplexTensor):
                return x.map(lambda part: function(part, *args, **kwargs))
        return function(x, *args, **kwargs)

    return cast("Partwise[_Options]", extended)


def linear_in_all(function: Callable[..., Any], *values: Any) -> Any:
    """`function`, which is linear in its operands together, of real or complex tensors."""
    values = tuple(tensors(*values))
    if not any(isinstance(x, ComplexTensor) for x in values):
        return function(*values)
    return ComplexTensor(function(*(x.real for x in values)), function(*(x.imag for x in values)))


def linear_in_each(function: Callable[..., Any], *values: Any) -> Any:
    """`function`, which is a product of its operands, of real or complex tensors."""
    values = tuple(tensors(*values))
    for place, z in enumerate(values):
        if isinstance(z, ComplexTensor):
            before, after = values[:place], values[place + 1 :]
            a, b = (linear_in_each(function, *before, part, *after) for part in (z.real, z.imag))
            if isinstance(a, Tensor):
                return ComplexTensor(a, b)
            return ComplexTensor(a.real - b.imag, a.imag + b.real)
    return function(*values)
