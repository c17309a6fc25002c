"""PyTorch's conventions for the dtypes and axes of operands."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import glia
from glia import ComplexTensor, DType, Tensor
from glia._sizes import Size

#: A real or complex tensor, a Python number or a `Size`.
Operand: TypeAlias = Any
#: One axis, several, or None.
Dim: TypeAlias = int | Sequence[int] | None

_BY_WIDTH = list(DType)


def is_tensor(x: Operand) -> bool:
    return isinstance(x, Tensor | ComplexTensor)


def is_number(x: Operand, value: float) -> bool:
    """Whether `x` is that Python number. It pins no size."""
    return isinstance(x, int | float) and x == value


def each_part(function: Callable[[Tensor], Tensor], x: Operand) -> Any:
    """Applies a real linear map to a real or a complex tensor."""
    return x.map(function) if isinstance(x, ComplexTensor) else function(x)


def cast(x: Operand, dtype: DType) -> Any:
    """A tensor, or the parts of a complex one, in a dtype. A real number stays a number."""
    if isinstance(x, complex):
        return ComplexTensor(glia.full((), x.real, dtype), glia.full((), x.imag, dtype))
    if not is_tensor(x):
        return x
    return each_part(lambda part: part if part.dtype == dtype else part.to(dtype), x)


def as_tensor(x: Operand, dtype: DType) -> Any:
    x = cast(x, dtype)
    return x if is_tensor(x) else glia.full((), x, dtype)


def widened(x: Tensor) -> Tensor:
    """In a dtype in which a formula of several steps keeps its accuracy."""
    return x if x.dtype in (DType.float32, DType.float64) else x.to(DType.float32)


def common_dtype(*operands: Operand) -> DType:
    """As `torch.result_type`: numbers and tensors of rank 0 count only if their kind is higher."""

    def claim(x: Operand) -> tuple[int, int, int]:
        if is_tensor(x):
            dtype, priority = x.real.dtype, 2 if x.ndim else 1
        else:
            kind = type(x.example if isinstance(x, Size) else x)
            dtype, priority = {bool: DType.bool, int: DType.int64}.get(kind, DType.float32), 0
        return (dtype != DType.bool) + dtype.is_floating, priority, _BY_WIDTH.index(dtype)

    return _BY_WIDTH[max(map(claim, operands))[2]]


def axes_of(x: Tensor | ComplexTensor, dim: Dim) -> list[int]:
    """The axes that a reduction names, where none stand for all, and a scalar may name 0 or -1."""
    named = [dim] if isinstance(dim, int) else dim or range(x.ndim)
    return [axis % x.ndim for axis in named] if x.ndim else []


def count_over(x: Tensor, axes: Sequence[int]) -> Any:
    return math.prod(x.shape[axis] for axis in axes)


def taking_scalars(converter: Callable[..., Any]) -> Callable[..., Any]:
    """Extends an operator along one axis to a scalar, which PyTorch takes for a vector of one."""

    @functools.wraps(converter)
    def convert(x: Tensor, *arguments: Any, **keywords: Any) -> Any:
        if x.ndim:
            return converter(x, *arguments, **keywords)
        results = converter(glia.reshape(x, (1,)), *arguments, **keywords)
        if isinstance(results, tuple):
            return tuple(glia.reshape(result, ()) for result in results)
        return glia.reshape(results, ())

    return convert


def positions_along(x: Tensor, axis: int) -> Tensor:
    """The positions on one axis, in a shape that broadcasts with `x`."""
    size = x.shape[axis]
    return glia.reshape(glia.arange(size), (size, *[1] * (x.ndim - 1 - axis % x.ndim)))


def with_gradient_of(stand_in: Tensor, value: Tensor) -> Tensor:
    """`value`, with the derivatives of `stand_in`."""
    fixed = glia.detach(stand_in)
    return glia.add(glia.detach(value), glia.where(glia.isfinite(fixed), stand_in - fixed, 0))
