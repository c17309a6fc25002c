"""Reshaping, cutting and joining."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import glia
from glia import ComplexTensor, Tensor
from glia._torch.aten.moving import END, Count, Counts, filled, is_fixed, moves
from glia._torch.aten.registry import Result, Unsupported, converts, decompose

decompose("as_strided_copy", "narrow_copy", "permute_copy", "unbind_copy", "view_copy")


@moves("alias", "clone", "lift_fresh", "lift_fresh_copy")
def same(x: Tensor) -> Tensor:
    return x


@converts("_to_copy", "prims.convert_element_type", complex=True)
def to_copy(x: Tensor | ComplexTensor, *dtype: Any, result: Result) -> Tensor | ComplexTensor:
    if isinstance(x, Tensor):
        real = x.to(result.dtype)
        return ComplexTensor(real, glia.zeros_like(real)) if result.is_complex else real
    if result.is_complex:
        return ComplexTensor(x.real.to(result.dtype), x.imag.to(result.dtype))
    if result.dtype == glia.DType.bool:
        return glia.logical_or(x.real != 0, x.imag != 0)
    return x.real.to(result.dtype)


@moves("copy.default", data=(0, 1))
def copy(x: Tensor, source: Tensor, non_blocking: bool, *, result: Result) -> Tensor:
    return filled(x.shape, source, result.dtype)


@moves("view.default", "_unsafe_view")
def view(x: Tensor, shape: Counts) -> Tensor:
    return glia.reshape(x, shape)


@moves("squeeze")
def squeeze(x: Tensor, dims: int | Sequence[int] | None = None) -> Tensor:
    given = range(x.ndim) if dims is None else [dims] if isinstance(dims, int) else dims
    axes = {dim % max(x.ndim, 1) for dim in given}
    # The rank depends on these sizes, so to compare them with 1 rightly pins that answer.
    return glia.reshape(x, [n for axis, n in enumerate(x.shape) if axis not in axes or n != 1])


@moves("unsqueeze")
def unsqueeze(x: Tensor, dim: int) -> Tensor:
    return glia.unsqueeze(x, dim)


@moves("permute")
def permute(x: Tensor, dims: Sequence[int]) -> Tensor:
    return glia.permute(x, dims)


@moves("expand")
def expand(x: Tensor, shape: Counts) -> Tensor:
    sizes = enumerate(shape, -len(shape))
    return glia.broadcast_to(x, [x.shape[axis] if is_fixed(n, -1) else n for axis, n in sizes])


@moves("repeat")
def repeat(x: Tensor, repeats: Counts) -> Tensor:
    return glia.tile(x, repeats)


@moves("flip")
def flip(x: Tensor, dims: Sequence[int]) -> Tensor:
    for dim in dims if x.ndim else ():
        x = glia.flip(x, dim)
    return x


@moves("roll")
def roll(x: Tensor, shifts: Counts, dims: Sequence[int]) -> Tensor:
    if not dims:
        return glia.reshape(glia.roll(glia.flatten(x), shifts[0], 0), x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        x = glia.roll(x, shift, dim)
    return x


@moves("slice.Tensor")
def cut(x: Tensor, dim: int, start: Count, stop: Count, step: Count) -> Tensor:
    return glia.slice(x, dim, 0 if start is None else start, END if stop is None else stop, step)


@moves("select.int")
def select(x: Tensor, dim: int, index: Count) -> Tensor:
    return glia.select(x, dim, index)


@moves("split_with_sizes")
def split(x: Tensor, sizes: Counts, dim: int) -> list[Tensor]:
    return glia.split(x, sizes, dim)


@moves("cat")
def concat(parts: Sequence[Tensor], dim: int, *, result: Result) -> Any:
    # PyTorch skips empty vectors among tensors of any rank.
    rank = max(part.ndim for part in parts)
    kept = [part.to(result.dtype) for part in parts if part.ndim == rank]
    return glia.concat(kept, dim if rank > 1 else 0)


@moves("slice_scatter", data=(0, 1))
def slice_scatter(
    x: Tensor, source: Tensor, dim: int, start: Count, stop: Count, step: Count
) -> Any:
    source = source.to(x.dtype)
    if is_fixed(step, 1):
        skipped = 0 if start is None else glia.slice(x, dim, 0, start).shape[dim]
        return glia.update_slice(x, dim, skipped, source)
    return glia.index_copy(x, dim, cut(glia.arange(x.shape[dim]), 0, start, stop, step), source)


@moves("select_scatter", data=(0, 1))
def select_scatter(x: Tensor, source: Tensor, dim: int, index: Count) -> Any:
    return glia.update_slice(x, dim, index, source.to(x.dtype))


@moves("tril")
def tril(x: Tensor, offset: Count) -> Tensor:
    return glia.tril(x, offset)


@moves("triu")
def triu(x: Tensor, offset: Count) -> Tensor:
    return glia.triu(x, offset)


def _matrices_last(rank: int, rows: int, columns: int) -> list[int]:
    last = [rows % rank, columns % rank]
    return [axis for axis in range(rank) if axis not in last] + last


def _unpermuted(x: Tensor, order: Sequence[int]) -> Tensor:
    return glia.permute(x, [order.index(axis) for axis in range(x.ndim)])


@moves("diagonal.default")
def diagonal(x: Tensor, offset: int, rows: int, columns: int) -> Tensor:
    return glia.diagonal(glia.permute(x, _matrices_last(x.ndim, rows, columns)), offset)


@moves("diag_embed")
def diag_embed(x: Tensor, offset: int, rows: int, columns: int) -> Tensor:
    return _unpermuted(glia.diag_embed(x, offset), _matrices_last(x.ndim + 1, rows, columns))


@moves("diagonal_scatter", data=(0, 1))
def diagonal_scatter(x: Tensor, source: Tensor, offset: int, rows: int, columns: int) -> Tensor:
    order = _matrices_last(x.ndim, rows, columns)
    matrices = glia.permute(x, order)
    height, width = matrices.shape[-2:]
    places = glia.diagonal(glia.reshape(glia.arange(height * width), [height, width]), offset)
    flat = glia.index_copy(glia.flatten(matrices, -2, -1), -1, places, source.to(x.dtype))
    return _unpermuted(glia.reshape(flat, matrices.shape), order)


@moves("unfold")
def unfold(x: Tensor, dim: int, size: int, step: int) -> Tensor:
    if x.ndim == 0:
        return glia.broadcast_to(x, [size])
    starts = glia.arange((x.shape[dim] - size) // step + 1) * step
    windows = glia.index_select(x, dim, glia.unsqueeze(starts, 1) + glia.arange(size))
    return glia.move_axis(windows, dim % x.ndim + 1, -1)


@moves("as_strided")
def as_strided(x: Tensor, shape: Counts, steps: Counts, offset: Count, *, strides: Any) -> Tensor:
    own_steps, own_offset = strides
    count: Count = 1
    for size, step in zip(x.shape[::-1], own_steps[::-1], strict=True):
        if not is_fixed(size, 1) and step != count:
            raise Unsupported("its input is not contiguous in PyTorch's memory")
        count *= size
    first = 0 if offset is None else offset - own_offset
    last = first + sum((size - 1) * step for size, step in zip(shape, steps, strict=True))
    is_known = isinstance(last, int) and isinstance(count, int)
    if is_known and 0 not in shape and not 0 <= first <= last < count:
        raise Unsupported("it reaches memory outside its input")
    places = glia.full([], first, glia.DType.int64)
    for size, step in zip(shape, steps, strict=True):
        places = glia.unsqueeze(places, -1) + glia.arange(size) * step
    return glia.index_select(glia.flatten(x), 0, places)
