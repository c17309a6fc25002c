"""Whether a module's Python code computes what the graph in a file does."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from glia import _native
from glia._compile import compile
from glia._dtypes import FLOATING
from glia._settings import enable_grad, override, precision
from glia._tensor import Tensor, tensor
from glia._trees import flatten
from glia.nn._description import keeping_attributes
from glia.nn._module import Module

#: Relative to the greatest magnitude of a result. It allows for another dtype or device.
_TOLERANCE = 1e-3


def is_known_to_differ(model: Module, path: str) -> bool:
    """Tries both on made-up inputs, with the file's weights. The model stays as it is."""
    try:
        stored = _native.load_model(path).without_signature()
        inputs = list(map(_made_up, stored.config()["graph"]["inputs"]))
        weights = dict([*stored.named_parameters(), *stored.named_buffers()])
        own = dict([*model.named_parameters(), *model.named_buffers()])
        cells = [(own[name], weights[name].detach()) for name in own.keys() | weights.keys()]
        if (
            len(inspect.signature(model.forward).parameters) != len(inputs)  # It has options.
            or any(each.signature for each in model.modules()[1:])  # The file may have others.
            or any(x._dtype == "bfloat16" for pair in cells for x in pair)  # It is too coarse.
        ):
            return False

        def with_stored_weights(*arguments: Tensor) -> list[Tensor]:
            before = [(cell, cell.detach()) for cell in own.values()]
            modes = [(each, each.training) for each in model.modules()]
            for cell, value in cells:
                cell.assign(value)
            results = flatten(model.eval().forward(*arguments))[0]
            for cell, value in before:
                cell.assign(value)
            for each, mode in modes:
                each._core.train(mode)
            return results

        expected = _results(lambda: stored.call(inputs))
        with keeping_attributes(model):
            found = _results(lambda: compile(with_stored_weights)(*inputs))
    except (
        Exception
    ):  # The file has no graph or other names, or one of the two takes no such inputs.
        return False
    return len(found) != len(expected) or not all(map(_agree, found, expected))


def _made_up(port: dict[str, Any]) -> Tensor:
    shape = [size if isinstance(size, int) else 2 for size in port["shape"]]
    values = np.random.default_rng(list(port["name"].encode())).uniform(-1, 1, shape)
    return tensor(values if port["dtype"] in FLOATING else np.zeros(shape), port["dtype"])


def _results(call: Callable[[], list[Tensor]]) -> list[np.ndarray[Any, Any]]:
    with override(generator=_native.Generator(0)), enable_grad(), precision("full"):
        return [np.nan_to_num(x.numpy().astype(float), posinf=0, neginf=0) for x in call()]


def _agree(a: np.ndarray[Any, Any], b: np.ndarray[Any, Any]) -> bool:
    return a.shape == b.shape and bool(np.all(abs(a - b) <= _TOLERANCE * abs(b).max(initial=0)))
