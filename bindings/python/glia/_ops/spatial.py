"""Operations on [batch, channels, space...]. An option has a value per axis, or one for all."""

from __future__ import annotations

from typing import Literal

from glia._ops.shaping import _PadMode
from glia._promotion import as_sizes, as_tensor, floating, operation, tensors
from glia._tensor import Shape, Tensor, TensorLike

__all__ = [
    "affine_grid", "avg_pool", "conv", "conv_transpose", "grid_sample", "interpolate", "max_pool",
]  # fmt: skip

_Interpolation = Literal["nearest", "linear", "cubic"]


def conv(
    x: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    *,
    stride: Shape = 1,
    padding: Shape = 0,
    dilation: Shape = 1,
    groups: int = 1,
    same: bool = False,
    padding_mode: _PadMode = "constant",
) -> Tensor:
    """A convolution over one to three axes. `weight` is [out, in / groups, kernel...]."""
    inputs = tensors(x, weight, bias, least="float32")
    return operation("conv", *inputs, stride, padding, dilation, groups, same, padding_mode)


def conv_transpose(
    x: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    *,
    stride: Shape = 1,
    padding: Shape = 0,
    output_padding: Shape = 0,
    dilation: Shape = 1,
    groups: int = 1,
) -> Tensor:
    """The transpose of a convolution. `weight` is [in, out / groups, kernel...]."""
    inputs = tensors(x, weight, bias, least="float32")
    return operation("conv_transpose", *inputs, stride, padding, output_padding, dilation, groups)


def max_pool(
    x: TensorLike, kernel_size: Shape, *, stride: Shape = (), padding: Shape = 0
) -> Tensor:
    """The greatest value in each window. The stride is by default the kernel's size."""
    return operation("max_pool", as_tensor(x), kernel_size, stride, padding, True)


def avg_pool(
    x: TensorLike,
    kernel_size: Shape,
    *,
    stride: Shape = (),
    padding: Shape = 0,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window. The stride is by default the kernel's size."""
    return operation("avg_pool", floating(x), kernel_size, stride, padding, count_include_pad)


def interpolate(
    x: TensorLike,
    size: Shape,
    *,
    mode: _Interpolation = "nearest",
    align_corners: bool = False,
    antialias: bool = False,
) -> Tensor:
    """Resamples space to `size`, as PyTorch's `interpolate`."""
    values = as_tensor(x) if mode == "nearest" else floating(x)
    return operation("interpolate", values, as_sizes(size), mode, align_corners, antialias)


def grid_sample(
    x: TensorLike,
    grid: TensorLike,
    *,
    mode: _Interpolation = "linear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
    align_corners: bool = False,
) -> Tensor:
    """Reads `x` at the points of `grid`, whose coordinates run from -1 to 1, as in PyTorch."""
    inputs = tensors(x, grid, least="float32")
    return operation("grid_sample", *inputs, mode, padding_mode, align_corners)


def affine_grid(theta: TensorLike, shape: Shape, align_corners: bool = False) -> Tensor:
    """The grid of the affine maps [batch, axes, axes + 1], for a result of that shape."""
    return operation("affine_grid", floating(theta), as_sizes(shape), align_corners)
