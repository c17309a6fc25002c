"""A module that came from PyTorch. It needs PyTorch no longer."""

from __future__ import annotations

from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np

import glia
from glia import _native
from glia._complex import ComplexTensor
from glia._dispatch import call_module
from glia._interchange import detached
from glia._tensor import Tensor, tensor
from glia._torch import calls
from glia.nn._builtin import Builtin, Known
from glia.nn._state import Weight


class ComplexWeight(ComplexTensor):
    """A complex cell's value, which PyTorch's functions read as a tensor of their own."""

    __slots__ = ()

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        import torch

        given = (torch.tensor(x.numpy()) if isinstance(x, cls) else x for x in args)
        return function(*given, **(kwargs or {}))


def _result(array: calls.Json) -> Callable[[list[Tensor]], Any]:
    take = itemgetter(array["index"])
    return (lambda outputs: glia.from_interleaved(take(outputs))) if array["complex"] else take


def _weight(array: calls.Json) -> Callable[[dict[str, Any]], Any]:
    def take(state: dict[str, Any]) -> Any:
        if not array["complex"]:
            return state[array["path"]]
        z = glia.from_interleaved(state[array["path"]])
        return ComplexWeight(z.real, z.imag)

    return take


def _interleaved(array: Any) -> Tensor:
    z: Any = tensor(array)
    return glia.to_interleaved(z if isinstance(z, ComplexTensor) else ComplexTensor(z, 0))


def _values(tree: Any) -> list[Any]:
    leaves = calls.leaves(tree)
    return [(path, np.asarray(x).tolist() if calls.is_array(x) else x) for path, x in leaves]


class _Form:
    """What the config says of the original's arguments, results and `state_dict()`."""

    def __init__(self, description: calls.Json) -> None:
        self.description = description
        self.call = call = calls.Call(**description["call"])
        self.is_complex: list[bool] = description["complex"]
        #: For evaluation and for training.
        self.results = [calls.builder(each, _result) for each in description["results"]]
        self.takes_only_tensors = not any(self.is_complex) and (
            not call.statics and call.arrays == [*map(call.name_at, range(len(call.arrays)))]
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _Form, (self.description,)

    def inputs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor]:
        is_plain = self.takes_only_tensors and not kwargs and len(args) == len(self.is_complex)
        if is_plain and all(isinstance(x, Tensor) for x in args):
            return list(args)
        inputs = []
        arrays = self.call.arrays_of(args, kwargs)
        for key, x, is_complex in zip(self.call.arrays, arrays, self.is_complex, strict=True):
            inputs.append(
                _interleaved(x) if is_complex else x if isinstance(x, Tensor) else tensor(x)
            )
            if isinstance(inputs[-1], ComplexTensor):
                raise TypeError(f"'{key}' must be real, as it was when the module was converted")
        return inputs


class Converted(Builtin):
    """What `glia.from_torch` gives. It takes the original's arguments, and gives its results."""

    __slots__ = ()
    _form: _Form

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        form, core = self._form, self._core
        return form.results[core.training](call_module(core, form.inputs(args, kwargs)))

    def _adopt(self, handle: _native.Module, known: Known) -> None:
        super()._adopt(handle, known)
        vars(self)["_form"] = _Form(handle.config()["python"]["torch"])

    def _title(self) -> str:
        return str(self._form.description["name"])

    def _export_state(self, state: dict[str, Any], prefix: str) -> None:
        own = {path: state.pop(prefix + path) for path, _ in self._cells()}
        for key, entry in self._form.description["state"]:
            if entry is not None:
                state[prefix + key] = calls.builder(entry, _weight)(own)

    def _import_state(self, state: dict[str, Any], prefix: str) -> None:
        own = {path: Weight.of(cell) for path, cell in self._cells()}
        hidden = dict(own)
        for key, entry in self._form.description["state"]:
            given = state.pop(prefix + key, None)
            if key.endswith("_extra_state"):
                expected = _values(calls.builder(entry, _weight)(own))
                if given is not None and _values(given) != expected:
                    raise _native.InputError(
                        f"'{prefix}{key}' differs from the one that the module was converted with"
                    )
            elif cell := entry and entry.get("array"):
                hidden.pop(cell["path"], None)
                if given is not None:
                    given = _interleaved(detached(given)) if cell["complex"] else given
                    state[prefix + cell["path"]] = given
        state.update({prefix + path: value for path, value in hidden.items()})
