"""Activation functions, with PyTorch's slopes at their kinks."""

from __future__ import annotations

import math

import glia
from glia import DType, Tensor
from glia._torch.aten.elementwise import clamp, elementwise
from glia._torch.aten.operands import cast, taking_scalars, widened
from glia._torch.aten.registry import Result, converts

for _name in ("relu", "leaky_relu", "sigmoid", "silu", "log_sigmoid"):
    elementwise(_name)(getattr(glia, _name))

elementwise("mish")(lambda x: x * glia.tanh(glia.softplus(x)))
elementwise("hardshrink")(lambda x, width: glia.where(glia.abs(x) <= width, 0, x))
elementwise("threshold")(lambda x, limit, value: glia.where(x <= limit, value, x))
elementwise("_prelu_kernel")(lambda x, weight: glia.where(x > 0, x, x * weight))


@elementwise("hardsigmoid")
def hardsigmoid(x: Tensor) -> Tensor:
    return (clamp(widened(x), -3, 3) + 3) / 6


elementwise("hardswish")(lambda x: x * hardsigmoid(x))


@elementwise("softshrink")
def softshrink(x: Tensor, width: float) -> Tensor:
    return glia.where(glia.abs(x) <= width, 0, x - glia.sign(x) * width)


@elementwise("elu")
def elu(x: Tensor, alpha: float, scale: float, input_scale: float) -> Tensor:
    if input_scale == 1:
        return glia.elu(x, alpha) * scale
    is_positive = x > 0
    bend = glia.expm1(glia.where(is_positive, 0, x) * input_scale)
    return glia.where(is_positive, x, bend * alpha) * scale


elementwise("celu")(lambda x, alpha: elu(x, alpha, 1, 1 / alpha))


@elementwise("softplus")
def softplus(x: Tensor, beta: float, threshold: float) -> Tensor:
    smooth = glia.softplus(x, beta)
    # From 20 on, float32 cannot tell the function from the line that PyTorch puts in its place.
    if threshold >= 20 and x.dtype != DType.float64:
        return smooth
    return glia.where(x * beta > threshold, x, smooth)


@converts("gelu")
def gelu(x: Tensor, *, approximate: str) -> Tensor:
    return glia.gelu_tanh(x) if approximate == "tanh" else glia.gelu(x)


@converts("glu")
def glu(x: Tensor, dim: int) -> Tensor:
    values, gates = glia.chunk(x, 2, dim)
    return glia.multiply(values, glia.sigmoid(gates))


@converts("_softmax")
@taking_scalars
def softmax(x: Tensor, dim: int, _half_to_float: bool, *, result: Result) -> Tensor:
    return glia.softmax(cast(x, result.dtype), dim)


@converts("_log_softmax")
@taking_scalars
def log_softmax(x: Tensor, dim: int, _half_to_float: bool, *, result: Result) -> Tensor:
    return glia.log_softmax(cast(x, result.dtype), dim)


@converts("_safe_softmax")
@taking_scalars
def safe_softmax(x: Tensor, dim: int, _dtype: object, *, result: Result) -> Tensor:
    """Gives zeros where all entries are masked."""
    x = cast(x, result.dtype)
    is_masked = glia.all(x == -math.inf, dim, keep_dims=True)
    return glia.where(is_masked, 0, glia.softmax(glia.where(is_masked, 0, x), dim))
