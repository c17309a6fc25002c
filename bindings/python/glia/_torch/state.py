"""Leaves the user's module as it was, whatever its `forward` and its `train` do to it."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from glia._torch.errors import refusal

_REGISTRIES = ("_parameters", "_buffers", "_modules")
_UNUSUAL_SEED = 0x5EED_0F_617A


class Attributes:
    """The attributes of a module and its descendants, with the items of their lists and dicts."""

    def __init__(self, module: torch.nn.Module) -> None:
        self._saved: list[tuple[str, Any, Any]] = []
        for path, layer in module.named_modules():
            prefix = f"{path}." if path else ""
            self._saved.append((prefix, vars(layer), vars(layer).copy()))
            for name, value in vars(layer).items():
                if isinstance(value, list | dict | set):
                    within = prefix if name in _REGISTRIES else f"{prefix}{name}."
                    self._saved.append((within, value, value.copy()))

    def changes(self) -> Iterator[tuple[str, Any, Any]]:
        """The path, the old value and the new one of each that has been assigned to since."""
        for prefix, now, before in self._saved:
            if isinstance(now, set):
                continue
            old = before if isinstance(before, dict) else dict(enumerate(before))
            for key, value in now.items() if isinstance(now, dict) else enumerate(now):
                if value is not old.get(key):
                    yield f"{prefix}{key}", old.get(key), value

    def restore(self) -> None:
        for _, now, before in self._saved:
            now.clear()
            now.extend(before) if isinstance(now, list) else now.update(before)


@contextmanager
def in_mode(module: torch.nn.Module, training: bool) -> Iterator[None]:
    """In the module's present mode, its children stay as the user holds them."""
    attributes = Attributes(module)
    switches = training != module.training
    has_own_switch = any(type(each).train is not torch.nn.Module.train for each in module.modules())
    tensors = [*module.parameters(), *module.buffers()] if switches and has_own_switch else []
    saved = [(x, x.detach().clone(), x.requires_grad) for x in tensors]
    try:
        with torch.random.fork_rng(devices=[]):
            if switches:
                module.train(training)
            if any(not torch.allclose(x, before, 0, 0, equal_nan=True) for x, before, _ in saved):
                raise refusal("train()", "it changes the weights, which the two modes must share")
            yield
    finally:
        attributes.restore()
        for x, before, requires_grad in saved:
            x.requires_grad_(requires_grad).data.copy_(before)


@contextmanager
def without_other_generators() -> Iterator[None]:
    """A graph draws from Glia's generator alone, and cannot seed it."""
    python: Any = random.getstate()
    numpy: Any = np.random.get_state()
    torch.default_generator.manual_seed(_UNUSUAL_SEED)
    yield
    if torch.default_generator.initial_seed() != _UNUSUAL_SEED:
        raise refusal(
            "a seed that forward sets", "draw the numbers once, and keep them in a buffer"
        )
    now: Any = np.random.get_state()
    if random.getstate() != python or now[2:] != numpy[2:] or (now[1] != numpy[1]).any():
        random.setstate(python)
        np.random.set_state(numpy)
        why = "every call would repeat the example's; draw with torch.rand instead"
        raise refusal("a random number from Python or NumPy", why)
