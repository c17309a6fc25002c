"""Sums, extremes, moments and norms over axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import glia
from glia import ComplexTensor, DType, Tensor
from glia._sizes import larger
from glia._torch.aten.operands import (
    Dim,
    Operand,
    axes_of,
    cast,
    count_over,
    each_part,
    is_number,
    taking_scalars,
    widened,
    with_gradient_of,
)
from glia._torch.aten.registry import Result, converts

Reduce = Callable[..., Tensor]


def reduced(reduce: Reduce, x: Operand, dim: Dim = None, keepdim: bool = False) -> Any:
    return each_part(lambda part: reduce(part, axes=axes_of(x, dim), keep_dims=keepdim), x)


def _in_dtype_of_result(reduce: Reduce, x: Operand, *arguments: Any, result: Result) -> Any:
    return reduced(reduce, cast(x, result.dtype), *arguments)


def _sum_of_numbers(x: Tensor, axes: list[int], *, keep_dims: bool) -> Tensor:
    return glia.sum(glia.where(glia.isnan(x), 0, x), axes, keep_dims=keep_dims)


converts("sum.default", "sum.dim_IntList", complex=True)(partial(_in_dtype_of_result, glia.sum))
converts("mean.default", "mean.dim", complex=True)(partial(_in_dtype_of_result, glia.mean))
converts("prod.default", "prod.dim_int")(partial(_in_dtype_of_result, glia.prod))
converts("logsumexp.default")(partial(_in_dtype_of_result, glia.logsumexp))
converts("nansum")(partial(_in_dtype_of_result, _sum_of_numbers))
converts("amax", "max.default")(partial(reduced, glia.max))
converts("amin", "min.default")(partial(reduced, glia.min))
converts("argmax")(partial(reduced, glia.argmax))
converts("argmin")(partial(reduced, glia.argmin))


def _test(test: Reduce, x: Tensor, dim: Dim = None, keepdim: bool = False) -> Any:
    """Here an empty list names no axis."""
    return x != 0 if dim in ([], ()) else reduced(test, x, dim, keepdim)


converts("any.default", "any.dim", "any.dims")(partial(_test, glia.any))
converts("all.default", "all.dim", "all.dims")(partial(_test, glia.all))


@converts("aminmax")
def aminmax(x: Tensor, *, dim: Dim, keepdim: bool) -> tuple[Tensor, Tensor]:
    return reduced(glia.min, x, dim, keepdim), reduced(glia.max, x, dim, keepdim)


def entries_at(x: Tensor, dim: int, places: Tensor, keepdim: bool) -> tuple[Tensor, Tensor]:
    """One entry of each line, which takes all of the gradient, and its place."""
    values = glia.gather(x, dim, places)
    return (values, places) if keepdim else (glia.squeeze(values, dim), glia.squeeze(places, dim))


@converts("max.dim")
@taking_scalars
def greatest(x: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, Tensor]:
    return entries_at(x, dim, glia.argmax(x, dim, keep_dims=True), keepdim)


@converts("min.dim")
@taking_scalars
def least(x: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, Tensor]:
    return entries_at(x, dim, glia.argmin(x, dim, keep_dims=True), keepdim)


@converts("var.correction", complex=True)
def variance(x: Operand, dim: Dim, *, correction: Any, keepdim: bool) -> Tensor:
    if isinstance(x, ComplexTensor):
        real, imag = (
            variance(p, dim, correction=correction, keepdim=keepdim) for p in (x.real, x.imag)
        )
        return real + imag
    axes, correction = axes_of(x, dim), 1 if correction is None else correction
    if isinstance(correction, int):
        return glia.variance(x, axes, keep_dims=keepdim, correction=correction)
    count = count_over(x, axes)
    squares = glia.variance(x, axes, keep_dims=keepdim, correction=0) * count
    return squares / larger(count - correction, 0)  # type: ignore[no-any-return]


def _flat_at_zero(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """For a function that is 0 at 0, where its own slope would be infinite."""
    is_zero = x == 0
    return glia.where(is_zero, 0, function(glia.where(is_zero, 1, x)))


@converts("std.correction", complex=True)
def deviation(x: Operand, dim: Dim, *, correction: Any, keepdim: bool) -> Tensor:
    return _flat_at_zero(glia.sqrt, variance(x, dim, correction=correction, keepdim=keepdim))


def _with_mean(spread: Reduce, x: Operand, dim: Dim, *, correction: Any, keepdim: bool) -> Any:
    mean = reduced(glia.mean, x, dim, keepdim)
    return spread(x, dim, correction=correction, keepdim=keepdim), mean


converts("var_mean.correction", complex=True)(partial(_with_mean, variance))
converts("std_mean.correction", complex=True)(partial(_with_mean, deviation))


def norm(x: Operand, order: float | None, dim: Dim, keepdim: bool = False) -> Any:
    x = glia.abs(x) if isinstance(x, ComplexTensor) else x
    if order is None or order == 2:
        return reduced(glia.norm, x, dim, keepdim)
    if order == 0:
        return reduced(glia.sum, (x != 0).to(x.dtype), dim, keepdim)
    if order in (1, math.inf, -math.inf):
        reduce = glia.sum if order == 1 else glia.max if order > 0 else glia.min
        return reduced(reduce, glia.abs(x), dim, keepdim)
    sizes = glia.abs(widened(x))
    powers = _flat_at_zero(lambda size: glia.pow(size, order), sizes)
    if order < 0:
        powers = glia.where(sizes == 0, math.inf, powers)
    total = reduced(glia.sum, powers, dim, keepdim)
    if order < 0:
        return glia.pow(total, 1 / order)
    return _flat_at_zero(lambda total: glia.pow(total, 1 / order), total)


@converts("linalg_vector_norm", complex=True)
@converts("norm.Scalar", "norm.ScalarOpt_dim", "norm.ScalarOpt_dim_dtype", complex=True)
def vector_norm(
    x: Operand, order: float | None, dim: Dim = None, keepdim: bool = False, *, result: Result
) -> Any:
    return norm(cast(x, result.dtype), order, dim, keepdim)


@converts("dist", complex=True)
def distance(a: Operand, b: Operand, order: float, *, result: Result) -> Any:
    return norm(cast(a, result.dtype) - cast(b, result.dtype), order, None)


@converts("_cdist_forward")
def distances(a: Tensor, b: Tensor, order: float, _compute_mode: int | None = None) -> Any:
    differences = glia.unsqueeze(a, -2) - glia.unsqueeze(b, -3)
    if is_number(a.shape[-1], 0):
        return glia.sum(differences, -1)
    if order != math.inf:
        return norm(differences, order, -1)
    # Here each of several greatest differences takes the whole gradient.
    sizes = glia.abs(differences)
    peak = glia.max(glia.detach(sizes), -1, keep_dims=True)
    return with_gradient_of(
        glia.sum(glia.where(sizes == peak, sizes, 0), -1), glia.squeeze(peak, -1)
    )


@converts("_euclidean_dist")
def euclidean_distances(a: Tensor, b: Tensor) -> Tensor:
    """By a product, as PyTorch has it for many points. In float32 too much would cancel."""
    a, b = cast(a, DType.float64), cast(b, DType.float64)
    a_squares, b_squares = (glia.sum(x * x, -1, keep_dims=True) for x in (a, b))
    squares = a_squares + glia.transpose(b_squares) - 2 * glia.matmul(a, glia.transpose(b))
    return _flat_at_zero(glia.sqrt, glia.relu(squares))


@converts("_pdist_forward")
def distances_of_pairs(x: Tensor, order: float) -> Any:
    count = x.shape[0]
    places = glia.arange(count)
    is_pair = glia.flatten(glia.unsqueeze(places, 1) < places)
    pairs = glia.argsort(is_pair.to(DType.int32), descending=True)
    pairs = glia.slice(pairs, 0, 0, count * (count - 1) // 2)
    return glia.index_select(glia.flatten(distances(x, x, order)), 0, pairs)


@converts("renorm")
def renorm(x: Tensor, order: float, dim: int, limit: float) -> Tensor:
    norms = norm(x, order, [axis for axis in range(x.ndim) if axis != dim % x.ndim], True)
    is_over = norms > limit
    return x * glia.where(is_over, limit / (glia.where(is_over, norms, 1) + 1e-7), 1)
