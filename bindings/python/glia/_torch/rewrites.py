"""Saves the work that graph networks in PyTorch spend on each edge, as Glia's own layers do.

A linear layer commutes with picking rows. So `linear(cat([edges, nodes[senders]]))` multiplies a
node's features once for the node and not once for each of its edges, and concatenates nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from glia._torch.steps import Ref, Step, TensorType

Types = Mapping[Ref, Any]


def _picks_rows(step: Step, types: Types) -> bool:
    is_select = step.operator == "aten.index_select.default" and step.args[1] in (0, -2)
    is_index = step.operator == "aten.index.Tensor" and len(step.args[1]) == 1
    return (is_select or is_index) and len(types[step.args[0]].shape) == 2


def _distributed(
    linear: Step, makers: Mapping[Ref, Step], types: Types, example: Callable[[Any], int]
) -> list[Step]:
    joined = makers.get(linear.args[0])
    if (
        joined is None
        or joined.operator != "aten.cat.default"
        or joined.args[1:] not in ([1], [-1])
    ):
        return [linear]
    parts, (weight, *bias) = joined.args[0], linear.args[1:]
    dtype, shape = linear.result.dtype, linear.result.shape
    if any(len(types[x].shape) != 2 or types[x].dtype != dtype for x in (*parts, weight)):
        return [linear]
    pickers = {
        part: step
        for part in parts
        if (step := makers.get(part)) is not None
        and _picks_rows(step, types)
        and example(types[step.args[0]].shape[0]) < example(shape[0])
    }
    # The rows that are picked become as wide as the output.
    if sum(example(types[part].shape[1]) for part in pickers) < max(example(shape[1]), 1):
        return [linear]

    steps: list[Step] = []

    def add(operator: str, args: list[Any], *shape: Any) -> Ref:
        name = f"{linear.name}.{len(steps)}"
        steps.append(Step(name, operator, args, {}, TensorType(dtype, shape), linear.where))
        return Ref(name)

    total, start = None, 0
    for part in parts:
        width, picker = types[part].shape[1], pickers.get(part)
        source = picker.args[0] if picker else part
        columns = add("aten.slice.Tensor", [weight, 1, start, start + width], shape[1], width)
        args = [source, columns, *(bias if total is None else [])]
        term = add("aten.linear.default", args, types[source].shape[0], shape[1])
        if picker:
            term = add(picker.operator, [term, *picker.args[1:]], *shape)
        total = term if total is None else add("aten.add.Tensor", [total, term], *shape)
        start += width
    return [*steps[:-1], replace(steps[-1], name=linear.name)]


def distribute_linears(
    steps: list[Step], inputs: Types, example: Callable[[Any], int]
) -> list[Step]:
    """`inputs` has the types of what no step makes, and `example` gives a size's usual value."""
    makers = {Ref(step.name): step for step in steps}
    types = {**inputs, **{name: step.result for name, step in makers.items()}}
    for step in steps:
        # What a derivative is taken by must stay on the way to the result.
        for target in step.args[1] if step.operator == "glia.vjp.default" else ():
            makers.pop(target, None)
    rewritten = []
    for step in steps:
        is_linear = step.operator == "aten.linear.default"
        rewritten += _distributed(step, makers, types, example) if is_linear else [step]
    return rewritten
