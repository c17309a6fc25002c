"""Loops, branches, maps and custom derivatives, over trees of tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from glia._dispatch import apply
from glia._ops.autodiff import _directions
from glia._ops.creation import zeros_like
from glia._promotion import as_tensor
from glia._sizes import Size
from glia._tensor import Tensor, TensorLike
from glia._trees import Structure, flatten, unflatten

__all__ = [
    "cond", "custom_jvp", "custom_vjp", "host_call", "recompute", "scan", "vmap", "while_loop",
]  # fmt: skip

_State = TypeVar("_State")
_Result = TypeVar("_Result")


class _Results:
    """Flattens what a function gives, and remembers the form, which must always be the same."""

    def __init__(
        self, complaint: str, structure: Structure | None = None, *, numbers: bool = True
    ) -> None:
        self.complaint = complaint
        self.structure = structure
        #: Whether numbers become tensors, as they must where they may differ from round to round.
        self.numbers = numbers

    def flatten(self, tree: Any) -> list[Tensor]:
        parts, structure = flatten(tree, numbers=self.numbers)
        if self.structure is None:
            self.structure = structure
        if structure == self.structure:
            return parts
        # Lists may stand for tuples, and the keys of a dict may come in any order.
        try:
            return _reordered(tree, self.structure)
        except (LookupError, TypeError, ValueError):
            raise ValueError(self.complaint) from None

    def unflatten(self, parts: Sequence[Tensor]) -> Any:
        assert self.structure is not None
        return unflatten(self.structure, parts)


def _reordered(tree: Any, structure: Structure) -> list[Tensor]:
    parts, own = flatten(tree, numbers=True)
    if own == structure:
        return parts
    keys = getattr(structure.maker, "keys", ())
    if isinstance(tree, dict) and set(tree) == set(keys):
        tree = [tree[key] for key in keys]
    elif keys or structure.maker is None or not isinstance(tree, list | tuple):
        raise ValueError
    pairs = zip(tree, structure.children, strict=True)
    return [part for child, expected in pairs for part in _reordered(child, expected)]


def _real_dtype(*trees: Any) -> str:
    """What Python's floats become in a loop's state. They follow the tensors, as in arithmetic."""
    dtypes = {x._dtype for x in flatten(trees)[0]}
    return "float64" if "float64" in dtypes and "float32" not in dtypes else "float32"


def scan(body: Callable[..., Any], initial: Any, sequence: Any, *, reverse: bool = False) -> Any:
    """Calls `body(state, entry)` for each entry along the first axis, and gives the last state.

    If `sequence` is an integer, it calls `body(state)` that often. If the body gives a pair of the
    state and something more, so does `scan`, with all of those stacked along a new first axis.
    """
    rounds = sequence if isinstance(sequence, int | np.integer | Size) else None
    entries, entry_form = flatten(sequence if rounds is None else None)
    if rounds is None and not entries:
        entries, entry_form = flatten(as_tensor(sequence))
    start, form = flatten(initial, numbers=_real_dtype(initial, entries))
    if rounds is not None and reverse:
        raise ValueError("scan: only a sequence can be reversed")
    state = _Results("scan: the body must give the state, or a pair of it and what to stack", form)
    stacked = _Results("scan: the body must give the same form in every round")

    def step(inputs: list[Tensor]) -> list[Tensor]:
        entry = [unflatten(entry_form, inputs[len(start) :])] if rounds is None else []
        result = body(state.unflatten(inputs), *entry)
        try:
            return state.flatten(result)
        except ValueError:
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise
        return state.flatten(result[0]) + stacked.flatten(result[1])

    results = apply("scan", step, start, entries, rounds, reverse)
    last = state.unflatten(results)
    return last if stacked.structure is None else (last, stacked.unflatten(results[len(start) :]))


def while_loop(
    condition: Callable[[_State], TensorLike],
    body: Callable[[_State], _State],
    initial: _State,
    *,
    max_steps: int = 10_000,
) -> _State:
    """Replaces the state by `body(state)` while `condition(state)`, which is one bool, holds."""
    start, form = flatten(initial, numbers=_real_dtype(initial))
    state = _Results("while_loop: the body must give a state of the same form", form)
    last = apply(
        "while_loop",
        lambda inputs: [as_tensor(condition(state.unflatten(inputs)))],
        lambda inputs: state.flatten(body(state.unflatten(inputs))),
        start,
        max_steps,
    )
    result: _State = state.unflatten(last)
    return result


def cond(
    predicate: TensorLike, if_true: Callable[[], _Result], if_false: Callable[[], _Result]
) -> _Result:
    """`if_true()` if the one bool `predicate` holds, and else `if_false()`."""
    form = _Results("cond: both branches must give the same form")
    results = apply(
        "cond",
        as_tensor(predicate),
        lambda _: form.flatten(if_true()),
        lambda _: form.flatten(if_false()),
    )
    result: _Result = form.unflatten(results)
    return result


def _transformed(name: str, function: Callable[..., _Result]) -> Callable[..., _Result]:
    @functools.wraps(function, updated=())
    def transformed(*args: Any, **kwargs: Any) -> Any:
        inputs, structure = flatten((args, kwargs))
        form = _Results(f"{name}: the function must always give one form", numbers=name == "vmap")

        def flat(parts: list[Tensor]) -> list[Tensor]:
            positional, keywords = unflatten(structure, parts)
            return form.flatten(function(*positional, **keywords))

        return form.unflatten(apply(name, flat, inputs))

    return transformed


def vmap(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """Turns a function of one sample into one of many, along the first axis of all its tensors."""
    return _transformed("vmap", function)


def recompute(block: Callable[..., _Result]) -> Callable[..., _Result]:
    """`block`, whose intermediate values are computed again for the backward pass, not kept."""
    return _transformed("recompute", block)


def _with_rule(
    name: str, forward: Callable[..., _Result], rule: Callable[[Any, Any, Any], Any]
) -> Callable[..., _Result]:
    @functools.wraps(forward, updated=())
    def customized(*args: Any) -> Any:
        inputs, structure = flatten(args)
        count = len(inputs)
        form = _Results(f"{name}: the function must always give one form", numbers=False)

        def flat_rule(parts: list[Tensor]) -> list[Tensor]:
            x, y = unflatten(structure, parts), form.unflatten(parts[count:])
            if name == "custom_jvp":
                tangents = unflatten(structure, parts[len(parts) - count :])
                return _directions(name, rule(x, y, tangents), y)
            gradients = rule(x, y, form.unflatten(parts[(len(parts) + count) // 2 :]))
            return _gradients_for(x, gradients)

        def flat(parts: list[Tensor]) -> list[Tensor]:
            return form.flatten(forward(*unflatten(structure, parts)))

        return form.unflatten(apply(name, flat, flat_rule, inputs))

    return customized


def _gradients_for(inputs: tuple[Any, ...], gradients: Any) -> list[Tensor]:
    if not isinstance(gradients, tuple | list):
        gradients = (gradients,)
    if len(gradients) != len(inputs):
        raise ValueError(f"custom_vjp: {len(gradients)} gradients for {len(inputs)} arguments")
    parts: list[Tensor] = []
    for x, gradient in zip(inputs, gradients, strict=True):
        if gradient is None or not flatten(x)[0]:
            parts += map(zeros_like, flatten(x)[0])
        else:
            parts += _directions("custom_vjp", gradient, x)
    return parts


def custom_vjp(
    forward: Callable[..., _Result], backward: Callable[[Any, Any, Any], Any]
) -> Callable[..., _Result]:
    """`forward`, with `backward(inputs, output, output_gradient)` as its gradient rule.

    `inputs` is the tuple of arguments. The rule gives a gradient for each, or None for zeros.
    """
    return _with_rule("custom_vjp", forward, backward)


def custom_jvp(
    forward: Callable[..., _Result], tangent: Callable[[Any, Any, Any], Any]
) -> Callable[..., _Result]:
    """`forward`, with `tangent(inputs, output, input_tangents)` as the change of its output.

    The rule must be linear in the tangents. Glia derives the gradient from it.
    """
    return _with_rule("custom_jvp", forward, tangent)


def host_call(
    function: Callable[..., Any], inputs: Sequence[Any], result_types: _Result
) -> _Result:
    """Runs `function(*inputs)` on real values, and in a compiled function on every call.

    It may use NumPy or any other library. `result_types` is a tree of tensors or placeholders with
    the shapes and the dtypes of what it gives.
    """
    if not isinstance(inputs, list | tuple):
        raise TypeError(f"host_call: the inputs must be a list, not {type(inputs).__name__}")
    parts, structure = flatten(inputs)
    models, result_form = flatten(result_types)
    # The function outlives this trace, and so must not hold on to its tensors.
    types = [(model._dtype, model._device) for model in models]
    like = unflatten(result_form, [Tensor(0, dtype, device) for dtype, device in types])

    def flat(values: list[Tensor]) -> list[Tensor]:
        return _directions("host_call", function(*unflatten(structure, values)), like)

    result: _Result = unflatten(result_form, apply("host_call", flat, parts, models))
    return result
