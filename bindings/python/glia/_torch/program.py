"""Lowers a trace to functional ATen operators."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch.export.graph_signature import InputKind, OutputKind

from glia._torch import calls, placeholders
from glia._torch.aten import registry
from glia._torch.errors import ConversionError, Problem
from glia._torch.guards import Guard
from glia._torch.rewrites import distribute_linears
from glia._torch.rules import nest_rules
from glia._torch.steps import Body, Ref, Step, TensorType
from glia._torch.tracing import PREFIX, Trace, problems_of

_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
#: These check what `Program.guards` holds, or what is fixed by now.
_CHECKS = ("aten._assert_scalar", "aten._assert_tensor_metadata", "aten.sym_constrain_range")


@dataclass
class Program:
    body: Body
    #: For each of the body's inputs: an input's position, a cell's path, or a constant.
    sources: list[int | str | torch.Tensor]
    #: For each of its outputs: the path of the buffer that it updates, or None for a result.
    targets: list[str | None]
    symbols: dict[sympy.Symbol, tuple[int, int]]
    #: The size of each of the inputs' axes, after all that the guards imply.
    shapes: list[tuple[int | sympy.Expr, ...]]
    guards: list[Guard]
    result: calls.Json
    result_paths: list[calls.Path]
    problems: list[Problem]
    #: The operators that PyTorch has decomposed.
    decomposed: set[str]
    result_types: list[TensorType]
    #: What takes its place for a batch of one.
    one_sample: Program | None = None

    def is_stale(self) -> bool:
        """Whether it would come out otherwise with the converters that there are now."""
        table = set(map(str, decompositions()))
        return not self.decomposed <= table or any(s.operator in table for s in self.body.steps)


def operator_named(name: str) -> Any:
    return functools.reduce(getattr, name.split("."), torch.ops)


@functools.cache
def _core_decompositions() -> dict[Any, Any]:
    return dict(torch.export.default_decompositions().materialize())


def decompositions() -> dict[Any, Any]:
    table = dict(_core_decompositions())
    table.pop(torch.ops.aten.detach.default, None)
    for op, rule in torch._decomp.decomposition_table.items():
        if registry.decomposed.intersection(registry.names_of(op)):
            table[op] = rule
    return {op: rule for op, rule in table.items() if registry.find_converter(op) is None}


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, torch.Tensor):
        return TensorType(value.dtype, tuple(map(_plain, value.shape)))
    if isinstance(value, _SYMBOLIC):
        return int(value.node.expr) if value.node.expr.is_Integer else value.node.expr
    return value


def _body(module: torch.fx.GraphModule) -> Body:
    body = Body([], [], [])

    def argument(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [argument(item) for item in value]
        if not isinstance(value, torch.fx.Node):
            return _plain(value)
        if value.op == "get_attr":
            return _body(getattr(module, value.target))
        known = value.meta.get("val")
        return _plain(known) if isinstance(known, (*_SYMBOLIC, int, float)) else Ref(value.name)

    for node in module.graph.nodes:
        result = node.meta.get("val")
        if node.op == "placeholder":
            body.inputs.append(node.name)
        elif node.op == "output":
            body.outputs = argument(node.args[0])
        elif node.op == "call_function":
            name = str(node.target)
            if not isinstance(node.target, torch._ops.OpOverload):
                name = node.target.__name__
            # Sizes are worked out from their expressions. Only reading a tensor's value is a step.
            is_size = isinstance(result, (*_SYMBOLIC, int, float)) and "_local_scalar" not in name
            if is_size or name.startswith(_CHECKS):
                continue
            name = placeholders.originals.get(name, name)
            kwargs = {key: argument(value) for key, value in node.kwargs.items()}
            where = node.meta.get("stack_trace") or ""
            step = Step(node.name, name, argument(node.args), kwargs, _plain(result), where)
            if "as_strided" in name:
                base = node.args[0].meta["val"]
                step.strides = _plain((base.stride(), base.storage_offset()))
            body.steps.append(step)
    return body


def lower(trace: Trace) -> Program:
    """Makes a trace functional, in the operators that have converters as far as that goes."""
    decomposed: set[str] = set()

    def noting(op: Any, rule: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = rule(*args, **kwargs)
        decomposed.update([] if result is NotImplemented else [str(op)])
        return result

    table = {op: functools.partial(noting, op, rule) for op, rule in decompositions().items()}
    try:
        exported = trace.program.run_decompositions(table)
    except Exception as error:
        raise ConversionError(trace.problems + problems_of(error)) from error
    problems = list(trace.problems)
    body = _body(exported.graph_module)
    values = {
        node.name: node.meta.get("val") for node in exported.graph.find_nodes(op="placeholder")
    }

    types = {Ref(name): _plain(value) for name, value in values.items()}
    body.steps = distribute_linears(body.steps, types, trace.example_of)

    sources: list[int | str | torch.Tensor] = []
    shapes: list[tuple[int | sympy.Expr, ...]] = []
    for spec in exported.graph_signature.input_specs:
        if spec.kind == InputKind.USER_INPUT:
            sources.append(len(shapes))
            shapes.append(types[Ref(spec.arg.name)].shape)
        elif spec.kind in (InputKind.PARAMETER, InputKind.BUFFER):
            sources.append(spec.target.removeprefix(PREFIX))
        elif spec.kind == InputKind.CONSTANT_TENSOR:
            sources.append(exported.constants[spec.target])
        else:
            problems.append(Problem(spec.arg.name, "the module has an effect outside its tensors"))
            raise ConversionError(problems)

    targets: list[str | None] = []
    lines = {Ref(step.name): step.where for step in body.steps}
    for spec, output in zip(exported.graph_signature.output_specs, body.outputs, strict=True):
        targets.append(spec.target and spec.target.removeprefix(PREFIX))
        if spec.kind not in (OutputKind.USER_OUTPUT, OutputKind.BUFFER_MUTATION):
            what = "an in-place change of an input or a parameter"
            problems.append(Problem(what, "change a copy instead", lines.get(output, "")))

    results = [place for place, target in enumerate(targets) if target is None]
    for place, path in zip(results[len(trace.result_paths) :], trace.assigned, strict=True):
        targets[place] = path

    types |= {Ref(step.name): step.result for step in body.steps}
    nest_rules(body)
    guards = trace.guards.all() if trace.guards else []
    return Program(
        body,
        sources,
        targets,
        trace.symbols,
        shapes,
        guards,
        trace.result,
        trace.result_paths,
        problems,
        decomposed,
        [types[body.outputs[place]] for place in results[: len(trace.result_paths)]],
    )
