"""Sums and extremes over axes. Without `axes` each reduces over all, and with `()` over none."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from glia._complex import ComplexTensor
from glia._dispatch import apply
from glia._ops.elementwise import abs
from glia._promotion import as_sizes, as_tensor, floating, named, operation, partwise, tensors
from glia._tensor import Axes, Tensor, TensorLike

__all__ = [
    "Standardized", "all", "any", "argmax", "argmin", "cumprod", "cumsum", "logsumexp", "max",
    "mean", "min", "norm", "prod", "standardize", "sum", "unstandardize", "variance",
]  # fmt: skip


class _Reduction(Protocol):
    def __call__(
        self, x: TensorLike, /, axes: Axes | None = None, keep_dims: bool = False, **spelled: Any
    ) -> Tensor: ...


def _options(axes: Axes | None, keep_dims: bool, spelled: dict[str, Any]) -> tuple[Any, bool]:
    """They may also have the names that NumPy and PyTorch give them."""
    for key, value in spelled.items():
        if key in ("axis", "dim") and axes is None:
            axes = value
        elif key in ("keepdims", "keepdim") and not keep_dims:
            keep_dims = value
        else:
            raise TypeError(f"the keyword argument '{key}' is unknown, or repeats another")
    return as_sizes(axes), keep_dims


def _reduction(name: str, doc: str, prepare: Callable[[Any], Any] = as_tensor) -> _Reduction:
    def function(
        x: TensorLike, /, axes: Axes | None = None, keep_dims: bool = False, **spelled: Any
    ) -> Tensor:
        return operation(name, prepare(x), *_options(axes, keep_dims, spelled))

    return named(function, name, doc)


sum = partwise(_reduction("sum", "The sum over the axes. Integers and bools sum to int64."))
mean = partwise(_reduction("mean", "The mean over the axes.", floating))
prod = _reduction("prod", "The product over the axes.")
min = _reduction("min", "The least value over the axes. NaN wins, and ties share the gradient.")
max = _reduction("max", "The greatest value over the axes. NaN wins, and ties share the gradient.")
argmin = _reduction("argmin", "The first position of the least value, in row-major order.")
argmax = _reduction("argmax", "The first position of the greatest value, in row-major order.")
logsumexp = _reduction("logsumexp", "`log(sum(exp(x)))`, without overflow.", floating)
any = _reduction("any", "Whether any element is not 0.")
all = _reduction("all", "Whether all elements are not 0.")


def norm(
    x: TensorLike | ComplexTensor,
    *,
    axes: Axes | None = None,
    keep_dims: bool = False,
    **spelled: Any,
) -> Tensor:
    """The Euclidean norm. `axes` needs its name, since PyTorch's `norm(x, 1)` is the 1-norm."""
    value = floating(x)
    magnitudes = abs(value) if isinstance(value, ComplexTensor) else value
    return operation("norm", magnitudes, *_options(axes, keep_dims, spelled))


def variance(
    x: TensorLike,
    axes: Axes | None = None,
    keep_dims: bool = False,
    correction: int = 1,
    **spelled: Any,
) -> Tensor:
    """Divides by the count less `correction`: 1 is the unbiased estimate, 0 the population's."""
    return operation("variance", floating(x), *_options(axes, keep_dims, spelled), correction)


@partwise
def cumsum(x: Tensor, axis: int) -> Tensor:
    """The sums of the entries up to each one."""
    return operation("cumsum", x, axis)


def cumprod(x: TensorLike, axis: int) -> Tensor:
    """The products of the entries up to each one."""
    return operation("cumprod", as_tensor(x), axis)


class Standardized(NamedTuple):
    """The mean and the deviation keep the reduced axes with size 1."""

    values: Tensor
    mean: Tensor
    deviation: Tensor


def standardize(x: TensorLike, axes: Axes) -> Standardized:
    """Shifts and scales `x` to mean 0 and population deviation 1 over the axes."""
    return Standardized(*apply("standardize", floating(x), as_sizes(axes)))


def unstandardize(values: TensorLike, mean: TensorLike, deviation: TensorLike) -> Tensor:
    """`values * deviation + mean`"""
    return operation("unstandardize", *tensors(values, mean, deviation, least="float32"))
