"""Tensors of constants and ranges."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from glia import _native
from glia._complex import ComplexTensor
from glia._dispatch import apply
from glia._dtypes import PARTS, DType, DTypeLike, as_dtype, float32
from glia._promotion import as_sizes, as_tensor, operation, tensors
from glia._sizes import Size, larger
from glia._tensor import Integer, Number, Shape, Tensor, TensorLike

__all__ = [
    "arange", "eye", "full", "full_like", "linspace", "meshgrid", "ones", "ones_like",
    "placeholder", "scalar", "sobol", "zeros", "zeros_like",
]  # fmt: skip


def _placed(x: Any, device: str | None) -> Tensor:
    result: Tensor = x if device is None else x.to(device)
    return result


def full(
    shape: Shape, value: Number, dtype: DTypeLike = float32, device: str | None = None
) -> Tensor:
    """A tensor whose elements all have one value."""
    dtype = as_dtype(dtype)
    if dtype in PARTS:
        parts = (complex(value).real, complex(value).imag)
        return _placed(ComplexTensor(*(full(shape, n, PARTS[dtype]) for n in parts)), device)
    return _placed(apply("full", as_sizes(shape), value, dtype), device)


def zeros(shape: Shape, dtype: DTypeLike = float32, device: str | None = None) -> Tensor:
    """A tensor of zeros."""
    return full(shape, 0, dtype, device)


def ones(shape: Shape, dtype: DTypeLike = float32, device: str | None = None) -> Tensor:
    """A tensor of ones."""
    return full(shape, 1, dtype, device)


def scalar(value: Number, dtype: DTypeLike = float32, device: str | None = None) -> Tensor:
    """A tensor of rank 0."""
    return full((), value, dtype, device)


def full_like(x: TensorLike, value: Number, dtype: DTypeLike | None = None) -> Tensor:
    """`full` with the shape and the device of `x`, and by default its dtype."""
    like = as_tensor(x)
    if dtype is None and isinstance(like, Tensor):
        return operation("full_like", like, value)
    return full(like.shape, value, like.dtype if dtype is None else dtype, like.device)


def zeros_like(x: TensorLike, dtype: DTypeLike | None = None) -> Tensor:
    """Zeros with the shape and the device of `x`, and by default its dtype."""
    return full_like(x, 0, dtype)


def ones_like(x: TensorLike, dtype: DTypeLike | None = None) -> Tensor:
    """Ones with the shape and the device of `x`, and by default its dtype."""
    return full_like(x, 1, dtype)


def arange(
    start: Number,
    stop: Number | None = None,
    step: Number = 1,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
) -> Tensor:
    """The numbers of `range`, as int64, or as float32 if any argument is a float."""
    first, end = (0, start) if stop is None else (start, stop)
    first, end, step = (
        n.item() if isinstance(n, Tensor | np.generic) else n for n in (first, end, step)
    )
    examples = [n.example if isinstance(n, Size) else n for n in (first, end, step)]
    is_whole = all(isinstance(n, int) for n in examples)
    if examples[2] == 0:
        raise ValueError("arange: the step must not be 0")
    dtype = as_dtype(("int64" if is_whole else "float32") if dtype is None else dtype)
    if stop is None and is_whole and isinstance(step, int) and step == 1:
        return _placed(apply("arange", larger(end, 0), dtype), device)
    count = -((first - end) // step) if is_whole else math.ceil((end - first) / step)
    steps = apply("arange", larger(count, 0), DType.int64 if is_whole else DType.float64)
    return _placed((steps * step + first).to(dtype), device)


def linspace(
    first: Number,
    last: Number,
    count: Integer,
    dtype: DTypeLike = float32,
    device: str | None = None,
) -> Tensor:
    """`count` evenly spaced numbers, both ends included."""
    return _placed(apply("linspace", first, last, count, as_dtype(dtype)), device)


def eye(size: Integer, dtype: DTypeLike = float32, device: str | None = None) -> Tensor:
    """The identity matrix."""
    return _placed(apply("eye", size, as_dtype(dtype)), device)


def sobol(
    count: Integer,
    dimensions: int,
    first: int = 0,
    dtype: DTypeLike = float32,
    device: str | None = None,
) -> Tensor:
    """The points of Sobol's sequence from number `first` on, as [count, dimensions] in [0, 1)."""
    return _placed(apply("sobol", count, dimensions, first, as_dtype(dtype)), device)


def meshgrid(axes: Sequence[TensorLike]) -> list[Tensor]:
    """The coordinates of a grid whose axis `i` has the points of the vector `axes[i]`."""
    return list(apply("meshgrid", tensors(*axes)))


def placeholder(shape: Sequence[int], dtype: DTypeLike = float32, device: str = "cpu") -> Tensor:
    """A tensor that has a type and no elements, to plan a compiled function for."""
    return _native.placeholder(list(shape), as_dtype(dtype), device)
