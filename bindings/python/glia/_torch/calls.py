"""How the nested arguments and results of a PyTorch module map to flat, named tensors."""

from __future__ import annotations

import dataclasses
import enum
import inspect
import json
from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from glia._complex import ComplexTensor
from glia._trees import _split

#: The keys and the indices that lead to a leaf.
Path = tuple[str, ...]
Json = dict[str, Any]


@dataclasses.dataclass(init=False, repr=False, eq=False)
class Fields(dict[str, Any]):
    """Stands for a dataclass or a `ModelOutput`: its entries are also attributes and positions."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the result has no '{name}'; it has {', '.join(self)}")
        return self[name]

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(key) if isinstance(key, str) else tuple(self.values())[key]


def is_array(value: object) -> bool:
    return isinstance(value, ComplexTensor) or (
        hasattr(value, "__array__") and not isinstance(value, np.generic | type)
    )


def _parts(tree: Any) -> tuple[Any, list[tuple[str, Any]]] | None:
    """What makes a container, and its children with their names. None for a leaf."""
    split = None if is_array(tree) or isinstance(tree, np.generic) else _split(tree)
    if split is None:
        return None
    maker, children = split
    names = getattr(maker, "keys", ()) or getattr(tree, "_fields", range(len(children)))
    return maker, list(zip(map(str, names), children, strict=True))


def leaves(tree: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    parts = _parts(tree)
    if parts is None:
        yield path, tree
        return
    for name, child in parts[1]:
        yield from leaves(child, (*path, name))


def with_arrays(tree: Any, arrays: Iterator[Any]) -> Any:
    """The tree with others in the places of its arrays."""
    parts = _parts(tree)
    if parts is None:
        return next(arrays) if is_array(tree) else tree
    return parts[0]([with_arrays(child, arrays) for _, child in parts[1]])


def static_text(value: Any) -> str | None:
    """A text that identifies a plain value. Other objects may change, or hide tensors."""
    value = value.item() if isinstance(value, np.generic) else value
    is_plain = isinstance(value, int | float | complex | str | slice | enum.Enum | None)
    is_torchs = type(value).__module__ == "torch" and type(value).__name__ in ("dtype", "device")
    return repr(value) if is_plain or is_torchs else None


@dataclasses.dataclass
class Call:
    """The form of the example's call, which later calls must have too. Keys are dotted paths."""

    positional: list[str]
    #: The name of `*args`.
    rest: str
    defaults: dict[str, str]
    arrays: list[str] = dataclasses.field(default_factory=list)
    statics: dict[str, str] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, forward: Callable[..., Any], args: Sequence[Any], kwargs: Json) -> Call:
        parameters = inspect.signature(forward).parameters.values()
        call = cls(
            [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD],
            next((each.name for each in parameters if each.kind == each.VAR_POSITIONAL), "args"),
            {each.name: text for each in parameters if (text := static_text(each.default))},
        )
        for key, leaf in call.flatten(args, kwargs).items():
            if is_array(leaf):
                call.arrays.append(key)
            elif text := static_text(leaf):
                call.statics[key] = text
            else:
                raise TypeError(
                    f"the argument '{key}' is a {type(leaf).__name__}; a converted module takes "
                    "tensors, numbers and texts, in lists, tuples, dicts or dataclasses"
                )
        return call

    def name_at(self, position: int) -> str:
        extra = position - len(self.positional)
        return self.positional[position] if extra < 0 else f"{self.rest}.{extra}"

    def flatten(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        named = {self.name_at(position): value for position, value in enumerate(args)}
        if twice := named.keys() & kwargs.keys():
            raise TypeError(f"the argument '{min(twice)}' is given twice")
        return {".".join(path): leaf for path, leaf in leaves({**named, **kwargs})}

    def arrays_of(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """The arrays of a later call in the example's order, if all else is as in the example."""
        given = self.flatten(args, kwargs)
        for key in self.arrays:
            if not is_array(given.get(key)):
                raise TypeError(
                    f"'{key}' must be a tensor, as it was when the module was converted"
                )
        for key in (given.keys() | self.statics.keys()) - set(self.arrays):
            before = self.statics.get(key, self.defaults.get(key, "absent"))
            now = self.defaults.get(key, "absent")
            if key in given:
                now = static_text(given[key]) or f"a {type(given[key]).__name__}"
            if now != before:
                raise TypeError(
                    f"'{key}' is {now}, but was {before} when the module was converted; "
                    "convert it with an example like this call"
                )
        return [given[key] for key in self.arrays]


def describe(tree: Any, array: Callable[[Path, Any], Json], path: Path = ()) -> Json:
    """A tree as JSON, in which `array` describes each array."""
    parts = _parts(tree)
    if parts is None and is_array(tree):
        return {"array": array(path, tree)}
    if parts is None:
        if not isinstance(tree, int | float | str | None):
            raise TypeError(f"'{'.'.join(path) or 'it'}' is a {type(tree).__name__}")
        return {"value": json.dumps(tree)}
    maker, children = parts
    items = [describe(child, array, (*path, name)) for name, child in children]
    if isinstance(tree, list | tuple) and not hasattr(tree, "_fields"):
        return {"kind": "list" if isinstance(tree, list) else "tuple", "items": items}
    if isinstance(tree, tuple):
        return {"kind": "named tuple", "keys": describe(tree._fields, array), "items": items}  # type: ignore[attr-defined]
    kind = "fields" if dataclasses.is_dataclass(tree) else "dict"
    return {"kind": kind, "keys": describe(maker.keys, array, path), "items": items}


def builder(
    description: Json, array: Callable[[Json], Callable[[Any], Any]]
) -> Callable[[Any], Any]:
    """A function that makes the described tree. `array` gives one for each array in it."""
    if "array" in description:
        return array(description["array"])
    if "value" in description:
        value = json.loads(description["value"])
        return lambda source: value
    children = [builder(item, array) for item in description["items"]]
    kind = description["kind"]
    if kind in ("list", "tuple"):
        sequence = list if kind == "list" else tuple
        return lambda source: sequence(child(source) for child in children)
    keys = builder(description["keys"], array)(None)
    if kind == "named tuple":
        named = namedtuple("Result", keys, rename=True)  # type: ignore[misc]
        return lambda source: named._make(child(source) for child in children)
    mapping = Fields if kind == "fields" else dict
    return lambda source: mapping(zip(keys, (child(source) for child in children), strict=True))
