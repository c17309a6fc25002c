"""Random draws. They come from Glia's generator, so only their distributions are PyTorch's."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import glia
from glia import ComplexTensor, DType, Tensor
from glia._torch.aten.operands import Operand, cast, is_tensor
from glia._torch.aten.registry import Result, Unsupported, converts


def _drawn(draw: Callable[..., Tensor], result: Result) -> Any:
    def part() -> Tensor:
        return draw(result.shape, dtype=result.dtype)

    return ComplexTensor(part(), part()) if result.is_complex else part()


@converts("rand", "rand_like", complex=True)
def rand(*_: Any, result: Result) -> Any:
    return _drawn(glia.rand, result)


@converts("randn", "randn_like", complex=True)
def randn(*_: Any, result: Result) -> Any:
    draws = _drawn(glia.randn, result)
    return draws * math.sqrt(0.5) if result.is_complex else draws


@converts("randint")
def randint(*bounds_and_shape: Any, result: Result) -> Tensor:
    return randint_like(None, *bounds_and_shape[:-1], result=result)


@converts("randint_like")
def randint_like(_like: Any, *bounds: Any, result: Result) -> Tensor:
    low, high = (0, *bounds)[-2:]
    if is_tensor(high):
        raise Unsupported("its bound must be a number")
    return glia.randint(low, high, result.shape)


converts("randperm")(lambda size: glia.randperm(size))


@converts("multinomial")
def multinomial(weights: Tensor, count: int, replacement: bool) -> Tensor:
    return glia.multinomial(weights, count, replacement=replacement)


def _fixed(x: Operand, dtype: DType) -> Any:
    """No gradient reaches the parameters of a distribution."""
    return glia.detach(cast(x, dtype)) if is_tensor(x) else x


@converts("normal")
def normal(mean: Operand, deviation: Operand, *_: Any, result: Result) -> Any:
    return _fixed(mean, result.dtype) + _fixed(deviation, result.dtype) * randn(result=result)


@converts("normal_functional", complex=True)
def normal_like(_like: Any, mean: float, deviation: float, *, result: Result) -> Any:
    return normal(mean, deviation, result=result)


@converts("log_normal")
def log_normal(_like: Any, mean: float, deviation: float, *, result: Result) -> Tensor:
    return glia.exp(normal(mean, deviation, result=result))


@converts("uniform")
def uniform(_like: Any, low: float, high: float, *, result: Result) -> Any:
    return low + (high - low) * rand(result=result)


def _share(result: Result) -> Tensor:
    """Uniform in [0, 1), and at least as fine as float32."""
    return glia.rand(
        result.shape, dtype=result.dtype if result.dtype == DType.float64 else DType.float32
    )


@converts("bernoulli")
def bernoulli(x: Tensor, probability: Operand = None, *, result: Result) -> Tensor:
    share = _share(result)
    return glia.less(share, _fixed(x if probability is None else probability, share.dtype))


def _waiting_time(result: Result) -> Tensor:
    """Exponential with the mean 1. It is never 0, since callers take its logarithm."""
    return -glia.log1p(-glia.maximum(glia.rand(result.shape, dtype=DType.float64), 2.0**-54))


@converts("exponential")
def exponential(_like: Any, rate: float, *, result: Result) -> Tensor:
    return _waiting_time(result) / rate


@converts("geometric")
def geometric(_like: Any, probability: float, *, result: Result) -> Tensor:
    return glia.ceil(_waiting_time(result) / -math.log1p(-probability))


@converts("cauchy")
def cauchy(_like: Any, median: float, width: float, *, result: Result) -> Tensor:
    return median + width * glia.tan(math.pi * (_share(result) - 0.5))


@converts("rrelu_with_noise_functional")
def rrelu(
    x: Tensor, noise: Tensor, low: float, high: float, training: bool, *_: Any, result: Any
) -> tuple[Tensor, Tensor]:
    if not training:
        return glia.leaky_relu(x, (low + high) / 2), noise
    slopes = glia.where(x <= 0, uniform(x, low, high, result=result[0]), 1)
    return x * slopes, slopes
