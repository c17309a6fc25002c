"""What a traced function reads besides its arguments, so that no plan outlives a change to it."""

from __future__ import annotations

import dis
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from glia import _native

#: Where a value is kept: in a dict under a key, or in a closure's cell, a list or an array.
Place = tuple[Any, object]

_ABSENT = object()
tracing: ContextVar[list[Place] | None] = ContextVar("glia.captures", default=None)


def note_capture(holder: dict[str, Any], key: str) -> None:
    """Makes the function that is being traced trace again once `holder[key]` is another object."""
    if (places := tracing.get()) is not None:
        places.append((holder, key))


def note_function(function: object, arguments: tuple[Any, Any] = ((), {})) -> None:
    """The same for the variables and attributes that a function names, and for their items."""
    if (places := tracing.get()) is None:
        return
    search = _Search()
    places += search.within(function, frozenset())
    code = getattr(function, "__code__", None)
    for argument in (*arguments[0], *arguments[1].values()) if code else ():
        places += search.within_object(argument, _names_in(code)[1])


@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals and the attributes that some code reads."""
    steps = list(dis.get_instructions(code))
    variables = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    attributes = {step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")}
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            variables |= _names_in(inner)[0]
            attributes |= _names_in(inner)[1]
    return frozenset(variables), frozenset(attributes)


def _content(place: Place) -> Any:
    holder, key = place
    if isinstance(holder, dict):
        return dict.get(holder, key, _ABSENT)
    if isinstance(holder, CellType):
        return _ABSENT if holder == CellType() else holder.cell_contents
    return tuple(holder) if isinstance(holder, list) else holder.tobytes()


def _is_users(thing: object) -> bool:
    """Installed packages are taken not to change under a trace."""
    scope = getattr(thing, "__globals__", None) or getattr(thing, "__dict__", {})
    name, file = str(scope.get("__name__")), str(scope.get("__file__"))
    return name.split(".")[0] != "glia" and not file.startswith(_INSTALLED)


_INSTALLED = (dis.__file__.removesuffix("dis.py"), np.__file__.rsplit("numpy", 1)[0])


class _Search:
    def __init__(self) -> None:
        self._seen: set[tuple[int, object]] = set()

    def within(self, value: Any, attributes: frozenset[str]) -> Iterator[Place]:
        """The places that code which uses these names of attributes can reach from a value."""
        if not self._is_new(value, attributes):
            return
        if isinstance(value, functools.partial):
            for part in (value.func, value.args, value.keywords):
                yield from self.within(part, attributes)
        elif isinstance(value, MethodType | FunctionType):
            yield from self._within_function(value)
        elif isinstance(value, np.ndarray):
            yield value, None
        elif isinstance(value, list | tuple):
            yield from [(value, None)] if isinstance(value, list) else []
            for item in value:
                yield from self.within(item, attributes)
        elif isinstance(value, dict):
            yield from self._at([(value, key) for key in value], attributes)
        elif not isinstance(value, ModuleType) or _is_users(value):
            yield from self.within_object(value, attributes)

    def _at(self, places: list[Place], attributes: frozenset[str]) -> Iterator[Place]:
        for place in places:
            yield place
            yield from self.within(_content(place), attributes)

    def _within_function(self, function: Any) -> Iterator[Place]:
        if not hasattr(function, "__code__") or not _is_users(function):
            return
        variables, attributes = _names_in(function.__code__)
        places: list[Place] = [(cell, None) for cell in function.__closure__ or ()]
        places += [(function.__globals__, name) for name in variables]
        yield from self._at(places, attributes)
        yield from self.within(getattr(function, "__self__", None), attributes)

    def within_object(self, value: object, attributes: frozenset[str]) -> Iterator[Place]:
        own = getattr(value, "__dict__", None)
        if not isinstance(own, dict):
            return
        yield from self._at([(own, name) for name in attributes if name in own], attributes)
        for name in (*attributes, "__call__"):
            method = getattr(type(value), name, None)
            method = method.fget if isinstance(method, property) else method
            if isinstance(method, FunctionType) and self._is_new(value, name):
                yield from self._within_function(MethodType(method, value))

    def _is_new(self, value: object, view: object) -> bool:
        count = len(self._seen)
        self._seen.add((id(value), view))
        return len(self._seen) > count


class Captures:
    """Some places, with what they held after the latest trace."""

    def __init__(self) -> None:
        self._objects: list[tuple[Any, object, Any]] = []
        self._arrays: list[tuple[Any, object, Any]] = []

    def are_unchanged(self) -> bool:
        return _native.are_unchanged(self._objects) and (
            not self._arrays or all(array.tobytes() == old for array, _, old in self._arrays)
        )

    @contextmanager
    def noting(self) -> Iterator[None]:
        """What the traced code changes itself, such as a count of calls, is noted as it ends."""
        places = [(holder, key) for holder, key, _ in self._objects + self._arrays]
        token = tracing.set(places)
        try:
            yield
        finally:
            tracing.reset(token)
        distinct = {(id(holder), key): (holder, key) for holder, key in places}.values()
        held = [(*place, now) for place in distinct if (now := _content(place)) is not _ABSENT]
        self._objects = [entry for entry in held if not isinstance(entry[0], np.ndarray)]
        self._arrays = [entry for entry in held if isinstance(entry[0], np.ndarray)]
