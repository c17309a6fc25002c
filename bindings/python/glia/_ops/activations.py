"""Activation functions."""

from __future__ import annotations

from glia._ops.elementwise import _unary
from glia._promotion import floating, operation
from glia._tensor import Tensor, TensorLike

__all__ = [
    "elu", "gelu", "gelu_tanh", "leaky_relu", "log_sigmoid", "log_softmax", "relu", "relu1",
    "relu6", "selu", "sigmoid", "silu", "softmax", "softplus", "softsign",
]  # fmt: skip

relu = _unary("relu", "`maximum(x, 0)`, with the gradient 0 at 0.")
relu6 = _unary("relu6", "Clamps to [0, 6].")
relu1 = _unary("relu1", "Clamps to [-1, 1].")
selu = _unary("selu", "The scaled exponential linear unit.")
gelu = _unary("gelu", "The Gaussian error linear unit, in its exact form with erf.")
gelu_tanh = _unary("gelu_tanh", "The approximation of `gelu` that GPT-2 uses.")
silu = _unary("silu", "`x * sigmoid(x)`")
sigmoid = _unary("sigmoid", "`1 / (1 + exp(-x))`")
log_sigmoid = _unary("log_sigmoid", "`log(sigmoid(x))`, without overflow.")
softsign = _unary("softsign", "`x / (1 + abs(x))`")


def leaky_relu(x: TensorLike, negative_slope: float = 0.01) -> Tensor:
    """`x` above 0, and `negative_slope * x` below."""
    return operation("leaky_relu", floating(x), negative_slope)


def elu(x: TensorLike, alpha: float = 1) -> Tensor:
    """`x` above 0, and `alpha * expm1(x)` below."""
    return operation("elu", floating(x), alpha)


def softplus(x: TensorLike, beta: float = 1) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`"""
    return operation("softplus", floating(x), beta)


def softmax(x: TensorLike, axis: int = -1, beta: float = 1) -> Tensor:
    """`exp(beta * x)`, scaled to sum to 1 along an axis."""
    return operation("softmax", floating(x), axis, beta)


def log_softmax(x: TensorLike, axis: int = -1, beta: float = 1) -> Tensor:
    """`log(softmax(x))`, without overflow."""
    return operation("log_softmax", floating(x), axis, beta)
