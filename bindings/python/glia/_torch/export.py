"""The slow half of a conversion, which needs only PyTorch: a module's graphs and its state."""

from __future__ import annotations

import contextlib
import logging
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
import torch

from glia._torch import calls
from glia._torch.axes import Axes, DynamicAxes, attempts, default_axes, requested_axes
from glia._torch.cells import Cells
from glia._torch.errors import ConversionError, Problem, refusal
from glia._torch.one_sample import with_one_sample
from glia._torch.program import Program, lower
from glia._torch.state import in_mode
from glia._torch.steps import TensorType
from glia._torch.tracing import Trace, problems_of, trace

# An export changes PyTorch's globals while it runs.
_exporting = threading.RLock()
#: Older ones lose what `no_grad` does to a gradient, or fix sizes that may vary.
_OLDEST = (2, 13)
_LOGGERS = ("torch.fx.experimental.symbolic_shapes", "torch._subclasses.fake_tensor")


@dataclass
class Exported:
    name: str
    call: calls.Call
    #: The example's tensors.
    inputs: list[TensorType]
    axes: Axes
    #: Whether the user chose the axes, so that none may be fixed in silence.
    has_requested_axes: bool
    cells: Cells
    training: bool
    #: That of the module's present mode.
    program: Program
    #: That of the other mode, or why it has none, or None if it is the same.
    other: Program | ConversionError | None

    def is_stale(self) -> bool:
        return any(isinstance(p, Program) and p.is_stale() for p in (self.program, self.other))


@contextlib.contextmanager
def _export_settings() -> Iterator[None]:
    # Without this, PyTorch takes every dynamic size for 2 or more, and keeps no guard for that.
    any_size = torch.fx.experimental._config.patch(backed_size_oblivious=True)
    with _exporting, any_size, torch.inference_mode(False), torch.enable_grad(), _quiet():
        yield


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """PyTorch logs the errors that become problems, and those of attempts that are given up."""
    loggers = [logging.getLogger(name) for name in _LOGGERS]
    before = [logger.disabled for logger in loggers]
    try:
        for logger in loggers:
            logger.disabled = True
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"torch\.|copyreg")
            yield
    finally:
        for logger, disabled in zip(loggers, before, strict=True):
            logger.disabled = disabled


def _as_torch(array: Any, module: torch.nn.Module) -> torch.Tensor:
    if isinstance(array, torch.Tensor):
        return array
    x = torch.tensor(np.asarray(array))
    cells = (*module.parameters(), *module.buffers())
    weight = next((each for each in cells if each.is_floating_point()), x)
    # NumPy's floats have 64 bits by default, which says nothing of what the module wants.
    return x.to(weight.device, weight.dtype if x.dtype == torch.float64 else x.dtype)


def _are_alike(first: Trace, second: Trace) -> bool:
    def text(each: Trace) -> object:
        code = [getattr(part, "code", "") for part in each.program.graph_module.modules()]
        return code, each.result, each.problems, each.guards and each.guards.all()

    if text(first) != text(second):
        return False
    pairs = zip(first.program.constants.values(), second.program.constants.values(), strict=True)
    return all(a.dtype == b.dtype and torch.equal(a, b) for a, b in pairs)


def _takes(program: Program, inputs: Sequence[torch.Tensor]) -> bool:
    """The trace had a size of 2 where the example has 1, and may have taken another branch."""
    for shape, x in zip(program.shapes, inputs, strict=True):
        if any(isinstance(a, int) and a != b for a, b in zip(shape, x.shape, strict=True)):
            return False
    sizes = {
        symbol: sympy.Integer(inputs[place].shape[axis])
        for symbol, (place, axis) in program.symbols.items()
    }
    if all(guard.condition.xreplace(sizes) != sympy.false for guard in program.guards):
        return True
    single = program.one_sample
    return single is not None and _takes(single, inputs)


def _lowered(
    module: torch.nn.Module, example: Any, inputs: Sequence[torch.Tensor], axes: Axes, traced: Trace
) -> Program:
    return with_one_sample(
        lower(traced), inputs, axes, lambda *single: lower(trace(module, example, *single))
    )


def _best_trace(
    module: torch.nn.Module, example: Any, inputs: Sequence[torch.Tensor], choices: list[Axes]
) -> tuple[Axes, Trace, Program]:
    """With the first choice of axes that takes the example, or else the first that has a graph."""
    made = []
    for axes in choices:
        try:
            with in_mode(module, module.training):
                traced = trace(module, example, inputs, axes)
                made.append((axes, traced, _lowered(module, example, inputs, axes, traced)))
            if _takes(made[-1][2], inputs):
                return made[-1]
        except ConversionError:
            if axes is choices[-1] and not made:
                raise
    return made[0]


def export(
    module: torch.nn.Module,
    args: Any,
    kwargs: Mapping[str, Any] | None = None,
    dynamic_axes: DynamicAxes | None = None,
    *,
    both_modes: bool = True,
) -> Exported:
    if tuple(map(int, torch.__version__.split(".")[:2])) < _OLDEST:
        oldest = ".".join(map(str, _OLDEST))
        raise ImportError(f"from_torch needs PyTorch {oldest} or newer, not {torch.__version__}")
    if isinstance(module, torch.jit.ScriptModule):
        raise TypeError("PyTorch cannot export TorchScript; give the module that it was made from")
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"from_torch takes a torch.nn.Module, not a {type(module).__name__}")
    example = (tuple(args) if isinstance(args, tuple | list) else (args,), dict(kwargs or {}))
    call = calls.Call.of(module.forward, *example)
    cells = Cells(module)
    inputs = [_as_torch(array, module) for array in call.arrays_of(*example)]
    if any(x.layout != torch.strided or x.is_nested for x in inputs):
        raise refusal("the example", "Glia has only dense tensors")
    if dynamic_axes is None:
        choices = attempts(default_axes(module, inputs), inputs)
    else:
        choices = [requested_axes(dynamic_axes, call, inputs)]

    with _export_settings():
        axes, present, program = _best_trace(module, example, inputs, choices)
        other: Program | ConversionError | None = None
        try:
            if both_modes:
                with in_mode(module, not module.training):
                    second = trace(module, example, inputs, axes)
                    # A branch for one sample may depend on the mode, where the usual one does not.
                    if program.one_sample or not _are_alike(present, second):
                        other = _lowered(module, example, inputs, axes, second)
        except Exception as error:
            other = ConversionError(Problem(p.what, p.why, p.where) for p in problems_of(error))

    for each in program, other:
        if isinstance(each, Program):
            cells.adopt_constants(each, module)
            if each.one_sample:
                cells.adopt_constants(each.one_sample, module)
    return Exported(
        name=type(module).__name__,
        call=call,
        inputs=[TensorType(x.dtype, tuple(x.shape)) for x in inputs],
        axes=axes,
        has_requested_axes=dynamic_axes is not None,
        cells=cells,
        training=module.training,
        program=program,
        other=other,
    )
