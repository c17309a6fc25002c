"""What the converters that only move elements have in common."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeAlias

import glia
from glia import ComplexTensor, Tensor
from glia._torch.aten.registry import Function, Unsupported, converts

#: An integer, or a `Size` in its place.
Count: TypeAlias = Any
Counts: TypeAlias = Sequence[Count]

#: As the bound of a slice, the end of any axis.
END = 2**63 - 1


def is_fixed(count: Count, value: int) -> bool:
    """Whether a count has this value in every call."""
    return isinstance(count, int) and count == value


def require_floating(x: Tensor) -> None:
    """For operators in which PyTorch keeps to integers, and Glia would round them to float32."""
    if not x.dtype.is_floating:
        raise Unsupported(f"it is converted for floating-point numbers, not for {x.dtype}")


def along(vector: Tensor, axis: int, rank: int) -> Tensor:
    """A vector, shaped to broadcast along one of `rank` axes."""
    return glia.reshape(vector, [-1] + [1] * (rank - 1 - axis % rank))


def filled(shape: Counts, value: Any, dtype: glia.DType) -> Tensor:
    """A number or a tensor, converted as PyTorch converts what it stores, and broadcast."""
    if isinstance(value, float) and not dtype.is_floating:
        value = glia.full([], value, glia.DType.float64)
    if isinstance(value, Tensor):
        return glia.broadcast_to(value.to(dtype), shape)
    return glia.full(shape, value != 0 if dtype == glia.DType.bool else value, dtype)


def _is_complex(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_is_complex, value))
    return isinstance(value, ComplexTensor | complex)


def _part(value: Any, name: str) -> Any:
    if isinstance(value, list | tuple):
        return [_part(each, name) for each in value]
    if _is_complex(value):
        return getattr(value, name)
    if name == "real" or value is None:
        return value
    return glia.zeros_like(value) if isinstance(value, Tensor) else 0


def moves(*names: str, data: Sequence[int] = (0,)) -> Callable[[Function], Function]:
    """As `converts`, for an operator that is linear in the arguments at the positions `data`.

    The function sees real numbers only: it is called once for each part of a complex result.
    """

    def register(function: Function) -> Function:
        @wraps(function)
        def on_parts(*args: Any, **options: Any) -> Any:
            def on_part(name: str) -> Any:
                parts = [_part(arg, name) if i in data else arg for i, arg in enumerate(args)]
                return function(*parts, **options)

            if "result" in options:
                is_complex = options["result"].is_complex
            else:
                is_complex = _is_complex([args[i] for i in data])
            real = on_part("real")
            if not is_complex:
                return real
            if isinstance(real, Tensor):
                return ComplexTensor(real, on_part("imag"))
            return list(map(ComplexTensor, real, on_part("imag")))

        converts(*names, complex=True)(on_parts)
        return function

    return register
