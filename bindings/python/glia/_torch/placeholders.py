"""Operators with only shapes, which carry through `torch.export` what it would fix or lose."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

_library = torch.library.Library("glia", "DEF")
#: The operator that each stands for.
originals: dict[str, str] = {}


def _define(name: str, signature: str, shapes: Callable[..., Any]) -> Any:
    _library.define(name + signature)
    torch.library.register_fake(f"glia::{name}", shapes, lib=_library)
    return getattr(torch.ops.glia, name).default


def _recurrence_shapes(x: Any, state: Any, weights: Sequence[Any], *options: Any) -> Any:
    *_, bidirectional, batch_first = options
    states = state if isinstance(state, list | tuple) else [state]
    for each in states:
        torch._check(each.shape[1] == x.shape[0 if batch_first else 1])
    sequence = x.new_empty(*x.shape[:2], states[0].shape[2] * (1 + bidirectional))
    return sequence, *(each.new_empty(each.shape) for each in states)


def _recurrence(name: str) -> Any:
    original = getattr(torch.ops.aten, name).input
    originals[f"glia.{name}.default"] = str(original)
    return _define(name, "(" + str(original._schema).partition("(")[2], _recurrence_shapes)


recurrences = {
    getattr(torch, name): _recurrence(name) for name in ("lstm", "gru", "rnn_tanh", "rnn_relu")
}

linspace = _define(
    "linspace",
    "(Scalar start, Scalar end, SymInt steps, *, ScalarType dtype, Device device) -> Tensor",
    lambda start, end, steps, **options: torch.empty(steps, **options),
)
originals[str(linspace)] = "aten.linspace.default"

vjp = _define(
    "vjp",
    "(Tensor[] ys, Tensor[] xs, Tensor[] cotangents) -> Tensor[]",
    lambda ys, xs, cotangents: [x.new_empty(x.shape) for x in xs],
)

begin_rule = _define(
    "begin_rule",
    "(Tensor[] likes) -> Tensor[]",
    lambda likes: [x.new_empty(x.shape) for x in likes],
)
end_rule = _define(
    "end_rule",
    "(Tensor[] xs, Tensor[] ys, Tensor[] gradients, Tensor[] begun) -> Tensor[]",
    lambda xs, ys, gradients, begun: [y.new_empty(y.shape) for y in ys],
)
