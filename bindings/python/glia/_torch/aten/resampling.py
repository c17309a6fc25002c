"""Upsampling, and sampling on grids."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import glia
from glia import DType, Tensor
from glia._torch.aten.moving import Count, Counts, require_floating
from glia._torch.aten.registry import Unsupported, converts

Factors = Sequence[float | None]


def _nearest(x: Tensor, axis: int, count: Count, step: Any, shift: float) -> Tensor:
    # In float32, whose rounding decides where a point lies on a border.
    places = (glia.arange(count, dtype=DType.float32) + shift) * glia.full([], step, DType.float32)
    return glia.index_select(x, axis, glia.minimum(places.to(DType.int64), x.shape[axis] - 1))


def _cubic(distance: Tensor, slope: float) -> Tensor:
    near = ((slope + 2) * distance - (slope + 3)) * distance * distance + 1
    far = slope * (((distance - 5) * distance + 8) * distance - 4)
    return glia.where(distance <= 1, near, glia.where(distance < 2, far, 0))


def _filtered(
    x: Tensor, axis: int, count: Count, step: Any, is_cubic: bool, spread: float | None
) -> Tensor:
    """An antialiasing filter has a `spread`, and gives no weight to points beyond the ends."""
    size, radius = x.shape[axis], math.ceil((1 + is_cubic) * (spread or 1))
    places = glia.unsqueeze((glia.arange(count, dtype=DType.float64) + 0.5) * step - 0.5, 1)
    points = glia.floor(places) + glia.arange(1 - radius, 1 + radius, dtype=DType.float64)
    distance = glia.abs(points - places) / (spread or 1)
    weights = _cubic(distance, -0.5 if spread else -0.75) if is_cubic else glia.relu(1 - distance)
    if spread:
        weights = glia.where(glia.logical_and(points >= 0, points < size), weights, 0)
    # A NaN must not spread from a point that has no weight.
    points = glia.clamp(glia.where(weights == 0, glia.round(places), points), 0, size - 1)
    weights = (weights / glia.sum(weights, 1, True)).to(x.dtype)
    weights = glia.reshape(weights, [count, 2 * radius, *[1] * (x.ndim - 1 - axis)])
    return glia.sum(glia.index_select(x, axis, points.to(DType.int64)) * weights, axis + 1)


def _scaled(x: Tensor, counts: Counts, factors: Factors, mode: str, antialias: bool) -> Tensor:
    """Resamples in steps that come from the scale factors, and not from the rounded sizes."""
    for axis, (size, count, factor) in enumerate(zip(x.shape[2:], counts, factors, strict=True), 2):
        # Where PyTorch's kernels for the CPU ignore the factor.
        if mode == "nearest" and len(counts) == 2:
            ignores = ((count == size) | (count == 2 * size)) & (sum(counts) <= 128)
        else:
            ignores = count == size if mode == "linear" or antialias else False
        step = size / count if factor is None else ignores * size / count + (1 - ignores) / factor
        if mode.startswith("nearest"):
            x = _nearest(x, axis, count, step, 0.5 if mode == "nearest-exact" else 0)
        else:
            spread = max(1 / factor if factor else float(step), 1) if antialias else None
            x = _filtered(x, axis, count, step, mode == "cubic", spread)
    return x


def _is_exact(size: Count, count: Count, factor: float | None) -> bool:
    """Whether a scale factor says no more than the sizes do."""
    if factor is None:
        return True
    is_known = isinstance(size, int) and isinstance(count, int)
    return count == size * factor if is_known else float(factor).is_integer()


def upsample(mode: Any, antialias: bool, x: Tensor, counts: Counts | None, *options: Any) -> Tensor:
    """Takes `align_corners` unless it picks the nearest, and then scale factors, listed or not."""
    align_corners, factors = (False, options) if "nearest" in mode else (options[0], options[1:])
    if align_corners and antialias:
        raise Unsupported("antialias does not combine with align_corners")
    if "nearest" not in mode:
        require_floating(x)
    sizes = x.shape[2:]
    if counts is None:
        factors = factors[0]
        counts = [math.floor(size * factor) for size, factor in zip(sizes, factors, strict=True)]
    elif len(factors) < len(counts):
        factors = (None,) * len(counts)
    if align_corners or (mode != "nearest-exact" and all(map(_is_exact, sizes, counts, factors))):
        return glia.interpolate(
            x, counts, mode=mode, align_corners=align_corners, antialias=antialias
        )
    return _scaled(x, counts, factors, mode, antialias)


for _names, _mode, _antialias in (
    ([f"upsample_nearest{axes}d" for axes in (1, 2, 3)], "nearest", False),
    ([f"_upsample_nearest_exact{axes}d" for axes in (1, 2, 3)], "nearest-exact", False),
    (["upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"], "linear", False),
    (["upsample_bicubic2d"], "cubic", False),
    (["_upsample_bilinear2d_aa"], "linear", True),
    (["_upsample_bicubic2d_aa"], "cubic", True),
):
    converts(*_names)(partial(upsample, _mode, _antialias))


@converts("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def grid_sample(x: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool) -> Tensor:
    return glia.grid_sample(
        x,
        grid,
        mode=("linear", "nearest", "cubic")[mode],
        padding_mode=("zeros", "border", "reflection")[padding],
        align_corners=align_corners,
    )


@converts("affine_grid_generator")
def affine_grid(theta: Tensor, shape: Counts, align_corners: bool) -> Tensor:
    return glia.affine_grid(theta, shape, align_corners)
