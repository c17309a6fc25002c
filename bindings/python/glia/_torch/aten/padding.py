"""Padding in all its modes. A negative amount crops."""

from __future__ import annotations

from typing import Any

import glia
from glia import Tensor
from glia._sizes import larger
from glia._torch.aten.moving import Count, Counts, moves


def _cropped(x: Tensor, axis: int, before: Count, after: Count) -> Tensor:
    if all(isinstance(amount, int) and amount >= 0 for amount in (before, after)):
        return x
    return glia.slice(x, axis, larger(-before, 0), x.shape[axis] - larger(-after, 0))


@moves("pad", data=(0, 3))
def pad(x: Tensor, amounts: Counts, mode: Any, value: Any = None) -> Tensor:
    if isinstance(value, float) and not x.dtype.is_floating:
        value = value != 0 if x.dtype == glia.DType.bool else int(value)
    for axis in range(-(len(amounts) // 2), 0):
        before, after = amounts[-2 * axis - 2], amounts[-2 * axis - 1]
        # Only a circle is closed around what remains after cropping.
        if mode == "circular":
            x = _cropped(x, axis, before, after)
        x = glia.pad(
            x, axis, larger(before, 0), larger(after, 0), mode, 0 if value is None else value
        )
        if mode != "circular":
            x = _cropped(x, axis, before, after)
    return x


@moves("constant_pad_nd", data=(0, 2))
def constant_pad(x: Tensor, amounts: Counts, value: Any) -> Tensor:
    return pad(x, amounts, "constant", value)


@moves("reflection_pad1d", "reflection_pad2d", "reflection_pad3d")
def reflection_pad(x: Tensor, amounts: Counts) -> Tensor:
    return pad(x, amounts, "reflect")


@moves("replication_pad1d", "replication_pad2d", "replication_pad3d")
def replication_pad(x: Tensor, amounts: Counts) -> Tensor:
    return pad(x, amounts, "replicate")
