"""Arithmetic, comparisons and functions of each element."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from glia import _native
from glia._complex import ComplexTensor
from glia._dispatch import apply
from glia._dtypes import FLOATING, INTEGERS
from glia._ops.creation import arange, ones_like
from glia._promotion import (
    agree,
    as_tensor,
    floating,
    linear_in_all,
    named,
    operands,
    operation,
    partwise,
    tensors,
)
from glia._tensor import Tensor, TensorLike

__all__ = [
    "abs", "acos", "acosh", "add", "angle", "asin", "asinh", "atan", "atan2", "atanh",
    "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor", "ceil", "clamp", "conj", "cos",
    "cosh", "divide", "equal", "erf", "erfinv", "exp", "expm1", "floor", "floor_divide",
    "from_interleaved", "greater", "greater_equal", "isfinite", "isnan", "lerp", "less",
    "less_equal", "log", "log1p", "logical_and", "logical_not", "logical_or", "logical_xor",
    "maximum", "minimum", "mod", "multiply", "negative", "not_equal", "polar", "pow", "reciprocal",
    "round", "rsqrt", "safe_divide", "safe_reciprocal", "sign", "sin", "sinh", "sqrt", "square",
    "squared_difference", "subtract", "tan", "tanh", "to_interleaved", "where",
]  # fmt: skip

_Unary = Callable[[TensorLike], Tensor]
_Binary = Callable[[TensorLike, TensorLike], Tensor]


def _unary(name: str, doc: str, if_complex: Callable[[ComplexTensor], Any] | None = None) -> _Unary:
    """A function that gives fractions, and so takes integers as float32."""

    def function(x: TensorLike) -> Any:
        value = floating(x)
        if isinstance(value, Tensor):
            return apply(name, value)
        if if_complex is None:
            raise TypeError(f"{name} takes no complex numbers")
        return if_complex(value)

    return named(function, name, doc)


def _rounding(name: str, doc: str) -> _Unary:
    def function(x: Tensor) -> Tensor:
        return operation(name if x._dtype in FLOATING else "value", x)

    return named(partwise(function), name, doc)


def _binary(
    name: str,
    doc: str,
    *,
    least: str = "bool",
    exact: bool = False,
    if_bool: str | None = None,
    if_complex: Callable[[Any, Any], Any] | None = None,
) -> _Binary:
    ready = FLOATING if least == "float32" else FLOATING | ({"int64"} if exact else INTEGERS)

    def function(a: TensorLike, b: TensorLike) -> Any:
        if agree(a, b, ready):
            return apply(name, a, b)
        a, b = operands(a, b, least=least, exact=exact)
        if ComplexTensor not in (type(a), type(b)):
            is_bool = any(isinstance(x, Tensor) and x._dtype == "bool" for x in (a, b))
            return apply(if_bool if if_bool and is_bool else name, a, b)
        if if_complex is None:
            raise TypeError(f"{name} takes no complex numbers")
        return if_complex(a, b)

    return named(function, name, doc)


def _complex_row(name: str) -> Callable[..., ComplexTensor]:
    return lambda *values: ComplexTensor(*apply(name, *map(_as_pair, values)))


def _as_pair(x: Any) -> Any:
    return [x.real, x.imag] if isinstance(x, ComplexTensor) else x


def _complex_equal(a: Any, b: Any) -> Tensor:
    a, b = tensors(a, b)
    return logical_and(a.real == b.real, a.imag == b.imag)


def _complex_sqrt(z: ComplexTensor) -> ComplexTensor:
    return polar(sqrt(abs(z)), angle(z) / 2)


add: _Binary = _binary(
    "add", "`a + b`", if_bool="logical_or", if_complex=lambda a, b: linear_in_all(add, a, b)
)
subtract: _Binary = _binary(
    "subtract", "`a - b`", if_complex=lambda a, b: linear_in_all(subtract, a, b)
)
multiply = _binary(
    "multiply", "`a * b`", if_bool="logical_and", if_complex=_complex_row("complex_multiply")
)
divide = _binary("divide", "`a / b`", least="float32", if_complex=_complex_row("complex_divide"))
floor_divide = _binary("floor_divide", "`a // b`. An integer over 0 is an error.", least="int64")
mod = _binary("mod", "`a % b`, which has the sign of `b`.", least="int64")
squared_difference = _binary("squared_difference", "`(a - b) ** 2`", least="int64")
minimum = _binary(
    "minimum", "The lesser. NaN wins, and a tie shares the gradient.", if_bool="logical_and"
)
maximum = _binary(
    "maximum", "The greater. NaN wins, and a tie shares the gradient.", if_bool="logical_or"
)
safe_divide = _binary("safe_divide", "`a / b`, or 0 where that is not finite.", least="float32")
atan2 = _binary("atan2", "The angle of the point (b, a), from -pi to pi.", least="float32")

equal = _binary("equal", "`a == b`", exact=True, if_complex=_complex_equal)
not_equal = _binary("not_equal", "`a != b`", exact=True, if_complex=lambda a, b: ~equal(a, b))
less = _binary("less", "`a < b`", exact=True)
less_equal = _binary("less_equal", "`a <= b`", exact=True)
greater = _binary("greater", "`a > b`", exact=True)
greater_equal = _binary("greater_equal", "`a >= b`", exact=True)

round = _rounding("round", "The nearest whole number. Halves go to the even neighbour.")
ceil = _rounding("ceil", "The least whole number that is not below `x`.")
floor = _rounding("floor", "The greatest whole number that is not above `x`.")

reciprocal = _unary("reciprocal", "`1 / x`", lambda z: 1 / z)
safe_reciprocal = _unary("safe_reciprocal", "`1 / x`, or 0 where that is not finite.")
sqrt = _unary("sqrt", "The square root.", _complex_sqrt)
rsqrt = _unary("rsqrt", "`1 / sqrt(x)`")
exp = _unary("exp", "The exponential function.", _complex_row("complex_exp"))
expm1 = _unary("expm1", "`exp(x) - 1`, precise near 0.")
log: _Unary = _unary(
    "log", "The natural logarithm.", lambda z: ComplexTensor(log(abs(z)), angle(z))
)
log1p = _unary("log1p", "`log(1 + x)`, precise near 0.")
sin = _unary("sin", "The sine.")
cos = _unary("cos", "The cosine.")
tan = _unary("tan", "The tangent.")
asin = _unary("asin", "The inverse sine.")
acos = _unary("acos", "The inverse cosine.")
atan = _unary("atan", "The inverse tangent.")
sinh = _unary("sinh", "The hyperbolic sine.")
cosh = _unary("cosh", "The hyperbolic cosine.")
tanh = _unary("tanh", "The hyperbolic tangent.")
asinh = _unary("asinh", "The inverse hyperbolic sine.")
acosh = _unary("acosh", "The inverse hyperbolic cosine.")
atanh = _unary("atanh", "The inverse hyperbolic tangent.")
erf = _unary("erf", "The error function.")
erfinv = _unary("erfinv", "The inverse error function.")


@partwise
def negative(x: Tensor) -> Tensor:
    """`-x`"""
    return operation("negative", x)


def abs(x: TensorLike | ComplexTensor) -> Tensor:
    """The absolute value, or the magnitude of a complex number."""
    value = as_tensor(x)
    if isinstance(value, ComplexTensor):
        return operation("complex_abs", _as_pair(value))
    return operation("value" if value._dtype == "bool" else "abs", value)


def sign(x: TensorLike) -> Tensor:
    """-1, 0 or 1."""
    return operation("sign", as_tensor(x))


def square(x: TensorLike) -> Tensor:
    """`x * x`"""
    value = as_tensor(x)
    return multiply(value, value)


def pow(base: TensorLike, exponent: TensorLike) -> Tensor:
    """`base ** exponent`"""
    if agree(base, exponent):
        return operation("pow", base, exponent)
    is_fraction = isinstance(exponent, int) and exponent < 0
    a, b = operands(base, exponent, least="float32" if is_fraction else "int64")
    dtypes = {x.dtype for x in (a, b) if isinstance(x, Tensor | ComplexTensor)}
    if dtypes <= FLOATING:
        return operation("pow", a, b)
    if isinstance(b, int):
        return _by_squaring(a, b) if b >= 0 else 1 / _by_squaring(a, -b)
    a, b = tensors(a, b)
    if dtypes <= INTEGERS:
        return _integer_power(a, b)
    # 0 has no logarithm.
    is_zero = a == 0
    logarithm = log(where(is_zero, 1, a + 0j))
    return where(is_zero, b == 0, exp(logarithm * b))


def _by_squaring(x: Tensor, exponent: int) -> Tensor:
    if exponent < 2:
        return +x if exponent else ones_like(x)
    even = _by_squaring(x * x, exponent // 2)
    return even * x if exponent % 2 else even


def _integer_power(base: Tensor, exponent: Tensor) -> Tensor:
    if not _native.is_tracing() and (exponent < 0).any():
        raise ValueError("an integer to a negative power is no integer; make the base a float")
    # Beyond 63, only the powers of 0, 1 and -1 fit. The look-up refuses what is negative.
    capped = where(exponent < 64, exponent, 64 + exponent % 2)
    rest = operation("index_select", arange(66, device=base.device), 0, capped)
    result = ones_like(base)
    for _ in range(7):
        result = where(rest % 2 == 1, result * base, result)
        base, rest = base * base, rest // 2
    return result


def clamp(x: TensorLike, low: TensorLike | None = None, high: TensorLike | None = None) -> Tensor:
    """`x`, kept within the bounds that are given."""
    value, low, high = operands(as_tensor(x), low, high)
    if value.dtype in FLOATING:
        bounds = (-math.inf if low is None else low, math.inf if high is None else high)
        return operation("clamp", value, *bounds)
    raised = +value if low is None else maximum(value, low)
    return raised if high is None else minimum(raised, high)


def lerp(start: TensorLike, end: TensorLike, weight: TensorLike) -> Tensor:
    """`start + weight * (end - start)`, exact at both ends."""
    return operation("lerp", *operands(start, end, weight, least="float32"))


def where(condition: TensorLike, a: TensorLike, b: TensorLike) -> Tensor:
    """`a` where the bool `condition` holds, and else `b`."""
    mask = as_tensor(condition)
    if not agree(a, b):
        a, b = operands(a, b)
        if ComplexTensor in (type(a), type(b)):
            return linear_in_all(lambda *parts: where(mask, *parts), a, b)  # type: ignore[no-any-return]
    return operation("where", mask, a, b)


def isnan(x: TensorLike) -> Tensor:
    """Whether each element is NaN."""
    value = as_tensor(x)
    return not_equal(value, value)


def isfinite(x: TensorLike) -> Tensor:
    """Whether each element is neither NaN nor infinite."""
    value = as_tensor(x)
    if isinstance(value, ComplexTensor):
        return isfinite(value.real) & isfinite(value.imag)
    return operation("isfinite", value)


def _truth(x: Any) -> Tensor:
    value = as_tensor(x)
    return value if isinstance(value, Tensor) and value._dtype == "bool" else not_equal(value, 0)


def _logical(name: str, doc: str) -> _Binary:
    return named(lambda a, b: operation(name, _truth(a), _truth(b)), name, doc)


def logical_not(x: TensorLike) -> Tensor:
    """Whether each element is false, or 0."""
    return operation("logical_not", _truth(x))


logical_and = _logical("logical_and", "Whether both are true, or not 0.")
logical_or = _logical("logical_or", "Whether either is true, or not 0.")
logical_xor = _logical("logical_xor", "Whether exactly one is true, or not 0.")


def _bitwise(name: str, logical: _Binary, doc: str) -> _Binary:
    def function(a: Any, b: Any) -> Tensor:
        a, b = map(_with_bits, tensors(a, b))
        if a._dtype == "bool":
            return logical(a, b)
        # The library has no kernels for bits, so each bit becomes a bool along a new axis.
        worth = Tensor([1 << bit for bit in range(63)] + [-(1 << 63)], device=a.device)
        bits = [x[..., None] // worth[:-1] % 2 != 0 for x in (a, b)]
        low = apply("sum", logical(*bits) * worth[:-1], -1, False)
        return add(low, logical(a < 0, b < 0) * worth[-1]).to(a.dtype)

    return named(function, name, doc)


def _with_bits(x: Any) -> Tensor:
    if not isinstance(x, Tensor) or x._dtype in FLOATING:
        raise TypeError("&, |, ^ and ~ take bools and integers; put brackets around comparisons")
    return x


def bitwise_not(x: TensorLike) -> Tensor:
    """`~x`, of bools or integers."""
    value = _with_bits(as_tensor(x))
    if value._dtype == "bool":
        return logical_not(value)
    return (255 if value._dtype == "uint8" else -1) - value


bitwise_and = _bitwise("bitwise_and", logical_and, "`a & b`, of bools or integers.")
bitwise_or = _bitwise("bitwise_or", logical_or, "`a | b`, of bools or integers.")
bitwise_xor = _bitwise("bitwise_xor", logical_xor, "`a ^ b`, of bools or integers.")


def conj(z: Any) -> Any:
    """The complex conjugate. A real tensor is its own."""
    value = as_tensor(z)
    return value.conj() if isinstance(value, ComplexTensor) else value


def angle(z: TensorLike | ComplexTensor) -> Tensor:
    """The phase of a complex number, from -pi to pi."""
    value = floating(z)
    return operation("complex_angle", [value.real, value.imag])


def polar(magnitude: TensorLike, phase: TensorLike) -> ComplexTensor:
    """`magnitude * exp(1j * phase)`"""
    return ComplexTensor(*apply("polar", *operands(magnitude, phase, least="float32")))


def to_interleaved(z: ComplexTensor) -> Tensor:
    """The two parts along a new last axis, as `torch.view_as_real` has them."""
    return operation("to_interleaved", _as_pair(as_tensor(z)))


def from_interleaved(pairs: TensorLike) -> ComplexTensor:
    """Complex numbers from [..., 2], without a copy."""
    return ComplexTensor(*apply("from_interleaved", floating(pairs)))
