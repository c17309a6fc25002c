"""Chooses the axes of the inputs that may have other sizes than in the example."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import torch

from glia._torch.calls import Call

DynamicAxes: TypeAlias = Mapping[int | str, int | Iterable[int] | Mapping[int, str]]
#: For each input, its dynamic axes, each with the name that the user gave it or "".
Axes: TypeAlias = list[dict[int, str]]


def requested_axes(wanted: DynamicAxes, call: Call, inputs: Sequence[torch.Tensor]) -> Axes:
    if not isinstance(wanted, Mapping):
        raise TypeError("dynamic_axes maps an argument's name or position to its axes")
    chosen: Axes = [{} for _ in inputs]
    for argument, axes in wanted.items():
        name = call.name_at(argument) if isinstance(argument, int) else argument
        places = [i for i, key in enumerate(call.arrays) if f"{key}.".startswith(f"{name}.")]
        if not places:
            known = ", ".join(call.arrays)
            raise ValueError(f"dynamic_axes: {argument!r} is none of the tensor arguments {known}")
        if not isinstance(axes, Mapping):
            axes = dict.fromkeys([axes] if isinstance(axes, int) else axes, "")
        for place in places:
            rank = inputs[place].dim()
            for axis, label in axes.items():
                if not -rank <= axis < rank:
                    raise ValueError(f"dynamic_axes: '{call.arrays[place]}' has no axis {axis}")
                chosen[place][axis % rank] = label
    return chosen


def default_axes(module: torch.nn.Module, inputs: Sequence[torch.Tensor]) -> Axes:
    """The first axis, and the second where sequences have their batch or a graph its edges."""
    layers = list(module.modules())
    has_time_first = any(getattr(layer, "batch_first", True) is False for layer in layers)
    states = {
        (layer.num_layers * (1 + layer.bidirectional), width)
        for layer in layers
        if isinstance(layer, torch.nn.RNNBase)
        for width in (layer.hidden_size, layer.proj_size)
    }

    def axes_of(place: int, x: torch.Tensor) -> range:
        if place > 0 and x.dim() == 3 and (x.shape[0], x.shape[2]) in states:
            return range(1, 2)
        is_pairs = x.dtype == torch.int64 and x.dim() == 2 and len(x) == 2
        if is_pairs and inputs[0].is_floating_point() and inputs[0].shape[:1] != (2,):
            return range(1, 2)
        is_sequence = x.dim() == (3 if x.is_floating_point() else 2)
        return range(2 if has_time_first and is_sequence else min(x.dim(), 1))

    return [dict.fromkeys(axes_of(place, x), "") for place, x in enumerate(inputs)]


def attempts(axes: Axes, inputs: Sequence[torch.Tensor]) -> list[Axes]:
    """What to try in turn. A size of 1 may be that of a small batch, or one that must stay."""

    def keeping(units: int) -> Axes:
        """Without the axes of size 1, other than the first `units` dynamic ones of each input."""
        return [
            {
                axis: label
                for order, (axis, label) in enumerate(own.items())
                if x.shape[axis] > 1 or order < units
            }
            for own, x in zip(axes, inputs, strict=True)
        ]

    choices = [axes, keeping(1), keeping(0)]
    return [choice for i, choice in enumerate(choices) if choice not in choices[:i]]


def stand_in(x: torch.Tensor, axes: Iterable[int]) -> torch.Tensor:
    """What PyTorch traces with in place of `x`. It would take a size of 1 for a special case."""
    shape = [max(size, 2) if axis in axes else size for axis, size in enumerate(x.shape)]
    has_gradient = x.is_floating_point() or x.is_complex()
    return torch.empty(shape, dtype=x.dtype, device=x.device, requires_grad=has_gradient)
