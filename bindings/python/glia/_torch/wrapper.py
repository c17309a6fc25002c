"""A Glia module as one of PyTorch's, with derivatives of any order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

import glia
from glia._complex import ComplexTensor
from glia._tensor import Cell, Parameter, Tensor
from glia._torch import calls
from glia._torch.values import from_torch_tensor, to_torch_tensor
from glia._trees import flatten, unflatten
from glia.nn import Module


class _Bridge(torch.autograd.Function):  # type: ignore[misc]
    """Gives PyTorch the `ys` that Glia has computed from `xs`, which stand for the `sources`.

    A gradient is computed from the same `xs` and the cotangents, so it is such a bridge too.
    """

    @staticmethod
    def forward(ctx: Any, xs: list[Tensor], ys: list[Tensor], *sources: torch.Tensor) -> Any:
        ctx.xs, ctx.ys = xs, ys
        ctx.save_for_backward(*sources)
        ctx.set_materialize_grads(False)
        return tuple(to_torch_tensor(y).to(sources[0].device) for y in ys)

    @staticmethod
    def backward(ctx: Any, *given: torch.Tensor | None) -> Any:
        sources = ctx.saved_tensors
        used = [(y, each) for y, each in zip(ctx.ys, given, strict=True) if each is not None]
        wanted = ctx.needs_input_grad[2:]
        with glia.enable_grad():
            cotangents = [_watched(each, y) for y, each in used]
            # Watching a result again lets one without history have a gradient of zero.
            ys = [glia.watch(y) for y, _ in used]
            targets = [x for x, is_wanted in zip(ctx.xs, wanted, strict=True) if is_wanted]
            with glia.enable_grad() if torch.is_grad_enabled() else glia.no_grad():
                gradients = glia.vjp(ys, targets, cotangents)
        bridged = iter(
            _bridge(ctx.xs + cotangents, gradients, [*sources, *(each for _, each in used)])
        )
        return None, None, *(next(bridged) if is_wanted else None for is_wanted in wanted)


def _bridge(
    xs: list[Tensor], ys: list[Tensor], sources: Sequence[torch.Tensor]
) -> list[torch.Tensor]:
    return list(_Bridge.apply(xs, ys, *sources)) if sources else [*map(to_torch_tensor, ys)]


def _watched(x: torch.Tensor, like: Tensor | None = None) -> Tensor:
    value = from_torch_tensor(x)
    value = value if like is None else value.to(like.device)
    return glia.watch(value) if x.requires_grad else value


def _with_complex(tree: Any, make: Callable[[Tensor], torch.Tensor]) -> Any:
    def convert(x: Any) -> torch.Tensor:
        is_complex = isinstance(x, ComplexTensor)
        return torch.complex(make(x.real), make(x.imag)) if is_complex else make(x)

    return calls.with_arrays(tree, (convert(x) for _, x in calls.leaves(tree) if calls.is_array(x)))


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
            *steps, name = path.split(".")
            holder = self
            for step in steps:
                if step not in holder._modules:
                    holder._modules[step] = torch.nn.Module()
                holder = holder._modules[step]
            if isinstance(cell, Parameter):
                twin = torch.nn.Parameter(to_torch_tensor(cell), cell.trainable)
                holder._parameters[name] = twins.setdefault(cell.id, twin)
            else:
                holder._buffers[name] = twins.setdefault(cell.id, to_torch_tensor(cell))

    def train(self, mode: bool = True) -> Any:
        self._model.train(mode)
        return super().train(mode)

    def extra_repr(self) -> str:
        return self._model._title()

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        cells = self._update_cells()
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

        with glia.enable_grad() if torch.is_grad_enabled() else glia.no_grad():
            arrays = (lend(x) for _, x in calls.leaves((args, kwargs)) if calls.is_array(x))
            given, named = calls.with_arrays((args, kwargs), arrays)
            ys, structure = flatten(self._model(*given, **named))
        for cell, twin in cells:
            if not isinstance(cell, Parameter):
                twin.copy_(to_torch_tensor(cell))
        twins = dict(zip(map(id, ys), _bridge(xs, ys, sources), strict=True))
        return _with_complex(unflatten(structure, ys), lambda y: twins[id(y)])

    def _update_cells(self) -> list[tuple[Cell, torch.Tensor]]:
        """Gives Glia's cells the values that PyTorch's have now."""
        pairs = []
        for path, cell in [*self._model.named_parameters(), *self._model.named_buffers()]:
            *steps, name = path.split(".")
            holder = self
            for step in steps:
                holder = holder._modules[step]
            twin = (holder._parameters if isinstance(cell, Parameter) else holder._buffers)[name]
            value = from_torch_tensor(twin)
            if value.dtype != cell.dtype:
                self._model.to(value.dtype)
            cell.assign(value.to(cell.device))
            if isinstance(cell, Parameter):
                cell.trainable = twin.requires_grad
            pairs.append((cell, twin))
        return pairs
