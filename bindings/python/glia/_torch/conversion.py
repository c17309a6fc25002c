"""The quick half of a conversion: records an exported module in Glia's operations."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Any

import sympy

import glia
from glia import _native
from glia._complex import ComplexTensor
from glia._dispatch import apply, recorder
from glia._names import unused
from glia._recording import Graph, Port, record
from glia._sizes import require
from glia._torch.aten.registry import Unsupported
from glia._torch.errors import ConversionError, Problem, without_folders
from glia._torch.export import Exported
from glia._torch.module import Converted
from glia._torch.program import Program
from glia._torch.symbols import Symbols
from glia._torch.values import from_torch_tensor, part_dtype
from glia._torch.walker import Walker


def _stored(x: Any) -> glia.Tensor:
    return glia.to_interleaved(x) if isinstance(x, ComplexTensor) else x


class _Recording:
    """One mode of a module."""

    def __init__(
        self, exported: Exported, program: Program, members: dict[str, glia.Tensor]
    ) -> None:
        self._exported, self._program, self._members = exported, program, members
        self._problems = list(program.problems)
        self._taken = exported.cells.paths()
        self._axis_names: dict[Any, str] = {}
        self._ports = [self._port(place) for place in range(len(exported.inputs))]

    def graph(self, refusal: str | None = None) -> Graph:
        """With a `refusal`, the graph has these inputs and outputs, and accepts no call."""
        graph = record(self._run, self._ports, self._members)
        if refusal is not None:
            attributes = {"arguments": [False, refusal]}
            graph["nodes"].insert(
                0, {"op": "glia.require", "in": [], "out": [], "attributes": attributes}
            )
        elif single := self._program.one_sample:
            # Without it, the usual graph refuses one sample, and names the line.
            with contextlib.suppress(ConversionError, Unsupported):
                graph["one_sample"] = _Recording(self._exported, single, self._members).graph()
        return graph

    def _name(self, name: str) -> str:
        return unused(name.replace(".", "_"), self._taken)

    def _port(self, place: int) -> Port:
        key, example = self._exported.call.arrays[place], self._exported.inputs[place]
        name, dynamic = self._name(key), {}
        sizes = zip(self._program.shapes[place], example.shape, strict=True)
        shape = [traced if isinstance(traced, int) else given for traced, given in sizes]
        for symbol, (owner, axis) in self._program.symbols.items():
            if owner != place:
                continue
            shape[axis] = max(shape[axis], 2)
            size, label = self._program.shapes[place][axis], self._exported.axes[place][axis]
            if isinstance(size, int):
                guards = [each for each in self._program.guards if each.condition.has(symbol)]
                if self._exported.has_requested_axes and self._program is self._exported.program:
                    where = guards[-1].where if guards else ""
                    self._problems.append(
                        Problem(f"axis {axis} of '{key}'", "the code fixes its size", where)
                    )
                # A check of a dynamic axis can name the line that fixed it.
                if not any(guard.is_branch for guard in guards):
                    continue
                size = symbol
            default = f"{name}_{axis}" if "batch" in self._axis_names.values() else "batch"
            dynamic[axis] = label or self._axis_names.get(size, default)
            self._axis_names.setdefault(size, dynamic[axis])
        return Port(
            name, part_dtype(example.dtype), shape + [2] * example.dtype.is_complex, dynamic
        )

    def _source(self, source: Any, inputs: list[glia.Tensor]) -> Any:
        cells = self._exported.cells
        if isinstance(source, int):
            x, dtype = inputs[source], self._exported.inputs[source].dtype
        elif isinstance(source, str):
            path = cells.ties.get(source, source)
            x, dtype = self._members[path], cells.values[path].dtype
        else:
            token = recorder.set(None)
            try:
                x, dtype = from_torch_tensor(source), source.dtype
            finally:
                recorder.reset(token)
        return glia.from_interleaved(x) if dtype.is_complex else x

    def _require_guards(self, sizes: dict[Any, Any], symbols: Symbols) -> None:
        keys = self._exported.call.arrays
        names = {
            symbol: sympy.Symbol(f"{keys[place]}.shape[{axis}]", integer=True)
            for symbol, (place, axis) in self._program.symbols.items()
        }
        for symbol, size in sizes.items():
            require(size > 0, f"{names[symbol]} is 0, and PyTorch exports no code for empty inputs")
        for guard in self._program.guards:
            if not symbols.can_tell(guard.condition):
                continue
            condition = guard.condition.xreplace(names)
            if isinstance(condition, sympy.Rel):
                condition = f"{condition.lhs} {condition.rel_op} {condition.rhs}"
            complaint = f"the module was converted for {condition}, as in its example"
            complaint += f", at {guard.where}" if guard.where else ""
            try:
                require(symbols(guard.condition), without_folders(complaint))
            except Unsupported as error:
                self._problems.append(Problem("a check of sizes", str(error), guard.where))

    def _assign(self, path: str, value: glia.Tensor) -> None:
        ties = self._exported.cells.ties
        cell = self._members[ties.get(path, path)]
        sibling = path.removesuffix("num_batches_tracked") + "weight"
        weight = self._members.get(ties.get(sibling, sibling))
        # A frozen batch norm keeps its statistics, and so its count of them.
        if weight is not None and path.endswith("num_batches_tracked"):
            value = glia.where(glia.full([], apply("is_frozen", weight), glia.bool), cell, value)
        apply("assign", cell, value)

    def _run(self, inputs: list[glia.Tensor]) -> dict[str, glia.Tensor]:
        program, watching = self._program, recorder.get()
        assert watching is not None
        places = program.symbols.items()
        sizes = {symbol: inputs[place].shape[axis] for symbol, (place, axis) in places}
        examples = {symbol: inputs[place]._shape[axis] for symbol, (place, axis) in places}
        symbols = Symbols(sizes)
        self._require_guards(sizes, symbols)
        walker = Walker(watching, symbols, Symbols(examples), self._axis_names, self._problems)
        outputs = walker.run(program.body, [self._source(each, inputs) for each in program.sources])
        if self._problems:
            raise ConversionError(self._problems)

        # An output may be a buffer itself, so all are read before any buffer changes.
        stored = [_stored(x) for x in outputs]
        pairs = list(
            zip(
                program.targets,
                (apply("value", x) if x._cell_id else x for x in stored),
                strict=True,
            )
        )
        for path, value in pairs:
            if path is not None:
                self._assign(path, value)
        names = [
            self._name("_".join(path if path and path[0].isidentifier() else ("output", *path)))
            for path in program.result_paths
        ]
        return dict(zip(names, (value for path, value in pairs if path is None), strict=True))


def _require_dtypes(exported: Exported) -> None:
    named = dict(zip(exported.call.arrays, exported.inputs, strict=True)) | exported.cells.values
    constants = [each for each in exported.program.sources if not isinstance(each, int | str)]
    problems: dict[Any, Problem] = {}
    for name, x in [*named.items(), *(("a constant", each) for each in constants)]:
        try:
            part_dtype(x.dtype)
        except Unsupported as error:
            problems.setdefault(x.dtype, Problem(f"'{name}'", str(error)))
    if problems:
        raise ConversionError(problems.values())


def convert(exported: Exported) -> Converted:
    _require_dtypes(exported)
    cells, program = exported.cells, exported.program
    tensors = {path: from_torch_tensor(x) for path, x in cells.values.items()}
    members: dict[str, glia.Tensor] = {
        path: (glia.Parameter if path in cells.parameters else glia.Buffer)(x)
        for path, x in tensors.items()
    }

    present = _Recording(exported, program, members).graph()
    other: Graph | str = present
    other_program = exported.other if isinstance(exported.other, Program) else program
    try:
        if isinstance(exported.other, ConversionError):
            raise exported.other
        if exported.other is not None:
            other = _Recording(exported, exported.other, members).graph()
    except (ConversionError, Unsupported) as error:
        mode = "evaluation" if exported.training else "training"
        reasons = error.reasons() if isinstance(error, ConversionError) else error
        other = without_folders(f"its {mode} mode could not be converted:\n{reasons}")
        other_program = program
        if exported.training:
            other = _Recording(exported, program, members).graph(refusal=other)

    graphs: dict[bool, Any] = {exported.training: present, not exported.training: other}
    programs = {exported.training: program, not exported.training: other_program}
    infos: dict[str, list[Any]] = {"parameters": [], "buffers": []}
    for path in [*cells.values, *cells.ties]:
        first = cells.ties.get(path, path)
        info = {"name": path, "dtype": tensors[first]._dtype, "shape": list(tensors[first]._shape)}
        infos["parameters" if first in cells.parameters else "buffers"].append(info)
    python = {
        "name": exported.name,
        "call": dataclasses.asdict(exported.call),
        "complex": [x.dtype.is_complex for x in exported.inputs],
        "results": [programs[False].result, programs[True].result],
        "state": cells.state,
    }
    config = {"type": "recorded", "graph": graphs[False] | infos, "python": {"torch": python}}
    if graphs[True] != graphs[False]:
        config["training"] = graphs[True]

    model = Converted(_native.restore_module(config, tensors, [*cells.ties.items()]))
    for path, parameter in model.named_parameters():
        parameter.trainable = cells.parameters[cells.ties.get(path, path)]
    model.train(exported.training)
    return model
