"""A Glia module as one of PyTorch's, with derivatives of any order."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

import glia
from glia._complex import ComplexTensor
from glia._tensor import Parameter, Tensor
from glia._torch import calls
from glia._torch.values import from_torch_tensor, to_torch_tensor
from glia._trees import flatten, unflatten
from glia.nn import Module


@dataclass(eq=False)
class _History:
    """Results that Glia has computed from `xs`, each of which stands for a tensor of PyTorch's."""

    xs: list[Tensor]
    ys: list[Tensor]
    #: The call of the module whose derivative this is.
    origin: _History | None = None


#: For each Glia module, the calls that PyTorch may still differentiate.
_open_calls: weakref.WeakKeyDictionary[Module, weakref.WeakSet[_History]]
_open_calls = weakref.WeakKeyDictionary()


def _pytorchs_grad_mode() -> AbstractContextManager[None]:
    return glia.enable_grad() if torch.is_grad_enabled() else glia.no_grad()


class _Bridge(torch.autograd.Function):  # type: ignore[misc]
    """Gives PyTorch the results of a history. Their gradient is the result of another history."""

    @staticmethod
    def forward(ctx: Any, history: _History, *sources: torch.Tensor) -> Any:
        ctx.history = history
        ctx.save_for_backward(*sources)
        ctx.set_materialize_grads(False)
        return tuple(to_torch_tensor(y).to(sources[0].device) for y in history.ys)

    @staticmethod
    def backward(ctx: Any, *given: torch.Tensor | None) -> Any:
        sources, history, wanted = list(ctx.saved_tensors), ctx.history, ctx.needs_input_grad[1:]
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            ctx.history = None
        ys, cotangents = [], []
        with glia.enable_grad():
            for y, each in zip(history.ys, given, strict=True):
                if each is not None:
                    # Watching a result lets one without history have a gradient of zero.
                    ys.append(glia.watch(y))
                    cotangents.append(glia.watch(from_torch_tensor(each).to(y.device)))
                    sources.append(each)
        targets = [x for x, is_wanted in zip(history.xs, wanted, strict=True) if is_wanted]
        with _pytorchs_grad_mode():
            gradients = glia.vjp(ys, targets, cotangents)
        derivative = _History(history.xs + cotangents, gradients, history)
        results = iter(_Bridge.apply(derivative, *sources))
        return None, *(next(results) if is_wanted else None for is_wanted in wanted)


def _map_arrays(function: Callable[[Any], Any], tree: Any) -> Any:
    arrays = (function(x) for _, x in calls.leaves(tree) if calls.is_array(x))
    return calls.with_arrays(tree, arrays)


def _joined(tree: Any, twins: dict[int, torch.Tensor]) -> Any:
    def twin(y: Any) -> torch.Tensor:
        is_complex = isinstance(y, ComplexTensor)
        return torch.complex(twin(y.real), twin(y.imag)) if is_complex else twins[id(y)]

    return _map_arrays(twin, tree)


class GliaModule(torch.nn.Module):  # type: ignore[misc]
    """What `glia.to_torch` gives. Its parameters and buffers have the Glia module's names."""

    def __init__(self, model: Module) -> None:
        if not isinstance(model, Module):
            raise TypeError(f"to_torch takes a glia.nn.Module, not a {type(model).__name__}")
        super().__init__()
        self._model = model.clone()
        self.training = model.training
        twins: dict[int, torch.Tensor] = {}
        for path, cell in self._model._cells():
            twin = to_torch_tensor(cell)
            if isinstance(cell, Parameter):
                twin = torch.nn.Parameter(twin, cell.trainable)
            registry, name = self._place_of(path, cell)
            registry[name] = twins.setdefault(cell.id, twin)

    def train(self, mode: bool = True) -> Any:
        self._model.train(mode)
        return super().train(mode)

    def extra_repr(self) -> str:
        return self._model._title()

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        self._update_cells()
        cells = self._pairs()
        xs: list[Tensor] = [cell for cell, twin in cells if twin.requires_grad]
        sources = [twin for _, twin in cells if twin.requires_grad]
        device = cells[0][0].device if cells else "cpu"

        def lend(x: Any) -> Any:
            if not isinstance(x, torch.Tensor):
                return x
            if x.is_complex():
                return ComplexTensor(lend(x.real), lend(x.imag))
            value = from_torch_tensor(x).to(device)
            if x.requires_grad:
                xs.append(value := glia.watch(value))
                sources.append(x)
            return value

        with _pytorchs_grad_mode():
            given, named = _map_arrays(lend, (args, kwargs))
            ys, structure = flatten(self._model(*given, **named))
            # A result that is a cell must keep the value that it has now.
            ys = [glia.tensor(y) for y in ys]
        for cell, twin in cells:
            if not isinstance(cell, Parameter):
                twin.copy_(to_torch_tensor(cell))

        history = _History(xs, ys)
        _open_calls.setdefault(self._model, weakref.WeakSet()).add(history)
        results: Sequence[torch.Tensor] = (
            _Bridge.apply(history, *sources) if sources else [*map(to_torch_tensor, ys)]
        )
        return _joined(unflatten(structure, ys), dict(zip(map(id, ys), results, strict=True)))

    def _place_of(self, path: str, cell: Tensor) -> tuple[dict[str, torch.Tensor], str]:
        *steps, name = path.split(".")
        holder = self
        for step in steps:
            holder = holder._modules.get(step) or holder._modules.setdefault(
                step, torch.nn.Module()
            )
        return holder._parameters if isinstance(cell, Parameter) else holder._buffers, name

    def _pairs(self) -> list[tuple[Any, torch.Tensor]]:
        """Each of Glia's cells, with its twin in PyTorch."""
        cells = [*self._model.named_parameters(), *self._model.named_buffers()]
        places = [(cell, *self._place_of(path, cell)) for path, cell in cells]
        return [(cell, registry[name]) for cell, registry, name in places]

    def _update_cells(self) -> None:
        """Gives Glia's cells the values that PyTorch's have now."""
        values = [from_torch_tensor(twin) for _, twin in self._pairs()]
        changed = [
            place
            for place, ((cell, twin), value) in enumerate(zip(self._pairs(), values, strict=True))
            if cell.dtype != value.dtype
            or getattr(cell, "trainable", False) != twin.requires_grad
            or not np.array_equal(cell.numpy(), value.numpy())
        ]
        # Glia differentiates by a parameter only while that keeps its value.
        if changed and _open_calls.get(self._model):
            self._model = self._model.clone()
        pairs = self._pairs()
        for place in changed:
            cell, twin = pairs[place]
            if cell.dtype != values[place].dtype:
                self._model.to(values[place].dtype)
            cell.assign(values[place].to(cell.device))
            if isinstance(cell, Parameter):
                cell.trainable = twin.requires_grad
