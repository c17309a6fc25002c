"""Special functions. Those that Glia lacks are series in float64, whatever the result's dtype.

Each branch of a function gets a harmless argument where it is not chosen, since the gradient of an
unused infinity would be NaN.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, zip_longest
from typing import Any

import glia
from glia import DType, Tensor
from glia._torch.aten.elementwise import elementwise
from glia._torch.aten.operands import Operand, as_tensor, cast
from glia._torch.aten.registry import converts

Unary = Callable[[Tensor], Tensor]

#: B(2), B(4) and so on.
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
#: From here on, the series with those numbers are exact in float64.
_ASYMPTOTIC = 12


def _in_float64(*names: str) -> Callable[[Unary], Unary]:
    def register(function: Unary) -> Unary:
        converts(*names)(lambda x: function(cast(x, DType.float64)))
        return function

    return register


def _polynomial(coefficients: Sequence[float], x: Tensor) -> Tensor:
    """The constant comes first."""
    total = glia.full_like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _split(x: Tensor, at: float, below: Unary, above: Unary) -> Tensor:
    is_below = x < at
    return glia.where(
        is_below, below(glia.where(is_below, x, at - 0.5)), above(glia.where(is_below, at + 0.5, x))
    )


@elementwise("logit")
def logit(x: Tensor, eps: float | None) -> Tensor:
    if eps is not None and eps >= 0:
        x = glia.where(x < eps, eps, glia.where(x > 1 - eps, 1 - eps, x))
    return glia.log(x / (1 - x))


def _times_logarithm(logarithm: Unary, pole: float, x: Tensor, y: Operand) -> Tensor:
    y = as_tensor(y, x.dtype)
    is_void = (x == 0) & ((y <= pole) | (y == math.inf))
    return x * logarithm(glia.where(is_void, pole + 1, y))


elementwise("xlogy")(partial(_times_logarithm, glia.log, 0))
elementwise("special_xlog1py")(partial(_times_logarithm, glia.log1p, -1))


@elementwise("special_entr")
def entropy(x: Tensor) -> Tensor:
    # The slope at 0 is infinite, as is that of the root.
    return glia.where(x < 0, -math.inf, _split(x, 0, glia.zeros_like, _entropy_from_zero))


def _entropy_from_zero(x: Tensor) -> Tensor:
    is_zero = x == 0
    inside = glia.where(is_zero, 1, x)
    return glia.sqrt(glia.where(is_zero, x, 0)) - inside * glia.log(inside)


@_in_float64("special_spherical_bessel_j0")
def sine_over_angle(x: Tensor) -> Tensor:
    is_small = glia.abs(x) < 0.5
    near, far = glia.where(is_small, x, 0), glia.where(is_small, 1, x)
    series = _polynomial([(-1) ** k / math.factorial(2 * k + 1) for k in range(8)], near * near)
    return glia.where(is_small, series, glia.where(glia.abs(x) == math.inf, 0, glia.sin(far) / far))


_in_float64("sinc")(lambda x: sine_over_angle(math.pi * x))


def _scaled_tail(x: Tensor) -> Tensor:
    """`exp(x * x) * erfc(x)` from 2 on, by Laplace's continued fraction."""
    fraction = x
    for k in range(48, 0, -1):
        fraction = x + k / 2 / fraction
    return 1 / math.sqrt(math.pi) / fraction


@_in_float64("erfc")
def erfc(x: Tensor) -> Tensor:
    return _split(x, 2, lambda x: 1 - glia.erf(x), lambda x: glia.exp(-x * x) * _scaled_tail(x))


@_in_float64("special_erfcx")
def erfcx(x: Tensor) -> Tensor:
    return _split(x, 2, lambda x: glia.exp(x * x) * (1 - glia.erf(x)), _scaled_tail)


_in_float64("special_ndtr")(lambda x: erfc(x * -math.sqrt(0.5)) / 2)


@_in_float64("special_log_ndtr")
def log_ndtr(x: Tensor) -> Tensor:
    return _split(
        x * -math.sqrt(0.5),
        0,
        lambda t: glia.log1p(erfc(-t) / -2),
        lambda t: glia.log(erfcx(t) / 2) - t * t,
    )


@_in_float64("special_ndtri")
def ndtri(p: Tensor) -> Tensor:
    def tail(p: Tensor) -> Tensor:
        """By Newton's method, since `2 * p - 1` would lose the digits of a small `p`."""
        target = glia.log(p)
        x = -glia.sqrt(-2 * target - glia.log(-4 * math.pi * target))
        for _ in range(3):
            ratio = _scaled_tail(x * -math.sqrt(0.5)) / 2
            x = x - (glia.log(ratio) - x * x / 2 - target) * ratio * math.sqrt(2 * math.pi)
        return x

    is_tail = (p > 0) & (p < 1e-4)
    middle = math.sqrt(2) * glia.erfinv(2 * glia.where(is_tail, 0.5, p) - 1)
    return glia.where(is_tail, tail(glia.where(is_tail, p, 1e-4)), middle)


def _from_afar(x: Tensor, series: Unary, step: Unary) -> Tensor:
    """A function of x >= 0, given its asymptotic series and its `step`, f(x) - f(x + 1)."""

    def near(x: Tensor) -> Tensor:
        between = glia.unsqueeze(x, -1) + glia.arange(_ASYMPTOTIC, dtype=DType.float64)
        return series(x + _ASYMPTOTIC) + glia.sum(step(between), -1)

    return _split(x, _ASYMPTOTIC, near, series)


def _half_turns(x: Tensor) -> Tensor:
    """`pi * x` less its whole multiples of pi, so that poles stay exact."""
    return math.pi * (x - glia.round(x))


@_in_float64("lgamma")
def lgamma(x: Tensor) -> Tensor:
    terms = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]

    def stirling(x: Tensor) -> Tensor:
        leading = (x - 0.5) * (glia.log(x) - 1) + (math.log(2 * math.pi) - 1) / 2
        return leading + _polynomial(terms, 1 / (x * x)) / x

    value = _from_afar(glia.where(x < 0, 1 - x, x), stirling, lambda x: -glia.log(x))
    sine = glia.sin(_half_turns(glia.where(x < 0, x, 0.5)))
    value = glia.where(x < 0, glia.log(math.pi / glia.abs(sine)) - value, value)
    return glia.where(x == -math.inf, math.inf, value)


@converts("polygamma")
def polygamma(order: int, x: Tensor) -> Tensor:
    sign, factorial = 1 if order % 2 else -1, math.factorial
    terms = [
        b * factorial(2 * k + order - 1) / factorial(2 * k) for k, b in enumerate(_BERNOULLI, 1)
    ]

    def step(x: Tensor) -> Tensor:
        return glia.pow(x, -order - 1) * float(sign * factorial(order))

    def series(x: Tensor) -> Tensor:
        leading = glia.pow(x, -order) * float(factorial(order - 1)) if order else -glia.log(x)
        rest = _polynomial(terms, 1 / (x * x)) * glia.pow(x, -order - 2)
        return (leading + rest) * sign + step(x) / 2

    x = cast(x, DType.float64)
    value = _from_afar(glia.where(x < 0, 1 - x, x), series, step)
    cotangent = 1 / glia.tan(_half_turns(glia.where(x < 0, x, 0.5)))
    mirror = math.pi ** (order + 1) * _polynomial(_cotangent_derivative(order), cotangent)
    if order == 0:
        mirror = glia.where(x == glia.round(x), math.nan, mirror)
    return glia.where(x < 0, -sign * value - mirror, value)


converts("digamma")(partial(polygamma, 0))


def _cotangent_derivative(order: int) -> list[float]:
    """As a polynomial in the cotangent c, whose own derivative is -1 - c * c."""
    terms = [0.0, 1.0]
    for _ in range(order):
        slope = [k * term for k, term in enumerate(terms)][1:]
        terms = [-a - b for a, b in zip_longest(slope, [0, 0, *slope], fillvalue=0)]
    return terms


def _modified_bessel(order: int, is_scaled: bool, x: Any) -> Tensor:
    """I0 or I1, or its product with `exp(-abs(x))`."""
    x = cast(x, DType.float64)
    size, is_near = glia.abs(x), glia.abs(x) < 20

    near = glia.where(is_near, x, 0)
    terms = [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(36)]
    series = _polynomial(terms, near * near / 4) * (near / 2 if order else 1)

    far = glia.where(is_near, 20, size)
    ratios = (((2 * k - 1) ** 2 - 4 * order) / (8 * k) for k in range(1, 20))
    terms = list(accumulate(ratios, lambda term, ratio: term * ratio, initial=1.0))
    tail = _polynomial(terms, 1 / far) / glia.sqrt(2 * math.pi * far)
    tail = tail * glia.sign(x) if order else tail
    if is_scaled:
        return glia.where(is_near, series * glia.exp(-glia.abs(near)), tail)
    return glia.where(is_near, series, tail * glia.exp(far))


converts("i0", "special_modified_bessel_i0")(partial(_modified_bessel, 0, False))
converts("special_i1", "special_modified_bessel_i1")(partial(_modified_bessel, 1, False))
converts("special_i0e")(partial(_modified_bessel, 0, True))
converts("special_i1e")(partial(_modified_bessel, 1, True))
