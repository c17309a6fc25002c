"""Arithmetic and the elementary functions."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any

import glia
from glia import ComplexTensor, DType, Tensor
from glia._torch.aten.comparisons import has_sign_bit
from glia._torch.aten.operands import (
    Operand,
    as_tensor,
    cast,
    is_number,
    is_tensor,
)
from glia._torch.aten.registry import Function, Result, converts

#: The greatest finite number of each dtype.
_GREATEST = {
    DType.bfloat16: (2 - 2.0**-7) * 2.0**127,
    DType.float32: (2 - 2.0**-23) * 2.0**127,
    DType.float64: sys.float_info.max,
}


def elementwise(*names: str, complex: bool = False) -> Callable[[Function], Function]:
    """Registers a formula. It gets a tensor first, and all tensors in the result's dtype."""

    def register(formula: Function) -> Function:
        @converts(*names, complex=complex)
        def convert(first: Operand, *others: Operand, result: Result) -> Any:
            dtype = result.dtype
            return formula(as_tensor(first, dtype), *(cast(other, dtype) for other in others))

        return formula

    return register


def scaled(x: Operand, factor: Operand, dtype: DType) -> Any:
    return cast(x, dtype) if is_number(factor, 1) else cast(x, dtype) * cast(factor, dtype)


@converts("add.Tensor", "add.Scalar", complex=True)
def add(a: Operand, b: Operand, by: Operand = 1, *, alpha: Operand = 1, result: Result) -> Any:
    """The overload for scalars takes `alpha` by position."""
    dtype = result.dtype
    return as_tensor(a, dtype) + scaled(b, by * alpha, dtype)


@converts("sub.Tensor", "sub.Scalar", complex=True)
def subtract(a: Operand, b: Operand, by: Operand = 1, *, alpha: Operand = 1, result: Result) -> Any:
    return as_tensor(a, result.dtype) - scaled(b, by * alpha, result.dtype)


elementwise("mul.Tensor", "mul.Scalar", complex=True)(lambda a, b: a * b)
elementwise("div.Tensor", "div.Scalar", complex=True)(lambda a, b: a / b)
elementwise("neg", complex=True)(lambda x: -x)
elementwise("reciprocal", complex=True)(lambda x: 1 / x)
elementwise("abs", complex=True)(glia.abs)
elementwise("exp", complex=True)(glia.exp)
elementwise("log", complex=True)(glia.log)
elementwise("sqrt", complex=True)(glia.sqrt)

for _name in (
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("rsqrt", "expm1", "log1p", "erf", "erfinv", "minimum", "maximum", "lerp"),
):
    elementwise(_name)(getattr(glia, _name))

elementwise("exp2")(lambda x: glia.pow(2, x))
elementwise("log2")(lambda x: glia.log(cast(x, DType.float64)) / math.log(2))
elementwise("log10")(lambda x: glia.log(cast(x, DType.float64)) / math.log(10))
elementwise("ldexp")(lambda x, n: x * glia.pow(2, n // 2) * glia.pow(2, n - n // 2))
elementwise("remainder")(glia.mod)
elementwise("floor_divide")(glia.floor_divide)
elementwise("fmax")(lambda a, b: glia.maximum(_unless_nan(a, b), _unless_nan(b, a)))
elementwise("fmin")(lambda a, b: glia.minimum(_unless_nan(a, b), _unless_nan(b, a)))
elementwise("floor")(glia.floor)
elementwise("ceil")(glia.ceil)


def _unless_nan(x: Tensor, other: Tensor) -> Tensor:
    return glia.where(glia.isnan(x), other, x)


@elementwise("trunc")
def truncate(x: Tensor) -> Tensor:
    return glia.where(x < 0, glia.ceil(x), glia.floor(x))


elementwise("frac")(lambda x: x - truncate(x))


@converts("round")
def round_(x: Tensor, *, decimals: int = 0) -> Tensor:
    if not x.dtype.is_floating:
        return x
    unit = 10.0 ** abs(decimals)
    return glia.round(x * unit) / unit if decimals >= 0 else glia.round(x / unit) * unit


@elementwise("sign", "sgn", complex=True)
def sign(x: Operand) -> Any:
    if isinstance(x, ComplexTensor):
        size = glia.abs(x)
        return x / glia.where(size == 0, math.inf, size)
    return glia.where(glia.isnan(x), 0, glia.sign(x))


@elementwise("copysign")
def copysign(x: Tensor, other: Operand) -> Tensor:
    keeps = has_sign_bit(x) == has_sign_bit(as_tensor(other, x.dtype))
    flat_at_zero = glia.where(x == 0, glia.detach(x), x)
    return glia.where(keeps, flat_at_zero, -flat_at_zero)


@elementwise("fmod")
def fmod(a: Tensor, b: Operand) -> Tensor:
    is_negative = a < 0
    rest = glia.mod(glia.where(is_negative, -a, a), abs(b))
    return glia.where(is_negative, -rest, rest)


@converts("div.Tensor_mode", "div.Scalar_mode")
def divide(a: Operand, b: Operand, *, rounding_mode: str | None, result: Result) -> Any:
    a, b = as_tensor(a, result.dtype), cast(b, result.dtype)
    if rounding_mode is None:
        return a / b
    if rounding_mode == "floor":
        return glia.floor_divide(a, b)
    return truncate(a / b) if a.dtype.is_floating else glia.floor_divide(a - fmod(a, b), b)


_CHEAP_POWERS: dict[float, Callable[[Tensor], Tensor]] = {
    1: lambda x: x,
    2: lambda x: x * x,
    4: lambda x: glia.square(x * x),
    0.5: glia.sqrt,
    -0.5: glia.rsqrt,
    -1: glia.reciprocal,
    -2: lambda x: 1 / (x * x),
}


@elementwise("pow.Tensor_Tensor", "pow.Tensor_Scalar", "pow.Scalar", complex=True)
def power(base: Operand, exponent: Operand) -> Any:
    if isinstance(base, ComplexTensor) or isinstance(exponent, ComplexTensor):
        return glia.pow(base, exponent)
    if isinstance(exponent, int | float) and exponent in _CHEAP_POWERS:
        return _CHEAP_POWERS[exponent](base)
    if not base.dtype.is_floating:
        return _whole_power(base, as_tensor(exponent, base.dtype))
    return glia.pow(base, exponent)


def _whole_power(base: Tensor, exponent: Tensor) -> Tensor:
    """By squaring. Beyond six bits of the exponent, only the powers of 0, 1 and -1 fit."""
    vanishes = ((exponent < 0) | (exponent > 63)) & (glia.abs(base) != 1)
    product = glia.ones_like(base)
    for bit in range(6):
        product = glia.where(exponent // 2**bit % 2 == 1, product * base, product)
        base = base * base
    return glia.where(vanishes, 0, product)


@elementwise("clamp_min")
def at_least(x: Tensor, low: Operand) -> Tensor:
    """A tensor shares the gradient at the bound, and a number takes it all."""
    if is_tensor(low) or (isinstance(low, float) and math.isnan(low)):
        return glia.maximum(x, low)
    return glia.relu(x) if is_number(low, 0) else glia.where(x <= low, low, x)


@elementwise("clamp_max")
def at_most(x: Tensor, high: Operand) -> Tensor:
    if is_tensor(high) or (isinstance(high, float) and math.isnan(high)):
        return glia.minimum(x, high)
    return glia.where(x >= high, high, x)


@elementwise("clamp", "hardtanh")
def clamp(x: Tensor, low: Operand, high: Operand) -> Tensor:
    raised = x if low is None else at_least(x, low)
    clamped = raised if high is None else at_most(raised, high)
    if not (is_tensor(low) and is_tensor(high)):
        return clamped
    return glia.where((low == high) & (x <= low), glia.where(x == low, x, low), clamped)


@converts("nan_to_num")
def nan_to_num(x: Tensor, nan: float | None, posinf: float | None, neginf: float | None) -> Tensor:
    if not x.dtype.is_floating:
        return x
    greatest = _GREATEST[x.dtype]
    known = glia.where(glia.isnan(x), nan or 0, x)
    capped = glia.where(x == math.inf, greatest if posinf is None else posinf, known)
    return glia.where(x == -math.inf, -greatest if neginf is None else neginf, capped)


@elementwise("hypot")
def hypot(a: Tensor, b: Tensor) -> Tensor:
    size = glia.abs(ComplexTensor(a, b))
    return glia.where((glia.abs(a) == math.inf) | (glia.abs(b) == math.inf), math.inf, size)


@elementwise("logaddexp")
def logaddexp(a: Tensor, b: Tensor) -> Tensor:
    # Either order is the whole function, so that second derivatives hold at a tie.
    is_first = a > b
    larger, smaller = glia.where(is_first, a, b), glia.where(is_first, b, a)
    gap = glia.where(glia.abs(larger) == math.inf, 0 * glia.sign(smaller), smaller - larger)
    return larger + glia.log1p(glia.exp(gap))


elementwise("logaddexp2")(lambda a, b: logaddexp(a * math.log(2), b * math.log(2)) / math.log(2))
