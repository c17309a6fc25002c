"""Operations that move, cut and join entries."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from glia._complex import ComplexTensor
from glia._dispatch import apply
from glia._promotion import as_sizes, as_tensor, linear_in_all, operation, partwise, tensors
from glia._tensor import Axes, Integer, Shape, Tensor, TensorLike

__all__ = [
    "broadcast_to", "chunk", "concat", "diag", "diag_embed", "diagonal", "flatten", "flip",
    "from_flat", "insert", "move_axis", "pad", "permute", "reshape", "roll", "select", "slice",
    "split", "squeeze", "stack", "tile", "to_flat", "transpose", "tril", "triu", "unbind",
    "unflatten", "unsqueeze", "update_slice",
]  # fmt: skip

_PadMode = Literal["constant", "circular", "reflect", "replicate"]


@partwise
def reshape(x: Tensor, shape: Shape) -> Tensor:
    """The same elements in another shape. One size may be -1, and is then inferred."""
    return operation("reshape", x, as_sizes(shape))


@partwise
def flatten(x: Tensor, first: int = 0, last: int = -1) -> Tensor:
    """Merges the axes from `first` to `last`, both included."""
    return operation("flatten", x, first, last)


@partwise
def unflatten(x: Tensor, axis: int, sizes: Shape) -> Tensor:
    """Splits one axis into `sizes`, of which one may be -1."""
    return operation("unflatten", x, axis, as_sizes(sizes))


@partwise
def squeeze(x: Tensor, axis: int | None = None) -> Tensor:
    """Removes an axis of size 1, or by default all such axes."""
    if axis is None:
        return operation("reshape", x, [size for size in x.shape if size != 1])
    return operation("squeeze", x, axis)


@partwise
def unsqueeze(x: Tensor, axis: int) -> Tensor:
    """Adds an axis of size 1."""
    return operation("unsqueeze", x, axis)


@partwise
def permute(x: Tensor, order: Axes) -> Tensor:
    """Axis `i` of the result is axis `order[i]` of `x`."""
    return operation("permute", x, as_sizes(order))


@partwise
def transpose(x: Tensor, a: int = -2, b: int = -1) -> Tensor:
    """Swaps two axes."""
    return operation("transpose", x, a, b)


@partwise
def move_axis(x: Tensor, source: int, destination: int) -> Tensor:
    """Moves one axis and keeps the order of the others."""
    return operation("move_axis", x, source, destination)


@partwise
def broadcast_to(x: Tensor, shape: Shape) -> Tensor:
    """Repeats `x` along new axes and axes of size 1, without a copy."""
    return operation("broadcast_to", x, as_sizes(shape))


@partwise
def slice(x: Tensor, axis: int, start: Integer, stop: Integer, step: Integer = 1) -> Tensor:
    """`start:stop:step` on one axis, with a positive step."""
    return operation("slice", x, axis, start, stop, step)


@partwise
def select(x: Tensor, axis: int, index: Integer) -> Tensor:
    """One entry along an axis, without that axis."""
    return operation("select", x, axis, index)


@partwise
def flip(x: Tensor, axis: int) -> Tensor:
    """Reverses an axis."""
    return operation("flip", x, axis)


@partwise
def roll(x: Tensor, shift: Integer, axis: int) -> Tensor:
    """Moves the entries on by `shift`. Those that leave one end enter at the other."""
    return operation("roll", x, shift, axis)


@partwise
def tile(x: Tensor, repeats: Shape) -> Tensor:
    """Repeats `x` so many times along each of its last axes."""
    return operation("tile", x, as_sizes(repeats))


@partwise
def tril(x: Tensor, offset: Integer = 0) -> Tensor:
    """Matrices with zeros above a diagonal. A positive offset is above the main one."""
    return operation("tril", x, offset)


@partwise
def triu(x: Tensor, offset: Integer = 0) -> Tensor:
    """Matrices with zeros below a diagonal. A positive offset is above the main one."""
    return operation("triu", x, offset)


@partwise
def diagonal(x: Tensor, offset: int = 0) -> Tensor:
    """A diagonal of the matrices in the last two axes."""
    return operation("diagonal", x, offset)


@partwise
def diag_embed(x: Tensor, offset: int = 0) -> Tensor:
    """Matrices that have the last axis of `x` on a diagonal."""
    return operation("diag_embed", x, offset)


@partwise
def diag(x: Tensor, offset: int = 0) -> Tensor:
    """`diag_embed` of a vector, or `diagonal` of a matrix."""
    return operation("diag", x, offset)


def pad(
    x: TensorLike | ComplexTensor,
    axis: int,
    before: Integer,
    after: Integer,
    mode: _PadMode = "constant",
    value: complex = 0,
) -> Any:
    """Extends one axis at both ends."""
    z = as_tensor(x)
    if isinstance(z, ComplexTensor):
        parts = ((z.real, value.real), (z.imag, value.imag))
        return ComplexTensor(*(pad(part, axis, before, after, mode, n) for part, n in parts))
    return operation("pad", z, axis, before, after, mode, value)


def _pieces(name: str, x: Any, *arguments: Any) -> list[Any]:
    x = as_tensor(x)
    if isinstance(x, ComplexTensor):
        return list(
            map(ComplexTensor, *(apply(name, part, *arguments) for part in (x.real, x.imag)))
        )
    return list(apply(name, x, *arguments))


def split(x: TensorLike | ComplexTensor, sizes: Shape, axis: int = 0) -> list[Any]:
    """Pieces of these sizes, which add up to the axis."""
    return _pieces("split", x, as_sizes(sizes), axis)


def chunk(x: TensorLike | ComplexTensor, count: int, axis: int = 0) -> list[Any]:
    """`count` pieces of equal size."""
    return _pieces("chunk", x, count, axis)


def unbind(x: TensorLike | ComplexTensor, axis: int = 0) -> list[Any]:
    """Every entry along an axis, without that axis."""
    value = as_tensor(x)
    if -value.ndim <= axis < value.ndim:
        # The number of results is fixed in a recording, and so must that of the entries be.
        int(value.shape[axis])
    return _pieces("unbind", value, axis)


def concat(parts: Sequence[TensorLike | ComplexTensor], axis: int = 0) -> Any:
    """Joins tensors along an axis that they have."""
    return linear_in_all(lambda *real: apply("concat", real, axis), *parts)


def stack(parts: Sequence[TensorLike | ComplexTensor], axis: int = 0) -> Any:
    """Joins tensors of one shape along a new axis."""
    return linear_in_all(lambda *real: apply("stack", real, axis), *parts)


def insert(x: TensorLike, axis: int, index: Integer, values: TensorLike) -> Any:
    """`x` grown by `values` before `index`. `values` is a slice, or one entry without the axis."""
    return linear_in_all(lambda a, b: apply("insert", a, axis, index, b), x, values)


def update_slice(x: TensorLike, axis: int, index: Integer, values: TensorLike) -> Any:
    """`x` with the entries from `index` on replaced by `values`, which is as for `insert`."""
    return linear_in_all(lambda a, b: apply("update_slice", a, axis, index, b), x, values)


def to_flat(parts: Sequence[TensorLike]) -> Tensor:
    """All elements of the tensors in one vector."""
    return operation("to_flat", tensors(*parts))


def from_flat(flat: TensorLike, shapes: Sequence[Shape]) -> list[Tensor]:
    """Cuts such a vector into tensors of these shapes."""
    return list(apply("from_flat", as_tensor(flat), [as_sizes(shape) for shape in shapes]))
