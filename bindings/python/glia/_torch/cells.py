"""Copies of a PyTorch module's parameters, buffers and constants."""

from __future__ import annotations

import itertools
from typing import Any

import torch

from glia._torch import calls
from glia._torch.errors import ConversionError, Problem, refusal
from glia._torch.program import Program

#: A constant with more elements becomes a buffer, since the graph holds its own as text.
_SMALL = 16


def _copy(x: torch.Tensor) -> torch.Tensor:
    plain = x.detach().resolve_conj().resolve_neg()
    return plain.to("cpu", copy=True, memory_format=torch.contiguous_format)


def _why_not_plain(x: torch.Tensor) -> str | None:
    if torch.nn.parameter.is_lazy(x) or x.is_meta:
        return "it has no values yet; call the module or load its weights first"
    if x.layout != torch.strided or x.is_quantized or x.is_nested:
        return "Glia has only dense tensors"
    return "the hook on its gradient would not run" if x._backward_hooks else None


class Cells:
    def __init__(self, module: torch.nn.Module) -> None:
        #: By path, for all but the later names of a tied one.
        self.values: dict[str, torch.Tensor] = {}
        #: Whether each parameter is trainable. The other values are buffers.
        self.parameters: dict[str, bool] = {}
        #: The first name of each tied one, by its later names.
        self.ties: dict[str, str] = {}

        parameters = dict(module.named_parameters(remove_duplicate=False))
        named = parameters | dict(module.named_buffers(remove_duplicate=False))
        if problems := [
            Problem(f"'{path}'", why) for path, x in named.items() if (why := _why_not_plain(x))
        ]:
            raise ConversionError(problems)
        first: dict[int, str] = {}
        for path, x in named.items():
            if first.setdefault(id(x), path) != path:
                self.ties[path] = first[id(x)]
                continue
            self.values[path] = _copy(x)
            if path in parameters and (x.is_floating_point() or x.is_complex()):
                self.parameters[path] = x.requires_grad
        #: The entries of the module's `state_dict()`, each as a tree of the cells' paths.
        self.state = self._describe_state(module, first)

    def paths(self) -> set[str]:
        return {*self.values, *self.ties}

    def adopt_constants(self, program: Program, module: torch.nn.Module) -> None:
        named = itertools.chain(module.named_parameters(), module.named_buffers())
        owners = {x.untyped_storage().data_ptr(): path for path, x in named if x.numel()}
        for place, x in enumerate(program.sources):
            if not isinstance(x, torch.Tensor):
                continue
            if why := _why_not_plain(x):
                raise refusal("a constant tensor", why)
            if path := owners.get(x.untyped_storage().data_ptr()):
                why = "it would not follow that one's changes; make the view in forward"
                raise refusal(f"a stored view of '{path}'", why)
            is_small = x.numel() <= _SMALL and x.isfinite().all()
            program.sources[place] = _copy(x) if is_small else self._add_constant(x)

    def _add_constant(self, x: torch.Tensor) -> str:
        x = _copy(x)
        for number in itertools.count():
            path = f"_constant_{number}"
            found = self.values.setdefault(path, x)
            if found is x or (found.dtype == x.dtype and torch.equal(found, x)):
                break
        return path

    def _describe_state(self, module: torch.nn.Module, paths: dict[int, str]) -> list[Any]:
        def cell(_: calls.Path, x: Any) -> calls.Json:
            if not isinstance(x, torch.Tensor):
                raise TypeError(f"it holds a {type(x).__name__}")
            path = key if key in self.ties else paths.get(id(x)) or self._add_constant(x)
            return {"path": path, "complex": x.is_complex()}

        entries: list[Any] = []
        for key, value in module.state_dict(keep_vars=True).items():
            try:
                entries.append([key, calls.describe(value, cell)])
            except TypeError as error:
                # PyTorch's `load_state_dict` asks for no other entry that is not a tensor.
                if key.endswith("_extra_state"):
                    raise refusal(f"'{key}'", f"{error}, which a model file cannot hold") from None
                entries.append([key, None])
        return entries
