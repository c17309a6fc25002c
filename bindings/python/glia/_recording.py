"""Writes down the operations that a function calls, as a graph that runs without Python."""

from __future__ import annotations

import dataclasses
import itertools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

from glia import _native
from glia._dispatch import recorder
from glia._dtypes import BY_NAME
from glia._sizes import Size
from glia._tensor import Tensor
from glia._trees import Statics

Graph = dict[str, Any]
Node = dict[str, Any]

#: These stay in a graph, whether or not anything uses their results.
_EFFECTS = {"glia.assign", "glia.require", "glia.call"}
#: These give the same for the same arguments, and need be there only once.
_ON_SIZES = {"size", "arithmetic", "floor_to_integer", "is_frozen", "require"}


@dataclasses.dataclass
class Port:
    """An input: its example's type, and names for the axes that may have other sizes."""

    name: str
    dtype: str
    shape: Sequence[int]
    dynamic: Mapping[int, str] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class _Known:
    """A tensor that has a name in the graph. Holding it keeps its `id` from being used again."""

    tensor: Tensor
    name: str
    #: A size for each fixed axis, and a name or "" for each that may vary.
    axes: Sequence[int | str]
    #: Whether its elements, if the trace has them, may follow from a size that varies.
    follows_sizes: bool = False


@dataclasses.dataclass
class _Scope:
    """The graph itself, or the body of one of its nodes."""

    nodes: list[Node] = dataclasses.field(default_factory=list)
    tensors: dict[int, _Known] = dataclasses.field(default_factory=dict)
    sizes: dict[str, Any] = dataclasses.field(default_factory=dict)


class Recorder:
    def __init__(self, members: Mapping[str, Any]) -> None:
        self._cells: dict[int, str] = {}
        self._modules: dict[int, str] = {}
        for path, member in members.items():
            if isinstance(member, Tensor):
                self._cells.setdefault(member._cell_id, path)
            else:
                self._modules.setdefault(member.id, path)
        self._scopes = [_Scope()]
        self._names = (f"%{number}" for number in itertools.count())
        #: A tensor and its axis, for each name of a dynamic axis.
        self._axes: dict[str, tuple[Tensor, int]] = {}
        #: Where the user's code is, if that is not on the stack.
        self.source: str | None = None

    def apply(self, operation: str, arguments: tuple[object, ...]) -> Any:
        if operation == "to_device":  # The module's device holds for all of its graph.
            operation, arguments = "value", arguments[:1]
        if _native.keeps_functions(operation):
            raise _native.Error(
                f"{self.place()} calls {operation}, whose Python code no file holds"
            )
        node: Node = {"op": f"glia.{operation}", "in": [], "out": []}
        described, actual = self._describe(arguments, node)
        node["attributes"] = {"arguments": described}
        key = repr(node) if operation in _ON_SIZES else None
        for scope in self._scopes:
            if key in scope.sizes:
                return scope.sizes[key]
        result = self._add(
            node, self._unwatched(_native.apply, operation, tuple(actual)), arguments
        )
        if key is not None:
            self._scopes[-1].sizes[key] = result
        return result

    def call_module(self, module: _native.Module, inputs: list[Tensor]) -> list[Tensor]:
        if module.id not in self._modules:
            raise _native.Error(f"{self.place()} calls a module that is no member of the model")
        node: Node = {"op": "glia.call", "in": [self._modules[module.id]], "out": []}
        node["attributes"] = {"arguments": [{"in": 0}, self._describe(inputs, node)[0]]}
        results: list[Tensor] = self._add(node, self._unwatched(module.call, inputs), inputs)
        return results

    def attach_rule(
        self, xs: list[Tensor], ys: list[Tensor], rule: Callable[[list[Tensor]], list[Tensor]]
    ) -> list[Tensor]:
        """`ys` with a gradient rule that is made of operations alone, and is recorded at once."""
        node: Node = {"op": "glia.custom_vjp", "in": [], "out": []}
        described, actual = self._describe((lambda _: ys, rule, xs), node)
        node["attributes"] = {"arguments": described}
        actual[1]([self._unwatched(_native.apply, "detach", (x,)) for x in (*xs, *ys, *ys)])
        attached = self._unwatched(_native.apply, "custom_vjp", tuple(actual))
        results: list[Tensor] = self._add(node, attached, (rule, xs))
        return results

    def shape_of(self, x: Tensor) -> tuple[Any, ...]:
        known = self._find(x)
        if known is None:
            return x._shape
        # Axes of one name share a size, so that comparing them pins nothing.
        return tuple(
            size if isinstance(size, int) else self.apply("size", self._axes.get(size, (x, axis)))
            for axis, size in enumerate(known.axes)
        )

    def declare(self, x: Tensor, axes: Sequence[int | str]) -> None:
        """States the size of each fixed axis, and a name or "" for each that may vary."""
        known = self._find(x)
        if known is not None:
            known.axes = axes

    def check_reading(self, x: Tensor) -> None:
        """The graph would keep what Python makes of the elements, whatever the sizes of a call."""
        if (known := self._find(x)) and known.follows_sizes:
            raise _native.Error(f"{self.place()} reads a tensor that differs from call to call")

    def place(self) -> str:
        """The line of the user's code that is running."""
        if self.source is not None:
            return self.source
        frame: FrameType | None = sys._getframe()
        while frame is not None and frame.f_globals.get("__name__", "").split(".")[0] == "glia":
            frame = frame.f_back
        return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}" if frame else "the code"

    def begin(self, ports: Sequence[Port], inputs: list[Tensor]) -> list[dict[str, Any]]:
        infos = []
        for port, x in zip(ports, inputs, strict=True):
            axes = [port.dynamic.get(axis, size) for axis, size in enumerate(port.shape)]
            self._scopes[-1].tensors[id(x)] = _Known(x, port.name, axes)
            infos.append({"name": port.name, "dtype": x._dtype, "shape": axes})
            for axis, name in port.dynamic.items():
                first = self._axes.setdefault(name, (x, axis)) if name else (x, axis)
                if first[0] is not x or first[1] != axis:
                    same = self.apply("size", first) == self.apply("size", (x, axis))
                    self.apply("require", (same, f"the inputs differ in the size of '{name}'"))
        return infos

    def finish(self, inputs: list[dict[str, Any]], outputs: Mapping[str, Tensor]) -> Graph:
        infos = []
        for name, x in outputs.items():
            axes = list(known.axes if (known := self._find(x)) else x._shape)
            self.apply("value", (x,))
            self._scopes[-1].nodes[-1]["out"] = [name]
            infos.append({"name": name, "dtype": x._dtype, "shape": axes})
        nodes = _needed(self._scopes.pop().nodes, set(outputs))
        return {"inputs": inputs, "outputs": infos, "nodes": nodes}

    @staticmethod
    def _unwatched(function: Callable[..., Any], *arguments: object) -> Any:
        token = recorder.set(None)
        try:
            return function(*arguments)
        finally:
            recorder.reset(token)

    def _find(self, x: Tensor) -> _Known | None:
        return next((s.tensors[id(x)] for s in self._scopes if id(x) in s.tensors), None)

    def _know(self, x: Tensor, *, varies: bool) -> str:
        axes = [""] * len(x._shape) if varies else x._shape
        known = _Known(x, next(self._names), axes, follows_sizes=varies)
        self._scopes[-1].tensors[id(x)] = known
        return known.name

    def _add(self, node: Node, result: Any, arguments: Sequence[object]) -> Any:
        """Names the results of a node. It gives them, with a `Size` in place of each number."""
        leaves = list(_leaves(arguments))
        known = [each for x in leaves if isinstance(x, Tensor) and (each := self._find(x))]
        varies = any(isinstance(x, Size) or callable(x) for x in leaves) or any(
            isinstance(size, str) for each in known for size in each.axes
        )
        follows_sizes = any(each.follows_sizes for each in known)

        def named(value: Any) -> Any:
            if isinstance(value, list):
                return [named(item) for item in value]
            if isinstance(value, Tensor):
                node["out"].append(self._know(value, varies=varies))
                self._scopes[-1].tensors[id(value)].follows_sizes |= follows_sizes
            elif value is not None:
                value = Size(next(self._names), value)
                node["out"].append(value.name)
            return value

        self._scopes[-1].nodes.append(node)
        return named(result)

    def _describe(self, value: Any, node: Node) -> tuple[Any, Any]:
        """An argument as the node holds it, and as the library takes it now."""
        if isinstance(value, np.generic | np.ndarray):
            value = value.tolist()
        if isinstance(value, list | tuple):
            pairs = [self._describe(item, node) for item in value]
            return [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        if isinstance(value, Tensor | Size):
            node["in"].append(value.name if isinstance(value, Size) else self._name_of(value))
            return {"in": len(node["in"]) - 1}, value.example if isinstance(value, Size) else value
        if callable(value):
            name = str(len(node.setdefault("bodies", {})))
            node["bodies"][name] = None
            return {"body": name}, self._as_body(value, node["bodies"], name)
        return {"dtype": str(value)} if isinstance(
            value, str
        ) and value in BY_NAME else value, value

    def _name_of(self, x: Tensor) -> str:
        if x._cell_id in self._cells:
            return self._cells[x._cell_id]
        if x._cell_id:
            raise _native.Error(
                f"{self.place()} uses a parameter or a buffer that is no member of the model"
            )
        if known := self._find(x):
            return known.name
        wide = self._unwatched(x.to, "float64") if x._dtype == "bfloat16" else x
        elements = np.asarray(wide).ravel()
        elements = elements.astype(np.int64) if elements.dtype == bool else elements
        value = {"dtype": x._dtype, "shape": list(x._shape), "elements": elements.tolist()}
        name = self._know(x, varies=False)
        self._scopes[-1].nodes.append({"op": "Constant", "in": [], "out": [name], "value": value})
        return name

    def _as_body(
        self, function: Callable[[list[Tensor]], list[Tensor]], bodies: Graph, key: str
    ) -> Callable[[list[Tensor]], list[Tensor]]:
        """The function, whose first call is recorded. A solver may call it again."""

        def body(inputs: list[Tensor]) -> list[Tensor]:
            token = recorder.set(self)
            self._scopes.append(scope := _Scope())
            try:
                infos = [{"name": self._know(x, varies=True), "dtype": x._dtype} for x in inputs]
                results = function(inputs)
                values = [self.apply("value", (x,)) for x in results]
                outputs = [{"name": self._name_of(x), "dtype": x._dtype} for x in values]
            finally:
                self._scopes.pop()
                recorder.reset(token)
            if bodies[key] is None:
                nodes = _needed(scope.nodes, {output["name"] for output in outputs})
                bodies[key] = {"inputs": infos, "outputs": outputs, "nodes": nodes}
            return results

        return body


def _leaves(values: Sequence[object]) -> Iterator[object]:
    for value in values:
        yield from _leaves(value) if isinstance(value, list | tuple) else (value,)


def _within(node: Node) -> Iterator[Node]:
    yield node
    for body in node.get("bodies", {}).values():
        for inner in body["nodes"]:
            yield from _within(inner)


def _needed(nodes: list[Node], wanted: set[str]) -> list[Node]:
    kept = []
    for node in reversed(nodes):
        if wanted.intersection(node["out"]) or any(n["op"] in _EFFECTS for n in _within(node)):
            kept.append(node)
            wanted.update(name for inner in _within(node) for name in inner["in"])
    return kept[::-1]


def record(
    function: Callable[[list[Tensor]], Mapping[str, Tensor]],
    inputs: Sequence[Port],
    members: Mapping[str, Any],
) -> Graph:
    """The graph of a function, which is traced and so changes nothing.

    `members` are the cells and the library's modules that it may use, by their paths.
    """
    graphs = []

    def traced(tensors: list[Tensor]) -> None:
        watching = Recorder(members)
        token = recorder.set(watching)
        try:
            infos = watching.begin(inputs, tensors)
            graphs.append(watching.finish(infos, function(tensors)))
        finally:
            recorder.reset(token)

    # These repeat one element, and so take no memory.
    examples = [
        _native.apply("broadcast_to", (_native.apply("full", ([], 0, port.dtype)), [*port.shape]))
        for port in inputs
    ]
    _native.Plans().report(traced, Statics(), examples, 0)
    return graphs[0]
