"""The library's layers and models for fields, of the shape [batch, channels, space...]."""

from __future__ import annotations

from typing import Literal

from glia.nn._builtin import Builtin
from glia.nn._layers import PaddingMode, Sizes, _Weighted


class _Conv(_Weighted):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | Literal["valid", "same"] = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: PaddingMode = "zeros",
    ) -> None:
        self._make(locals())


class _ConvTranspose(_Weighted):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
    ) -> None:
        self._make(locals())


class _MaxPool(Builtin):
    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        self._make(locals())


class _AvgPool(Builtin):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        *,
        count_include_pad: bool = True,
    ) -> None:
        self._make(locals())


class Conv1d(_Conv, type="conv1d"):
    """A convolution along one axis."""


class Conv2d(_Conv, type="conv2d"):
    """A convolution along two axes."""


class Conv3d(_Conv, type="conv3d"):
    """A convolution along three axes."""


class ConvTranspose1d(_ConvTranspose, type="conv_transpose1d"):
    """A transposed convolution along one axis."""


class ConvTranspose2d(_ConvTranspose, type="conv_transpose2d"):
    """A transposed convolution along two axes."""


class ConvTranspose3d(_ConvTranspose, type="conv_transpose3d"):
    """A transposed convolution along three axes."""


class MaxPool1d(_MaxPool, type="max_pool1d"):
    """The greatest value in each window, along one axis."""


class MaxPool2d(_MaxPool, type="max_pool2d"):
    """The greatest value in each window, along two axes."""


class MaxPool3d(_MaxPool, type="max_pool3d"):
    """The greatest value in each window, along three axes."""


class AvgPool1d(_AvgPool, type="avg_pool1d"):
    """The mean of each window, along one axis."""


class AvgPool2d(_AvgPool, type="avg_pool2d"):
    """The mean of each window, along two axes."""


class AvgPool3d(_AvgPool, type="avg_pool3d"):
    """The mean of each window, along three axes."""


class Upsample(Builtin, type="upsample"):
    """Makes the grid finer by a whole factor."""

    def __init__(
        self,
        *,
        scale_factor: Sizes,
        mode: Literal["nearest", "linear", "bilinear", "trilinear", "cubic", "bicubic"] = "nearest",
        align_corners: bool = False,
        antialias: bool = False,
    ) -> None:
        self._make(locals())


class SpectralConv(Builtin, type="spectral_conv"):
    """Maps the channels of each low frequency by a complex matrix, and drops the others."""

    def __init__(
        self, in_channels: int, out_channels: int, modes: Sizes, bias: bool = True
    ) -> None:
        self._make(locals())


class FNO(Builtin, type="fno"):
    """A Fourier neural operator. `modes` has one number for each axis of space."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        modes: Sizes,
        width: int = 32,
        depth: int = 4,
        coordinates: bool = True,
        padding: float = 0,
    ) -> None:
        self._make(locals())


class UNet(Builtin, type="unet"):
    """A U-Net with `depth` coarser grids, for fields of any size."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        dimensions: int = 2,
        width: int = 32,
        depth: int = 3,
        norm_groups: int = 0,
        padding_mode: PaddingMode = "zeros",
    ) -> None:
        self._make(locals())
