"""The one way into the library's operations, which a recorder may watch."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from glia import _native

if TYPE_CHECKING:
    from glia._recording import Recorder
    from glia._tensor import Tensor

recorder: ContextVar[Recorder | None] = ContextVar("glia.recorder", default=None)


def apply(name: str, *arguments: object) -> Any:
    """Calls an operation of the library by its name."""
    watching = recorder.get()
    return _native.apply(name, arguments) if watching is None else watching.apply(name, arguments)


def readable(x: Tensor) -> Tensor:
    """For whatever takes a tensor's elements out of the library."""
    if (watching := recorder.get()) is not None:
        watching.check_reading(x)
    return x


def call_module(module: _native.Module, inputs: list[Tensor]) -> list[Tensor]:
    """Runs a module that the library implements."""
    watching = recorder.get()
    return module.call(inputs) if watching is None else watching.call_module(module, inputs)
