"""Convolution, pooling and resampling."""

from functools import partial

from recorder import Recorder, normal, whole_floats
from torch.nn import functional as F


def convolutions(record: Recorder) -> None:
    add = record.function
    line, kernel1 = normal(2, 2, 8), normal(3, 2, 3, scale=0.5)
    image, kernel2 = normal(2, 2, 5, 6), normal(3, 2, 3, 2, scale=0.3)
    add("conv1d", F.conv1d, line, kernel1, normal(3))
    add("conv1d.options", partial(F.conv1d, stride=2, padding=3, dilation=2), line, kernel1)
    add("conv1d.wide", F.conv1d, normal(1, 17, 4), normal(18, 17, 1, scale=0.2), normal(18))
    add("conv1d.same_even", partial(F.conv1d, padding="same"), line, normal(1, 2, 4))
    add("conv1d.same_strided", lambda x, w: F.conv1d(F.pad(x, (0, 1)), w, stride=2), line, kernel1)
    add("conv2d", partial(F.conv2d, padding=1), image, kernel2, normal(3))
    options = partial(F.conv2d, stride=(2, 1), padding=(0, 2), dilation=(1, 3))
    add("conv2d.options", options, image, kernel2)
    add("conv2d.stride_remainder", partial(F.conv2d, stride=3), image, kernel2)
    add("conv2d.groups", partial(F.conv2d, groups=2), normal(2, 4, 3, 3), normal(6, 2, 2, 2))
    add("conv2d.depthwise", partial(F.conv2d, groups=2), image, normal(4, 1, 3, 3), normal(4))
    one_image = normal(1, 2, 4, 5)
    add("conv2d.same_dilated", partial(F.conv2d, padding="same", dilation=2), one_image, kernel2)
    for mode in ("circular", "reflect", "replicate"):
        add(
            f"conv2d.{mode}",
            lambda x, w, mode=mode: F.conv2d(F.pad(x, (2, 2, 1, 1), mode), w),
            one_image,
            kernel2,
        )
    add(
        "conv2d.same_circular",
        lambda x, w: F.conv2d(F.pad(x, (0, 1, 1, 1), "circular"), w),
        one_image,
        kernel2,
    )
    volume, kernel3 = normal(1, 2, 3, 4, 4), normal(2, 2, 2, 3, 2, scale=0.3)
    add("conv3d", F.conv3d, volume, kernel3, normal(2))
    options = partial(F.conv3d, stride=(1, 2, 2), padding=(0, 1, 1), dilation=(2, 1, 1), groups=2)
    add("conv3d.options", options, volume, normal(2, 1, 2, 3, 2))


def transposed_convolutions(record: Recorder) -> None:
    add, image = record.function, normal(2, 2, 2, 3)
    add("conv_transpose1d", F.conv_transpose1d, normal(2, 2, 5), normal(2, 3, 3), normal(3))
    add("conv_transpose2d", partial(F.conv_transpose2d, stride=2), image, normal(2, 3, 2, 2))
    options = partial(
        F.conv_transpose2d, stride=(3, 2), padding=(1, 2), output_padding=(2, 0), dilation=(1, 2)
    )
    add("conv_transpose2d.options", options, image, normal(2, 1, 2, 3))
    groups = partial(F.conv_transpose2d, groups=2)
    add("conv_transpose2d.groups", groups, normal(1, 4, 2, 3), normal(4, 3, 2, 2), normal(6))
    volume = partial(F.conv_transpose3d, stride=2, padding=1, output_padding=1)
    add("conv_transpose3d", volume, normal(1, 2, 2, 2, 2), normal(2, 1, 3, 3, 3))


def pooling(record: Recorder) -> None:
    add, image = record.function, normal(1, 2, 5, 6)
    for kind in ("max", "avg"):
        pool1, pool2, pool3 = (getattr(F, f"{kind}_pool{rank}d") for rank in (1, 2, 3))
        add(f"{kind}_pool1d", partial(pool1, kernel_size=3, stride=2), normal(2, 2, 8))
        add(f"{kind}_pool2d", partial(pool2, kernel_size=2), image)
        options = partial(pool2, kernel_size=(3, 2), stride=(2, 1), padding=1)
        add(f"{kind}_pool2d.options", options, image)
        add(f"{kind}_pool3d", partial(pool3, kernel_size=(1, 2, 3)), normal(1, 2, 2, 4, 3))
    add("max_pool2d.ties", partial(F.max_pool2d, kernel_size=3, stride=1), whole_floats(1, 2, 4, 5))
    inner = partial(F.avg_pool2d, kernel_size=3, stride=2, padding=1, count_include_pad=False)
    add("avg_pool2d.exclude_pad", inner, image)


def resampling(record: Recorder) -> None:
    add, resize = record.function, F.interpolate
    line, image, volume = normal(2, 2, 4), normal(1, 2, 3, 5), normal(1, 1, 2, 3, 2)
    add("interpolate1d", partial(resize, size=7), line)
    add("interpolate2d", partial(resize, size=(6, 3)), image)
    add("interpolate3d", partial(resize, size=4), volume)
    add("interpolate1d.linear", partial(resize, size=7, mode="linear"), line)
    add("interpolate2d.linear", partial(resize, size=(6, 3), mode="bilinear"), image)
    add("interpolate3d.linear", partial(resize, size=4, mode="trilinear"), volume)
    corners = partial(resize, size=(7, 1), mode="bilinear", align_corners=True)
    add("interpolate2d.align_corners", corners, image)


def record_all(record: Recorder) -> None:
    convolutions(record)
    transposed_convolutions(record)
    pooling(record)
    resampling(record)
