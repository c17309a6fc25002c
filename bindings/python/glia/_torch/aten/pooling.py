"""Pooling. What Glia's own pooling lacks is read through a table of each window's points."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import glia
from glia import DType, Tensor
from glia._sizes import larger, smaller
from glia._torch.aten.moving import Count, Counts, along, is_fixed, require_floating
from glia._torch.aten.operands import with_gradient_of
from glia._torch.aten.registry import converts

Option = int | Sequence[int]


@dataclass
class Slide:
    """How a window moves along one axis."""

    size: Count
    taps: int
    stride: int
    padding: int
    dilation: int
    ceil_mode: bool

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    def places(self) -> Count:
        room = self.size + 2 * self.padding - self.reach
        if not self.ceil_mode:
            return room // self.stride + 1
        # The last window may hang over the padding, but not start in it.
        return smaller(room + self.stride - 1, self.size + self.padding - 1) // self.stride + 1

    def overhang(self) -> Count:
        """How far the last window reaches beyond the padding."""
        covered = (self.places() - 1) * self.stride + self.reach
        return larger(covered - self.size - 2 * self.padding, 0)

    def points(self) -> Tensor:
        """As [places, taps]. A tap in the padding repeats the nearest of its window's points."""
        starts = glia.unsqueeze(glia.arange(self.places()) * self.stride - self.padding, 1)
        first = glia.maximum(-(starts // self.dilation), 0)
        last = (self.size - 1 - starts) // self.dilation
        taps = glia.minimum(glia.maximum(glia.arange(self.taps), first), last)
        return starts + taps * self.dilation


def _slides(
    x: Tensor,
    axes: int,
    kernel: Option,
    stride: Option,
    padding: Option,
    dilation: Option,
    ceil: bool,
) -> list[Slide]:
    def per_axis(option: Option) -> Sequence[int]:
        values = [option] if isinstance(option, int) else list(option)
        return values * (axes // len(values))

    options = map(per_axis, (kernel, stride or kernel, padding, dilation))
    return list(map(Slide, x.shape[-axes:], *options, [ceil] * axes))


def _pooled(x: Tensor, slides: list[Slide], is_max: bool, include_pad: bool = True) -> Tensor:
    """Glia's pooling, of an input that may lack the batch axis."""
    if x.ndim == len(slides) + 1:
        return glia.squeeze(_pooled(glia.unsqueeze(x, 0), slides, is_max, include_pad), 0)
    kernel, stride = [each.taps for each in slides], [each.stride for each in slides]
    padding = [each.padding for each in slides]
    if is_max:
        return glia.max_pool(x, kernel, stride=stride, padding=padding)
    return glia.avg_pool(x, kernel, stride=stride, padding=padding, count_include_pad=include_pad)


def _with_overhang(x: Tensor, slides: list[Slide], value: float) -> Tensor:
    """Extends the input so that a window which would hang over its padding fits."""
    for axis, slide in enumerate(slides, -len(slides)):
        x = glia.pad(x, axis, 0, slide.overhang(), "constant", value)
    return x


def _greatest(x: Tensor, points: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The maxima, and their places in flattened space, given each axis' [places, taps]."""
    axes = len(points)
    table = glia.zeros([], DType.int64)
    for axis, each in enumerate(points):
        shape = [1] * (2 * axes)
        shape[axis], shape[axes + axis] = each.shape
        table = table * x.shape[axis - axes] + glia.reshape(each, shape)
    table = glia.flatten(table, axes)
    windows = glia.index_select(glia.flatten(x, -axes), -1, table)
    chosen = glia.argmax(windows, -1, True)
    values = glia.gather(windows, -1, chosen)
    places = glia.gather(glia.broadcast_to(table, windows.shape), -1, chosen)
    return glia.squeeze(values, -1), glia.squeeze(places, -1)


def max_pool_with_indices(
    axes: int,
    x: Tensor,
    kernel: Option,
    stride: Option,
    padding: Option,
    dilation: Option,
    ceil: bool,
) -> tuple[Tensor, Tensor]:
    slides = _slides(x, axes, kernel, stride, padding, dilation, ceil)
    return _greatest(x, [slide.points() for slide in slides])


def max_pool(
    axes: int,
    x: Tensor,
    kernel: Option,
    stride: Option,
    padding: Option,
    dilation: Option,
    ceil: bool,
) -> Tensor:
    slides = _slides(x, axes, kernel, stride, padding, dilation, ceil)
    if not x.dtype.is_floating or any(slide.dilation > 1 for slide in slides):
        return _greatest(x, [slide.points() for slide in slides])[0]
    return _pooled(_with_overhang(x, slides, -math.inf) if ceil else x, slides, is_max=True)


def avg_pool(
    axes: int,
    x: Tensor,
    kernel: Option,
    stride: Option,
    padding: Option,
    ceil: bool,
    include_pad: bool,
    divisor: int | None = None,
) -> Tensor:
    require_floating(x)
    slides = _slides(x, axes, kernel, stride, padding, 1, ceil)
    if not ceil and divisor is None:
        return _pooled(x, slides, is_max=False, include_pad=include_pad)
    means = _pooled(_with_overhang(x, slides, 0), slides, is_max=False)
    if divisor is not None:
        return means * (math.prod(slide.taps for slide in slides) / divisor)
    for axis, slide in enumerate(slides, -axes):
        starts = glia.arange(slide.places()) * slide.stride - slide.padding
        margin = slide.padding if include_pad else 0
        stops = glia.minimum(starts + slide.taps, slide.size + margin)
        counts = stops - glia.maximum(starts, -margin)
        means = means * along(slide.taps / counts.to(x.dtype), axis, x.ndim)
    return means


def _adaptive_windows(size: Count, count: Count) -> tuple[Tensor, Tensor]:
    """As [count, taps]: the points of the longest window from each start, and each one's last."""
    places = glia.unsqueeze(glia.arange(count), 1)
    divisor = larger(count, 1)
    points = places * size // divisor + glia.arange((size + 2 * divisor - 2) // divisor)
    return points, ((places + 1) * size - 1) // divisor


def adaptive_max_pool(axes: int, x: Tensor, counts: Counts) -> tuple[Tensor, Tensor]:
    sizes = zip(x.shape[-axes:], counts, strict=True)
    return _greatest(x, [glia.minimum(*_adaptive_windows(size, count)) for size, count in sizes])


def adaptive_avg_pool(axes: int, x: Tensor, counts: Counts) -> Tensor:
    if all(is_fixed(count, 1) for count in counts):
        return glia.mean(x, list(range(-axes, 0)), True)
    for axis, count in enumerate(counts, x.ndim - axes):
        size = x.shape[axis]
        if isinstance(size, int) and isinstance(count, int) and count and size % count == 0:
            x = glia.mean(glia.unflatten(x, axis, [count, size // count]), axis + 1)
            continue
        points, last = _adaptive_windows(size, count)
        is_inside = glia.reshape(points <= last, [*points.shape, *[1] * (x.ndim - 1 - axis)])
        windows = glia.where(is_inside, glia.index_select(x, axis, glia.minimum(points, last)), 0)
        x = glia.sum(windows, axis + 1) / glia.sum(is_inside, 1).to(x.dtype)
    return x


@converts("max_unpool2d", "max_unpool3d")
def max_unpool(x: Tensor, places: Tensor, sizes: Counts, *geometry: Option) -> Tensor:
    axes = len(sizes)
    blank = glia.zeros([*x.shape[:-axes], math.prod(sizes)], x.dtype)
    arguments = blank, -1, glia.flatten(places, -axes), glia.flatten(x, -axes)
    # Overlapping windows may share a place. PyTorch gives each of them its whole gradient.
    flat = with_gradient_of(glia.scatter_add(*arguments), glia.scatter(*arguments))
    return glia.unflatten(flat, -1, sizes)


for _axes in 1, 2, 3:
    converts(f"max_pool{_axes}d")(partial(max_pool, _axes))
    converts(f"max_pool{_axes}d_with_indices")(partial(max_pool_with_indices, _axes))
    converts(f"avg_pool{_axes}d")(partial(avg_pool, _axes))
    converts(f"adaptive_max_pool{_axes}d")(partial(adaptive_max_pool, _axes))
    converts(f"adaptive_avg_pool{_axes}d", f"_adaptive_avg_pool{_axes}d")(
        partial(adaptive_avg_pool, _axes)
    )
