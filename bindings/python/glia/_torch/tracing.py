"""Runs `torch.export` on a module in one of its modes."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import sympy
import torch
from torch._subclasses.fake_tensor import DataDependentOutputException
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from glia._torch import calls
from glia._torch.axes import Axes, stand_in
from glia._torch.errors import ConversionError, Problem, line_of, refusal
from glia._torch.guards import Guards, dynamic_len
from glia._torch.observer import BRANCH_ON_DATA, Observer
from glia._torch.rules import tracing_functions
from glia._torch.state import Attributes, without_other_generators

#: What the names of the module's parameters begin with in an exported program.
PREFIX = "module."
_FIRST_CALL = "the first call sets it for all later ones; call the module before converting it"


@dataclass
class Trace:
    """An exported program, and what was noticed while it was made."""

    program: Any = None
    guards: Guards | None = None
    #: The input and the axis whose size each symbol is.
    symbols: dict[sympy.Symbol, tuple[int, int]] = field(default_factory=dict)
    #: The number that each symbol stood for.
    examples: dict[sympy.Symbol, sympy.Integer] = field(default_factory=dict)
    #: The structure of the result, and the path of each tensor in it.
    result: calls.Json = field(default_factory=dict)
    result_paths: list[calls.Path] = field(default_factory=list)
    #: The program gives the result's tensors, and then new values for these.
    assigned: list[str] = field(default_factory=list)
    sets_attributes: bool = False
    strided_lines: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def example_of(self, size: int | sympy.Expr) -> int:
        """0 for a size that comes from the data."""
        value = sympy.sympify(size).xreplace(self.examples)
        return int(value) if value.is_number else 0


def _cells(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    return dict([*module.named_parameters(), *module.named_buffers()])


def _is_like(a: torch.Tensor, b: torch.Tensor) -> bool:
    is_fixed = all(isinstance(size, int) for size in (*a.shape, *b.shape))
    return is_fixed and (a.shape, a.dtype) == (b.shape, b.dtype)


class _Flat(torch.nn.Module):  # type: ignore[misc]
    """The module as a function from tensors to tensors, which fills in a `Trace`."""

    def __init__(self, module: torch.nn.Module, example: Any, trace: Trace) -> None:
        super().__init__()
        self.module, self.trace = module, trace
        self.cell_ids = {path: id(x) for path, x in _cells(module).items()}
        # An attribute would be searched for tensors.
        self.arguments = functools.partial(calls.with_arrays, example)

    def forward(self, *inputs: torch.Tensor) -> Any:
        for place, x in enumerate(inputs):
            for axis, size in enumerate(x.shape):
                if isinstance(size, torch.SymInt):
                    self.trace.symbols[size.node.expr] = place, axis
                    self.trace.examples[size.node.expr] = sympy.Integer(size.node.hint)
                    self.trace.guards = self.trace.guards or Guards(size.node.shape_env)
        # These are stand-ins, for parameters that may be unfrozen after the conversion.
        for parameter in self.module.parameters():
            parameter.requires_grad = parameter.is_floating_point() or parameter.is_complex()
        attributes = Attributes(self.module)
        try:
            with torch.fx.traceback.preserve_node_meta(), without_other_generators():
                return self.observe(inputs, attributes)
        except GuardOnDataDependentSymNode as error:
            # PyTorch would print its graph for this error.
            raise refusal(*BRANCH_ON_DATA, line_of(error)) from None
        finally:
            attributes.restore()

    def call(self, inputs: Sequence[torch.Tensor]) -> tuple[Any, Observer, dict[str, torch.Tensor]]:
        """The result, its observer, and the buffers that were replaced by others of their type."""
        args, kwargs = self.arguments(iter(inputs))
        cells = _cells(self.module)
        stand_ins = {real: cells[path] for path, real in self.cell_ids.items() if path in cells}
        observer = Observer(self.trace.problems, stand_ins)
        with dynamic_len(self.module), tracing_functions(observer), observer:
            result = self.module(*args, **kwargs)
        assigned = {}
        for path, new in _cells(self.module).items():
            old = cells.get(path)
            if new is not old and isinstance(new, torch.nn.Parameter):
                self.trace.problems.append(Problem(f"the parameter '{path}'", _FIRST_CALL))
            elif new is not old and old is not None and _is_like(old, new):
                assigned[path] = new
                owner, _, name = path.rpartition(".")
                self.module.get_submodule(owner)._buffers[name] = old
        return result, observer, assigned

    def observe(self, inputs: Sequence[torch.Tensor], attributes: Attributes) -> Any:
        result, observer, assigned = self.call(inputs)
        tensors: list[torch.Tensor] = []

        def note(path: calls.Path, x: Any) -> calls.Json:
            if not isinstance(x, torch.Tensor):
                raise TypeError(f"'{'.'.join(path) or 'it'}' is a {type(x).__name__}")
            tensors.append(observer.stand_in(x))
            self.trace.result_paths.append(path)
            return {"index": len(tensors) - 1, "complex": x.is_complex()}

        try:
            self.trace.result = calls.describe(result, note)
        except TypeError as error:
            why = f"{error}; give tensors and plain values in lists, tuples, dicts or dataclasses"
            hint = ", or pass use_cache=False" if "Cache" in str(error) else ""
            raise refusal("the result", why + hint) from None
        if not tensors:
            raise refusal("the result", "it holds no tensor")
        observer.check_unchanged(tensors)
        observer.check_history(tensors)
        self.trace.assigned, self.trace.strided_lines = list(assigned), observer.strided_lines
        self.trace.sets_attributes = any(
            isinstance(leaf, int | float | torch.Tensor)
            and not isinstance(leaf, torch.nn.Parameter)
            for _, _, new in attributes.changes()
            for _, leaf in calls.leaves(new)
        )
        return *tensors, *assigned.values()


class _Twice(_Flat):
    """Finds the attributes through which one call affects the next. It gives their tensors."""

    def observe(self, inputs: Sequence[torch.Tensor], attributes: Attributes) -> Any:
        self.call(inputs)
        first, after_first = list(attributes.changes()), Attributes(self.module)
        used = self.call(inputs)[1].used
        changed = {path: new for path, _, new in after_first.changes()}
        carried = []
        for path, before, value in first:
            read = [leaf for _, leaf in calls.leaves(value) if id(leaf) in used]
            is_count = isinstance(value, int | float)
            if path in changed and (read or (is_count and changed[path] != value)):
                why = "each call changes it, and a graph keeps only the state that is in buffers"
                self.trace.problems.append(Problem(f"the attribute '{path}'", why))
            elif isinstance(before, bool) and isinstance(value, bool):
                self.trace.problems.append(Problem(f"the attribute '{path}'", _FIRST_CALL))
            else:
                carried += read
                self.trace.assigned += [path] * len(read)
        return tuple(carried)


def _is_repeatable(result: torch.fx.Node, inputs: Sequence[str]) -> bool:
    """Whether a cached value comes neither from an input's elements nor from a draw."""
    pending, seen = [result], {result}
    while pending:
        node = pending.pop()
        name = str(node.target)
        if node.name in inputs or torch.Tag.nondeterministic_seeded in getattr(
            node.target, "tags", ()
        ):
            return False
        reads_only_types = any(part in name for part in ("sym_size", "_like.", ".new_"))
        used = node.all_input_nodes[: 0 if reads_only_types else 1 if "_as." in name else None]
        pending += set(used) - seen
        seen.update(used)
    return True


def _hidden_state(twice: Trace) -> Iterator[Problem]:
    yield from twice.problems
    inputs = twice.program.graph_signature.user_inputs
    for path, node in zip(twice.assigned, twice.program.graph.output_node().args[0], strict=True):
        if not _is_repeatable(node, inputs):
            yield Problem(f"the attribute '{path}'", _FIRST_CALL)


def problems_of(error: Exception) -> list[Problem]:
    if isinstance(error, ConversionError):
        return error.problems
    text = str(error).strip().partition("\n")[0]
    what, why = "torch.export", f"{type(error).__name__}: {text}"
    if isinstance(error, GuardOnDataDependentSymNode | DataDependentOutputException):
        what, why = BRANCH_ON_DATA
    elif "leaf Variable" in text:
        what, why = "an in-place change of an input or a parameter", "change a copy instead"
    elif "SymInt" in text:
        why += "; this code needs fixed sizes, which dynamic_axes={} gives it"
    return [Problem(what, why, line_of(error), error)]


def trace(
    module: torch.nn.Module, example: Any, inputs: Sequence[torch.Tensor], axes: Axes
) -> Trace:
    """`example` is the pair of arguments and keyword arguments, whose tensors are `inputs`."""
    stand_ins = tuple(stand_in(x, own) for x, own in zip(inputs, axes, strict=True))
    shapes = tuple(dict.fromkeys(own, torch.export.Dim.AUTO) for own in axes)
    dynamic = (shapes,) if any(axes) else None

    def run(kind: type[_Flat]) -> Trace:
        found = Trace()
        try:
            flat = kind(module, example, found)
            found.program = torch.export.export(
                flat, stand_ins, dynamic_shapes=dynamic, strict=False
            )
        except Exception as error:
            # What follows a made-up answer to a branch may fail for that reason alone.
            has_guessed = any(problem.what == BRANCH_ON_DATA[0] for problem in found.problems)
            more = [] if has_guessed else problems_of(error)
            raise ConversionError(found.problems + more) from error
        return found

    found = run(_Flat)
    if any(x.storage_offset() or not x.is_contiguous() for x in inputs):
        why = "the example is a view of other memory, and Glia's inputs are not"
        found.problems += [Problem("as_strided", why, line) for line in found.strided_lines]
    if found.sets_attributes and not found.problems:
        found.problems += _hidden_state(run(_Twice))
    return found
