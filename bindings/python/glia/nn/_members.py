"""Finds the parameters, buffers and modules among a module's attributes."""

from __future__ import annotations

import dataclasses
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any, TypeVar

from glia._complex import ComplexTensor
from glia._tensor import Cell

Kind = TypeVar("Kind")

_PLAIN = frozenset({bool, int, float, str, type(None)})


def join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix and name else prefix + name


def _entries(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, (dict, Mapping)):
        return value.items()
    if isinstance(value, list | tuple | deque | set | frozenset):
        return enumerate(value)
    if isinstance(value, ComplexTensor):
        return ("real", value.real), ("imag", value.imag)
    if isinstance(value, SimpleNamespace):
        return vars(value).items()
    if dataclasses.is_dataclass(type(value)):
        return [(f.name, getattr(value, f.name, None)) for f in dataclasses.fields(value)]
    return ()


def find(
    path: str, value: Any, module_class: type[Kind], outer: tuple[int, ...] = ()
) -> Iterator[tuple[str, Cell | Kind]]:
    """The cells and modules in a value, at any depth of its containers."""
    if isinstance(value, (Cell, module_class)):
        yield path, value
    elif id(value) not in outer:
        for key, item in _entries(value):
            if type(item) in _PLAIN:
                continue
            for member in find(join(path, str(key)), item, module_class, (*outer, id(value))):
                if type(value) in (set, frozenset):
                    raise TypeError(f"'{path}' is a set, whose members have no names; use a list")
                yield member


def first_names(cells: Iterable[tuple[str, Any]], kind: type[Kind]) -> list[tuple[str, Kind]]:
    """The cells of that kind, and a tied one only once."""
    firsts: dict[int, tuple[str, Kind]] = {}
    for path, cell in cells:
        identity = cell._cell_id
        if isinstance(cell, kind):
            firsts.setdefault(identity, (path, cell))
    return list(firsts.values())
