"""An `autograd.Function`, whose backward is traced between two marks and becomes a body."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function
from torch.utils._pytree import tree_leaves, tree_map_only

from glia._torch import placeholders
from glia._torch.errors import current_line, refusal
from glia._torch.observer import Observer
from glia._torch.steps import Body, Ref, Step


class _Context:
    def __init__(self, args: tuple[Any, ...]) -> None:
        self.needs_input_grad = tuple(isinstance(x, Tensor) and x.requires_grad for x in args)
        self.saved_tensors: tuple[Any, ...] = ()
        self._constants: set[int] = set()

    def save_for_backward(self, *tensors: Any) -> None:
        self.saved_tensors = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        self._constants.update(map(id, tensors))

    def mark_dirty(self, *tensors: Tensor) -> None:
        why = "change a copy instead"
        raise refusal("an autograd.Function that changes its input", why, current_line())

    def save_for_forward(self, *tensors: Any) -> None:
        """Glia derives forward mode from the backward."""

    def set_materialize_grads(self, value: bool) -> None:
        """The backward gets zeros in any case."""


def _traced(kind: Any, args: tuple[Any, ...], observer: Observer) -> Any:
    context = _Context(args)
    wanted = context.needs_input_grad
    with torch.no_grad():
        if kind.setup_context is Function.setup_context:
            result = kind.forward(context, *args)
        else:
            kind.setup_context(context, args, result := kind.forward(*args))
    outputs = list(result) if isinstance(result, tuple) else [result]
    places = [
        place
        for place, y in enumerate(outputs)
        if isinstance(y, Tensor) and (y.is_floating_point() or y.is_complex())
        if id(y) not in context._constants
    ]
    xs = [x for x, is_wanted in zip(args, wanted, strict=True) if is_wanted]
    ys = [outputs[place] for place in places]
    outputs = [y.detach() if isinstance(y, Tensor) else y for y in outputs]
    if any(each.is_complex() for each in (*xs, *ys)):
        why = "it is not converted for complex numbers"
        raise refusal(f"the autograd.Function {kind.__name__}", why, current_line())

    if ys:
        # Higher derivatives flow through the inputs and the outputs that the backward reads.
        own = placeholders.begin_rule([*xs, *ys, *ys])
        within = {id(x): each for x, each in reversed([*zip((*xs, *ys), own, strict=False)])}
        vars(context).update(tree_map_only(Tensor, lambda x: within.get(id(x), x), vars(context)))
        given = dict(zip(places, own[-len(ys) :], strict=True))
        cotangents = [
            given.get(place, torch.zeros_like(y) if isinstance(y, Tensor) else None)
            for place, y in enumerate(outputs)
        ]
        found = kind.backward(context, *cotangents)
        pairs = zip(found if isinstance(found, tuple | list) else [found], wanted, strict=False)
        gradients = [
            torch.zeros_like(x) if each is None else each.sum_to_size(x.shape).to(x.dtype)
            for x, each in zip(xs, (each for each, is_wanted in pairs if is_wanted), strict=True)
        ]
        observer.check_history(gradients)
        attached = placeholders.end_rule(xs, [outputs[place] for place in places], gradients, own)
        for place, y in zip(places, attached, strict=True):
            outputs[place] = y
    return tuple(outputs) if isinstance(result, tuple) else outputs[0]


@contextmanager
def tracing_functions(observer: Observer) -> Iterator[None]:
    """Takes over `Function.apply`. The observer refuses what this leaves to PyTorch."""
    original, idle = vars(Function)["apply"], {threading.get_ident()}

    def apply(kind: Any, *args: Any, **kwargs: Any) -> Any:
        # A backward that is wrapped, as by `once_differentiable`, may have no derivative.
        is_plain = not kind.__module__.startswith("torch.") and not kwargs
        is_plain = is_plain and not hasattr(kind.backward, "__wrapped__")
        if threading.get_ident() in idle and is_plain and torch.is_grad_enabled():
            args = tuple(observer.stand_in(x) if isinstance(x, Tensor) else x for x in args)
            if any(isinstance(x, Tensor) and x.requires_grad for x in args):
                idle.clear()
                try:
                    return _traced(kind, args, observer)
                finally:
                    idle.add(threading.get_ident())
        return original.__get__(None, kind)(*args, **kwargs)

    Function.apply = classmethod(apply)
    try:
        yield
    finally:
        Function.apply = original


def _reads(*trees: Any) -> list[Ref]:
    return [leaf for leaf in tree_leaves(trees) if isinstance(leaf, Ref)]


def nest_rules(body: Body) -> None:
    """Moves the steps of each backward into the step that ends it."""
    steps: list[Step] = []
    moved: dict[Ref, str] = {}
    for step in body.steps:
        if step.operator == str(placeholders.begin_rule):
            start = len(steps)
        elif step.operator == str(placeholders.end_rule):
            (xs, ys, gradients, _), (begin, *inner) = step.args, steps[start:]
            if any(each.operator == str(placeholders.vjp) for each in inner):
                raise refusal("torch.autograd.grad in a backward", "use operators", step.where)
            moved |= {Ref(each.name): step.where for each in (begin, *inner)}
            read = _reads(gradients, [(each.args, each.kwargs) for each in inner])
            outer = [ref for ref in dict.fromkeys(read) if ref not in moved]
            rule = Body([begin.name, *(ref.name for ref in outer)], inner, gradients)
            step = replace(step, args=[xs, ys, rule, outer])
            del steps[start:]
        steps.append(step)
    for ref in _reads(body.outputs, [(step.args, step.kwargs) for step in steps]):
        if ref in moved:
            why = "it may only compute gradients"
            raise refusal("a backward that changes other tensors", why, moved[ref])
    body.steps = steps
