"""Random numbers."""

from __future__ import annotations

import math
import operator
from typing import Any

from glia import _native, _settings
from glia._dtypes import DTypeLike, as_dtype, float32
from glia._promotion import as_sizes, floating, operation
from glia._tensor import Buffer, Integer, Shape, Tensor, TensorLike

__all__ = [
    "Generator", "dropout", "manual_seed", "multinomial", "rand", "randint", "randn", "randperm",
]  # fmt: skip

_RELU_GAIN = math.sqrt(2)


def _checked(seed: int) -> int:
    if not 0 <= operator.index(seed) < 2**64:
        raise ValueError(f"a seed lies between 0 and 2**64 - 1, but is {seed}")
    return int(seed)


def manual_seed(seed: int) -> None:
    """Restarts the stream behind `rand` and its like, dropout and new modules' weights."""
    _native.manual_seed(_checked(seed))


def rand(shape: Shape, dtype: DTypeLike = float32) -> Tensor:
    """Uniform numbers in [0, 1)."""
    return operation("rand", as_sizes(shape), as_dtype(dtype))


def randn(shape: Shape, dtype: DTypeLike = float32) -> Tensor:
    """Normal numbers with mean 0 and deviation 1."""
    return operation("randn", as_sizes(shape), as_dtype(dtype))


def randint(low: Integer, high: Integer, shape: Shape) -> Tensor:
    """int64 in [low, high)."""
    return operation("randint", low, high, as_sizes(shape))


def randperm(size: Integer) -> Tensor:
    """0 to `size` - 1 in random order."""
    return operation("randperm", size)


def multinomial(weights: TensorLike, count: int = 1, replacement: bool | None = None) -> Tensor:
    """`count` indices into the last axis, drawn in proportion to `weights`."""
    return operation("multinomial", floating(weights), count, replacement)


def dropout(x: TensorLike, p: float = 0.5) -> Tensor:
    """Zeroes each element with probability `p`, and scales the rest by 1 / (1 - p)."""
    return operation("dropout", floating(x), p)


class Generator:
    """A stream of random numbers of its own. A compiled function draws anew on each call."""

    def __init__(self, seed: int = 0) -> None:
        self._native = _native.Generator(_checked(seed))

    def seed(self, seed: int) -> None:
        """Restarts the stream."""
        self._native.seed(_checked(seed))

    @property
    def state(self) -> Buffer:
        """Save and assign this to repeat the draws."""
        return self._native.state

    def uniform(self, shape: Shape, dtype: DTypeLike = float32) -> Tensor:
        """Uniform numbers in [0, 1)."""
        return self._draw("rand", shape, as_dtype(dtype))

    def normal(self, shape: Shape, dtype: DTypeLike = float32) -> Tensor:
        """Normal numbers with mean 0 and deviation 1."""
        return self._draw("randn", shape, as_dtype(dtype))

    def integers(self, low: Integer, high: Integer, shape: Shape) -> Tensor:
        """int64 in [low, high)."""
        return self._draw("randint", low, high, shape)

    def permutation(self, size: Integer) -> Tensor:
        """0 to `size` - 1 in random order."""
        return self._draw("randperm", size)

    def multinomial(
        self, weights: TensorLike, count: int = 1, replacement: bool | None = None
    ) -> Tensor:
        """`count` indices into the last axis, drawn in proportion to `weights`."""
        with _settings.override(generator=self._native):
            return multinomial(weights, count, replacement)

    def glorot_uniform(self, shape: Shape, gain: float = 1, dtype: DTypeLike = float32) -> Tensor:
        """Uniform weights of [out, in, kernel...], scaled by the fan-in and the fan-out."""
        return self._draw("glorot_uniform", shape, gain, as_dtype(dtype))

    def glorot_normal(self, shape: Shape, gain: float = 1, dtype: DTypeLike = float32) -> Tensor:
        """Normal weights of [out, in, kernel...], scaled by the fan-in and the fan-out."""
        return self._draw("glorot_normal", shape, gain, as_dtype(dtype))

    def kaiming_uniform(
        self, shape: Shape, gain: float = _RELU_GAIN, dtype: DTypeLike = float32
    ) -> Tensor:
        """Uniform weights of [out, in, kernel...], scaled by the fan-in."""
        return self._draw("kaiming_uniform", shape, gain, as_dtype(dtype))

    def kaiming_normal(
        self, shape: Shape, gain: float = _RELU_GAIN, dtype: DTypeLike = float32
    ) -> Tensor:
        """Normal weights of [out, in, kernel...], scaled by the fan-in."""
        return self._draw("kaiming_normal", shape, gain, as_dtype(dtype))

    def _draw(self, name: str, *arguments: Any) -> Tensor:
        with _settings.override(generator=self._native):
            return operation(name, *map(as_sizes, arguments))

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (), self.state.value

    def __setstate__(self, state: Tensor) -> None:
        self.state.assign(state)
