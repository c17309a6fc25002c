"""What a traced function reads besides its arguments, so that no plan outlives a change to it."""

from __future__ import annotations

import dis
import functools
import io
import pickle
import random
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from glia import _native
from glia._bytecode import names_in
from glia._tensor import Tensor

tracing: ContextVar[Search | None] = ContextVar("glia.captures", default=None)

_ABSENT = object()
#: Keys for a whole holder: for its items, for an array's elements, and for a stream's position.
_ITEMS, _ELEMENTS, _POSITION = ..., object(), object()
_PLAIN = frozenset({bool, int, float, complex, str, bytes, type(None)})
_INSTALLED = (dis.__file__.removesuffix("dis.py"), np.__file__.rsplit("numpy", 1)[0])


class Capture(NamedTuple):
    """A place and what it held. A key that is not one of the above names an item or attribute."""

    holder: Any
    key: Any
    content: Any
    #: What the user's code calls it.
    name: str

    def now(self) -> Capture:
        return self._replace(content=_content(self.holder, self.key))


#: By the identity of the holder, and the key.
Places = dict[tuple[int, Any], Capture]


def note_function(function: object, arguments: Iterable[object] = ()) -> None:
    """Makes the present trace depend on all that a function, which is about to run, can reach."""
    if (search := tracing.get()) is not None:
        for value in (function, *arguments):
            search.start_at(value)


@contextmanager
def searching() -> Iterator[Search]:
    """Gathers what is noted within the block."""
    token = tracing.set(search := Search())
    try:
        yield search
    finally:
        tracing.reset(token)


@contextmanager
def refusing_draws() -> Iterator[None]:
    """For a trace that the library makes, which would keep one draw for all of its calls."""
    if tracing.get() is not None or not _native.is_tracing():
        yield
        return
    with searching() as search:
        yield
    for capture in search.found.values():
        if _is_generator(capture.holder) and capture.now().content != capture.content:
            raise _native.Error(_complaint(capture))


def _content(holder: Any, key: Any) -> Any:
    if key is _ITEMS:
        return tuple(holder)
    if key is _ELEMENTS:
        return holder._version if _is_torchs(holder, "Tensor") else np.asarray(holder).tobytes()
    if key is _POSITION:
        if _is_torchs(holder, "Generator"):
            return holder.get_state().numpy().tobytes()
        # An iterator does not tell, so it is taken to move.
        return object() if isinstance(holder, Iterator) else pickle.dumps(holder)
    if isinstance(holder, dict):
        return dict.get(holder, key, _ABSENT)
    try:
        return getattr(holder, key)
    except (AttributeError, ValueError):  # The latter is an empty cell's.
        return _ABSENT


def _is_users(scope: dict[str, Any]) -> bool:
    """Installed packages are taken not to change under a trace."""
    name, file = str(scope.get("__name__")), str(scope.get("__file__"))
    is_builtin = name in sys.builtin_module_names
    return not (is_builtin or name.split(".")[0] == "glia" or file.startswith(_INSTALLED))


def _is_torchs(value: object, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), kind, ()))


def _is_generator(value: object) -> bool:
    is_numpys = type(value).__module__.startswith("numpy.random") and hasattr(value, "normal")
    return is_numpys or type(value) is random.Random or _is_torchs(value, "Generator")


class Search:
    """Finds the places that code can reach by the names that it uses.

    An object may be passed from one function to another, so all their names count for it.
    """

    def __init__(self) -> None:
        self.found: Places = {}
        self._roots: list[object] = []
        self._seen: dict[int, object] = {}
        self._pending: deque[tuple[object, str]] = deque()
        self._objects: list[tuple[object, str]] = []
        self._attributes = {"__call__", "__getitem__", "__wrapped__"}
        self._tallied: set[str] = set()
        self._read: set[str] = set()

    def start_at(self, value: object) -> None:
        self._roots.append(value)
        self._visit(value, type(value).__name__)
        while self._pending:
            self._open(*self._pending.popleft())

    def influences(self) -> Places:
        """What was found, but for counters that the code never reads. Those count its traces."""
        counters = self._tallied - self._read
        return {
            place: capture
            for place, capture in self.found.items()
            if capture.key is _ELEMENTS or capture.name.partition("[")[0] not in counters
        }

    def repeated(self) -> Places:
        """The same places with what they hold now, and those that can be reached only now."""
        again = Search()
        for root in self._roots:
            again.start_at(root)
        return again.found | {place: capture.now() for place, capture in self.found.items()}

    def _visit(self, value: Any, name: str) -> None:
        if type(value) in _PLAIN or isinstance(value, Tensor) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        self._pending.append((value, name))

    def _open(self, value: Any, name: str) -> None:
        if isinstance(value, functools.partial):
            self._visit_all((value.func, value.args, value.keywords), name)
        elif isinstance(value, MethodType | BuiltinMethodType):
            self._visit_all((value.__self__, getattr(value, "__func__", None)), name)
        elif isinstance(value, np.ndarray) or _is_torchs(value, "Tensor"):
            self._note(value, _ELEMENTS, name)
        elif hasattr(type(value), "to_numpy") and hasattr(type(value), "iloc"):
            if np.asarray(value).dtype != object:
                self._note(value, _ELEMENTS, name)
        elif _is_generator(value):
            self._note(value, _POSITION, name)
        else:
            if isinstance(value, FunctionType) and _is_users(value.__globals__):
                self._visit_function(value)
            elif isinstance(value, list | deque | set | dict):
                self._note(value, _ITEMS, name)
            if isinstance(value, dict):
                for key in list(value):
                    self._follow(value, key, f"{name}[{key!r}]")
            elif isinstance(value, list | deque | tuple):
                self._visit_all(tuple(value), name)
            if type(value) not in (list, tuple, dict):
                self._objects.append((value, name))
                self._visit_attributes(value, name, frozenset(self._attributes))

    def _visit_all(self, values: Iterable[object], name: str) -> None:
        for value in values:
            self._visit(value, name)

    def _note(self, holder: Any, key: Any, name: str) -> Any:
        capture = Capture(holder, key, _content(holder, key), name)
        return self.found.setdefault((id(holder), key), capture).content

    def _follow(self, holder: Any, key: Any, name: str) -> None:
        self._visit(self._note(holder, key, name), name)

    def _visit_function(self, function: FunctionType) -> None:
        code = function.__code__
        variables, attributes, tallied, read = names_in(code)
        self._tallied |= tallied
        self._read |= read
        if new := attributes - self._attributes:
            self._attributes |= new
            for value, name in list(self._objects):
                self._visit_attributes(value, name, new)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._follow(cell, "cell_contents", name)
        for name in variables:
            self._follow(function.__globals__, name, name)
        self._visit_all((function.__defaults__, function.__kwdefaults__), "a default argument")

    def _visit_attributes(self, value: Any, name: str, attributes: frozenset[str]) -> None:
        own = vars(value) if isinstance(getattr(value, "__dict__", None), dict) else {}
        if isinstance(value, ModuleType) and not _is_users(own):
            return self._visit_generators(value, attributes)
        is_stream = isinstance(value, Iterator) and not isinstance(value, io.IOBase)
        if is_stream and "__next__" in attributes and "host_call" not in self._attributes:
            self._note(value, _POSITION, name)
        kinds = (value if isinstance(value, type) else type(value)).__mro__
        users = [
            k for k in kinds if _is_users(getattr(sys.modules.get(k.__module__), "__dict__", {}))
        ]
        if not users:  # Such as one of SciPy's samplers.
            self._visit_all(filter(_is_generator, list(own.values())), name)
        for key in attributes:
            owners = [kind for kind in users if key in vars(kind)]
            if key in own or (owners and hasattr(value, "__dict__")):
                self._follow(own, key, key)
            for kind in owners:
                member = vars(kind)[key]
                if getattr(kind, key, None) is member:
                    self._note(kind, key, key)
                if key in getattr(kind, "__slots__", ()):
                    self._follow(value, key, key)
                self._visit(member.fget if isinstance(member, property) else member, key)
                if isinstance(member, staticmethod | classmethod):
                    self._visit(member.__func__, key)
        return None

    def _visit_generators(self, package: ModuleType, attributes: frozenset[str]) -> None:
        """The hidden generators behind functions such as `np.random.rand`."""
        if package is np and "random" in attributes:
            self._visit(np.random, "np.random")
        for key in attributes & vars(package).keys():
            owner = getattr(vars(package)[key], "__self__", None)
            if package.__name__ == "torch" and key.startswith(("rand", "normal")):
                owner = package.default_generator
            if _is_generator(owner):
                self._visit(owner, package.__name__)


def _elements(value: Any) -> bytes | None:
    """Those of a number, an array or a tensor. None for all else, such as a traced tensor."""
    try:
        is_numeric = isinstance(value, int | float | complex | np.generic | np.ndarray | Tensor)
        return np.asarray(value).tobytes() if is_numeric else None
    except _native.Error:
        return None


def _holds_tensor(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value
    is_container = isinstance(value, list | tuple | dict)
    return any(map(_holds_tensor, items)) if is_container else isinstance(value, Tensor)


def _compare(old: Capture, new: Any) -> bool | None:
    """Whether a place is as it was. None if it holds another object, which may mean the same."""
    if old.key in (_ELEMENTS, _POSITION):
        return bool(old.content == new)
    if old.key is _ITEMS:
        if len(new) < len(old.content) or _holds_tensor(new[len(old.content) :]):
            return False
        pairs = list(zip(old.content, new, strict=False))  # What else it gains is like a log.
    else:
        pairs = [(old.content, new)]
    changed = [(_elements(a), _elements(b)) for a, b in pairs if a is not b]
    if any(None not in pair and pair[0] != pair[1] for pair in changed):
        return False
    return None if changed else True


class Captures:
    """Some places, with what they held after the latest trace."""

    def __init__(self) -> None:
        self._places: Places = {}
        self._objects: list[Capture] = []
        self._arrays: list[Capture] = []

    def are_unchanged(self) -> bool:
        return _native.are_unchanged(self._objects, _ABSENT) and (
            not self._arrays or all(_content(c.holder, c.key) == c.content for c in self._arrays)
        )

    def add(self, found: Places) -> None:
        places = {place: capture.now() for place, capture in self._places.items()} | found
        self._places = {place: c for place, c in places.items() if c.key is not _POSITION}
        self._objects = [c for c in self._places.values() if c.key is not _ELEMENTS]
        self._arrays = [c for c in self._places.values() if c.key is _ELEMENTS]


class Effects:
    """What a function's traces have changed in Python, which no replay would do again."""

    def __init__(self) -> None:
        self._replaced: set[str] = set()
        self._latest: tuple[object, Places] = None, {}

    def forbid_replay(self, before: Places, after: Places, arguments: object) -> bool:
        """Whether a trace's plan serves only its own call, as when that has filled a cache.

        It raises if a second trace for such arguments shows that this would never end.
        """
        verdicts = {place: _compare(old, after[place].content) for place, old in before.items()}
        changed = {place: after[place] for place, is_same in verdicts.items() if is_same is False}
        replaced = {after[place].name for place, is_same in verdicts.items() if is_same is None}
        (latest_arguments, latest), self._latest = self._latest, (arguments, changed)
        for place in changed.keys() & latest.keys() if arguments == latest_arguments else ():
            if _compare(latest[place], changed[place].content) is False:
                raise _native.Error(_complaint(changed[place]))
        is_news = not replaced <= self._replaced
        self._replaced |= replaced
        return bool(changed) or is_news


def _complaint(capture: Capture) -> str:
    if capture.key is _POSITION:
        deed, way_out = "draws from", "Pass what it draws as an argument, or use `glia.rand`"
    else:
        deed, way_out = "changes", "Do that outside of it, or `assign` to a `glia.Buffer`"
    return (
        f"a compiled function {deed} `{capture.name}` in each call, but its Python code runs only "
        f"while it is traced. {way_out}"
    )
