"""Nested containers of tensors, as flat lists and back."""

from __future__ import annotations

import dataclasses
import itertools
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from glia._complex import ComplexTensor
from glia._tensor import Tensor, tensor


@dataclasses.dataclass(frozen=True)
class _Maker:
    """Makes a container of a class from its children, which may have names."""

    kind: type
    keys: tuple[Any, ...] = ()

    def __call__(self, children: list[Any]) -> Any:
        if self.kind in (list, tuple):
            return self.kind(children)
        if self.kind is ComplexTensor or issubclass(self.kind, tuple):
            return self.kind(*children)
        entries = zip(self.keys, children, strict=True)
        if not dataclasses.is_dataclass(self.kind):
            return OrderedDict(entries) if self.kind is OrderedDict else dict(entries)
        if issubclass(self.kind, dict):
            return self.kind(**dict(entries))
        # Its constructor may check or change what it is given.
        made = object.__new__(self.kind)
        for key, child in entries:
            object.__setattr__(made, key, child)
        return made


_only = itemgetter(0)


def _split(tree: Any) -> tuple[Callable[[list[Any]], Any], list[Any]] | None:
    """The children of a container, and what makes it of those. None for a leaf."""
    kind = type(tree)
    if kind in (list, tuple) or (isinstance(tree, tuple) and hasattr(tree, "_fields")):
        return _Maker(kind), list(tree)
    if isinstance(tree, dict):
        return _Maker(kind, tuple(tree)), list(tree.values())
    if isinstance(tree, ComplexTensor):
        return _Maker(kind), [tree.real, tree.imag]
    if dataclasses.is_dataclass(kind) and not hasattr(tree, "named_parameters"):
        keys = tuple(field.name for field in dataclasses.fields(tree))
        return _Maker(kind, keys), [getattr(tree, key) for key in keys]
    if isinstance(tree, list | tuple):
        return _Maker(list if isinstance(tree, list) else tuple), list(tree)
    if isinstance(tree, np.generic):
        return (_only, [tree.item()]) if type(tree.item()) is not kind else None
    if not isinstance(tree, Tensor | type) and hasattr(tree, "__array__"):
        return _only, [tensor(tree)]
    return None


class Structure(NamedTuple):
    """A tree without its tensors. One with neither a maker nor a leaf stands for a tensor."""

    maker: Callable[[list[Any]], Any] | None = None
    children: tuple[Structure, ...] = ()
    leaf: tuple[Any, ...] = ()


def flatten(tree: Any, *, numbers: bool | str = False) -> tuple[list[Tensor], Structure]:
    """The tensors in a tree, and all else that it is. Arrays become tensors.

    With `numbers`, so do numbers. It may name the dtype for Python's floats.
    """
    tensors: list[Tensor] = []

    def visit(node: Any) -> Structure:
        if numbers and isinstance(node, int | float | complex | np.number | np.bool_):
            is_weak = type(node) is float and isinstance(numbers, str)
            return visit(tensor(node, str(numbers) if is_weak else None))
        if isinstance(node, Tensor):
            tensors.append(node)
            return Structure()
        parts = _split(node)
        if parts is None:
            return Structure(leaf=(node,))
        maker, children = parts
        return visit(children[0]) if maker is _only else Structure(maker, (*map(visit, children),))

    return tensors, visit(tree)


def unflatten(structure: Structure, tensors: Iterable[Any]) -> Any:
    """The tree of that structure, with these in the places of its tensors."""

    def build(node: Structure, rest: Iterator[Any]) -> Any:
        if node.maker is not None:
            return node.maker([build(child, rest) for child in node.children])
        return node.leaf[0] if node.leaf else next(rest)

    return build(structure, iter(tensors))


class Statics(dict[Hashable, int]):
    """Numbers the leaves and the makers that a compiled function has met, for its plans' keys."""

    def __init__(self) -> None:
        self.objects: dict[int, Any] = {}
        self._numbers = itertools.count()

    def split(self, tree: Any) -> tuple[int, list[Any] | None]:
        """The number of a leaf, or that of a container's maker and its children."""
        static, children = _split(tree) or (tree, None)
        if type(static) is str:
            key: Any = static
        else:
            key = (
                (Tensor, static._cell_id) if isinstance(static, Tensor) else (type(static), static)
            )
        try:
            number = self.setdefault(key, next(self._numbers))
        except TypeError:
            raise TypeError(
                f"a compiled function cannot take or give a {type(tree).__name__}; use tensors, "
                "arrays and hashable values, in lists, tuples, dicts or dataclasses"
            ) from None
        self.objects.setdefault(number, static)
        return number, children
