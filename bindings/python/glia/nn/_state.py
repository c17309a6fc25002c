"""A module's weights by name, in a form that PyTorch takes too."""

from __future__ import annotations

from typing import Any, NamedTuple

from glia import _native
from glia._tensor import Cell, Tensor


class Weight(Tensor):
    """A cell's value, which PyTorch's functions read as a tensor of their own."""

    __slots__ = ()

    @staticmethod
    def of(cell: Cell) -> Weight:
        weight = Weight.__new__(Weight)
        _native.Value.__init__(weight, cell.detach(), "tensor")
        return weight

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        import torch

        def converted(x: Any) -> Any:
            if type(x) in (list, tuple):
                return type(x)(map(converted, x))
            if not isinstance(x, Weight):
                return x
            return torch.tensor(x.numpy(), dtype=getattr(torch, x._dtype))

        options = {name: converted(value) for name, value in (kwargs or {}).items()}
        return function(*converted(args), **options)


class StateDict(dict[str, Any]):
    """The weights, and by their modules' paths the signatures without which they mean nothing."""

    signatures: dict[str, dict[str, Any]]


class Mismatch(NamedTuple):
    """The names that only the model has, and those that only the state had."""

    missing_keys: list[str]
    unexpected_keys: list[str]
