"""Runs `torch.export` on a module in one of its modes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from glia._torch import calls
from glia._torch.axes import Axes, stand_in
from glia._torch.errors import ConversionError, Problem, line_of, refusal
from glia._torch.guards import Guards, dynamic_len
from glia._torch.observer import BRANCH_ON_DATA, Observer
from glia._torch.state import Attributes, without_python_draws

#: What the names of the module's parameters begin with in an exported program.
PREFIX = "module."


@dataclass
class Trace:
    """An exported program, and what was noticed while it was made."""

    program: Any = None
    guards: Guards | None = None
    #: The input and the axis whose size each symbol is.
    symbols: dict[sympy.Symbol, tuple[int, int]] = field(default_factory=dict)
    #: The structure of the result, and the path of each tensor in it.
    result: calls.Json = field(default_factory=dict)
    result_paths: list[calls.Path] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    assigns_attributes: bool = False
    #: The number that each symbol stood for.
    examples: dict[sympy.Symbol, sympy.Integer] = field(default_factory=dict)

    def example_of(self, size: int | sympy.Expr) -> int:
        """0 for a size that comes from the data."""
        value = sympy.sympify(size).xreplace(self.examples)
        return int(value) if value.is_number else 0


def _cells(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    return dict([*module.named_parameters(), *module.named_buffers()])


class _Flat(torch.nn.Module):  # type: ignore[misc]
    """The module as a function from tensors to tensors, which fills in a `Trace`."""

    def __init__(self, module: torch.nn.Module, example: Any, trace: Trace) -> None:
        super().__init__()
        self.module, self.trace = module, trace
        self.cell_ids = {path: id(x) for path, x in _cells(module).items()}
        # An attribute would be searched for tensors.
        self.arguments = lambda inputs: calls.with_arrays(example, iter(inputs))

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        for place, x in enumerate(inputs):
            for axis, size in enumerate(x.shape):
                if isinstance(size, torch.SymInt):
                    self.trace.symbols[size.node.expr] = place, axis
                    self.trace.examples[size.node.expr] = sympy.Integer(size.node.hint)
                    self.trace.guards = self.trace.guards or Guards(size.node.shape_env)
        # These are stand-ins, for parameters that may be unfrozen after the conversion.
        for parameter in self.module.parameters():
            parameter.requires_grad = parameter.is_floating_point() or parameter.is_complex()
        attributes = Attributes(self.module, with_registries=False)
        try:
            with torch.fx.traceback.preserve_node_meta(), without_python_draws():
                return self.observe(inputs, attributes)
        finally:
            attributes.restore()

    def call(self, inputs: Sequence[torch.Tensor]) -> tuple[Any, Observer]:
        args, kwargs = self.arguments(inputs)
        cells = _cells(self.module)
        stand_ins = {real: cells[path] for path, real in self.cell_ids.items() if path in cells}
        with dynamic_len(self.module), Observer(self.trace.problems, stand_ins) as observer:
            return self.module(*args, **kwargs), observer

    def observe(self, inputs: Sequence[torch.Tensor], attributes: Attributes) -> Any:
        result, observer = self.call(inputs)
        tensors: list[torch.Tensor] = []

        def note(path: calls.Path, x: Any) -> calls.Json:
            if not isinstance(x, torch.Tensor):
                raise TypeError(f"'{'.'.join(path) or 'it'}' is a {type(x).__name__}")
            tensors.append(x)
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
        self.trace.assigns_attributes = any(
            isinstance(leaf, int | float | torch.Tensor)
            and not isinstance(leaf, torch.nn.Parameter)
            for _, _, new in attributes.changes()
            for _, leaf in calls.leaves(new)
        )
        return tuple(tensors)


class _Twice(_Flat):
    """Tells a cache, which a second call leaves alone or ignores, from state that it carries on."""

    def observe(self, inputs: Sequence[torch.Tensor], attributes: Attributes) -> Any:
        self.call(inputs)
        after_first = Attributes(self.module, with_registries=False)
        _, observer = self.call(inputs)
        why = "each call changes it, and a graph keeps only the state that is in buffers"
        raise ConversionError(
            Problem(f"the attribute '{path}'", why)
            for path, old, new in after_first.changes()
            if (isinstance(old, int | float) and isinstance(new, int | float) and old != new)
            or any(id(leaf) in observer.used for _, leaf in calls.leaves(old))
        )


def problems_of(error: Exception) -> list[Problem]:
    if isinstance(error, ConversionError):
        return error.problems
    text = str(error).strip().partition("\n")[0]
    what, why = "torch.export", f"{type(error).__name__}: {text}"
    if isinstance(error, GuardOnDataDependentSymNode):
        what, why = BRANCH_ON_DATA
    elif "leaf Variable" in text:
        what, why = "an in-place change of an input or a parameter", "change a copy instead"
    return [Problem(what, why, line_of(error), error)]


def trace(
    module: torch.nn.Module, example: Any, inputs: Sequence[torch.Tensor], axes: Axes
) -> Trace:
    """`example` is the pair of arguments and keyword arguments, whose tensors are `inputs`."""
    stand_ins = tuple(stand_in(x, own) for x, own in zip(inputs, axes, strict=True))
    shapes = tuple(dict.fromkeys(own, torch.export.Dim.AUTO) for own in axes)

    def run(kind: type[_Flat], found: Trace) -> Any:
        flat = kind(module, example, found)
        dynamic = (shapes,) if any(axes) else None
        return torch.export.export(flat, stand_ins, dynamic_shapes=dynamic, strict=False)

    found = Trace()
    try:
        found.program = run(_Flat, found)
    except Exception as error:
        # What follows a made-up answer to a branch may fail for that reason alone.
        is_consequence = any(problem.what == BRANCH_ON_DATA[0] for problem in found.problems)
        raise ConversionError(
            found.problems + ([] if is_consequence else problems_of(error))
        ) from error
    if found.assigns_attributes:
        try:
            run(_Twice, Trace())
        except Exception as error:
            found.problems += problems_of(error)
    return found
