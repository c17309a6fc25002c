"""A second program for a batch of one, where the code takes another way, as `squeeze()` does."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import sympy
import torch

from glia._torch.axes import Axes
from glia._torch.errors import ConversionError
from glia._torch.program import Program
from glia._torch.steps import Ref, Step, TensorType


def _special_axes(program: Program) -> list[set[tuple[int, int]]]:
    """The inputs' axes, in groups of one size, for which a 1 would take another branch."""
    groups: dict[Any, list[sympy.Symbol]] = {}
    for symbol, (place, axis) in program.symbols.items():
        if not isinstance(size := program.shapes[place][axis], int):
            groups.setdefault(size, []).append(symbol)
    return [
        {program.symbols[symbol] for symbol in group}
        for group in groups.values()
        if any(
            guard.is_branch
            and guard.condition.xreplace(dict.fromkeys(group, sympy.Integer(1))) == sympy.false
            for guard in program.guards
        )
    ]


def _take_shapes(single: Program, usual: Program) -> bool:
    """Gives the results their usual axes, unless they differ in more than those of size 1."""
    if single.problems or single.result != usual.result:
        return False
    sizes: Mapping[Any, Any] = {
        symbol: sympy.sympify(single.shapes[place][axis])
        for symbol, (place, axis) in usual.symbols.items()
    }
    places = [place for place, target in enumerate(single.targets) if target is None]
    for place, own, wanted in zip(places, single.result_types, usual.result_types, strict=True):
        values = (sympy.sympify(size).xreplace(sizes) for size in wanted.shape)
        shape = tuple(int(size) if size.is_Integer else size for size in values)
        longer, own_longer = ([size for size in each if size != 1] for each in (shape, own.shape))
        if (own.dtype, own_longer) != (wanted.dtype, longer):
            return False
        name, args = f"result.{place}", [single.body.outputs[place], list(shape)]
        result = TensorType(own.dtype, shape)
        single.body.steps.append(Step(name, "aten.view.default", args, {}, result, ""))
        single.body.outputs[place] = Ref(name)
    return True


def with_one_sample(
    program: Program,
    inputs: Sequence[torch.Tensor],
    axes: Axes,
    export: Callable[[Sequence[torch.Tensor], Axes], Program],
) -> Program:
    """The program with its `one_sample`, if it needs one and the module has one."""
    for group in [] if program.problems else _special_axes(program):
        examples, others = [], []
        for place, (x, own) in enumerate(zip(inputs, axes, strict=True)):
            shape = [1 if (place, axis) in group else n for axis, n in enumerate(x.shape)]
            examples.append(x.new_empty(shape))
            others.append({axis: own[axis] for axis in own if (place, axis) not in group})
        try:
            single = export(examples, others)
        except ConversionError:
            continue
        if _take_shapes(single, program):
            return replace(program, one_sample=single)
    return program
