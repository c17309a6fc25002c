"""Products of matrices, and attention."""

from __future__ import annotations

from typing import Any

from glia._complex import ComplexTensor
from glia._dispatch import apply
from glia._dtypes import FLOATING
from glia._native import Error
from glia._promotion import agree, as_sizes, linear_in_each, operation, optional, tensors
from glia._tensor import Axes, Number, Tensor, TensorLike

__all__ = ["contract", "cross", "einsum", "linear", "matmul", "scaled_dot_product_attention"]


def _product(name: str, a: Any, b: Any, *options: Any) -> Any:
    return linear_in_each(lambda *parts: apply(name, *parts, *options), a, b)


def matmul(a: TensorLike | ComplexTensor, b: TensorLike | ComplexTensor) -> Any:
    """`a @ b`, as in NumPy."""
    if agree(a, b):
        return apply("matmul", a, b)
    a, b = tensors(a, b)
    are_whole = isinstance(a, Tensor) and a._dtype not in FLOATING
    return _integer_matmul(a, b) if are_whole else _product("matmul", a, b)


def _integer_matmul(a: Tensor, b: Tensor) -> Tensor:
    """The library's products are for fractions, which would round large integers."""
    if 0 in (a.ndim, b.ndim) or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise Error(f"matmul: the shapes {a._shape} and {b._shape} do not fit")
    if b.ndim == 1:
        return (a * b).sum(-1).to(a.dtype)
    return (a[..., None] * (b if a.ndim == 1 else b[..., None, :, :])).sum(-2).to(a.dtype)


def linear(
    x: TensorLike, weight: TensorLike, bias: TensorLike | None = None, axis: int = -1
) -> Tensor:
    """`x @ weight.T + bias` for a weight of [out, in], applied along one axis of `x`."""
    return operation("linear", *tensors(x, weight, bias), axis)


def contract(
    a: TensorLike | ComplexTensor,
    b: TensorLike | ComplexTensor,
    a_axes: Axes,
    b_axes: Axes,
    batch_axes: int = 0,
) -> Any:
    """Sums over pairs of axes. The first `batch_axes` axes of both are shared."""
    return _product("contract", a, b, as_sizes(a_axes), as_sizes(b_axes), batch_axes)


def einsum(equation: str, *operands: TensorLike | ComplexTensor) -> Any:
    """A sum of products in Einstein's notation, as in `einsum("bij,bjk->bik", a, b)`."""
    return linear_in_each(lambda *parts: apply("einsum", equation, parts), *operands)


def cross(a: TensorLike | ComplexTensor, b: TensorLike | ComplexTensor, axis: int = -1) -> Any:
    """The cross product of the vectors of 3 along an axis."""
    return _product("cross", a, b, axis)


def scaled_dot_product_attention(
    query: TensorLike,
    key: TensorLike,
    value: TensorLike,
    *,
    mask: TensorLike | None = None,
    is_causal: bool = False,
    dropout_p: float = 0,
    scale: Number | None = None,
) -> Tensor:
    """`softmax(scale * query @ key.mT) @ value`.

    A bool mask is true where a query may see a key. Any other mask is added to the scores.
    """
    inputs = tensors(query, key, value, least="float32")
    scores = optional(mask)
    if scores is not None and scores.dtype.is_floating:
        scores = scores.to(inputs[0].dtype)
    return operation("scaled_dot_product_attention", *inputs, scores, is_causal, dropout_p, scale)
