"""Models from PyTorch, and back. PyTorch is imported only when one of these is called."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch

    from glia._torch.axes import DynamicAxes
    from glia.nn import Module


def from_torch(
    module: torch.nn.Module,
    example_args: Any,
    example_kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_axes: DynamicAxes | None = None,
) -> Module:
    """A copy of a PyTorch module as one of Glia's, for calls like the example.

    Each input's first axis may have any size, unless `dynamic_axes` lists the axes by argument, as
    in `{"x": [0, 2]}`. It raises a `NotImplementedError` with all that cannot be converted.
    """
    from glia._torch.conversion import convert
    from glia._torch.export import export

    return convert(export(module, example_args, example_kwargs, dynamic_axes))


def to_torch(model: Module) -> torch.nn.Module:
    """A copy of a Glia module as one of PyTorch's, through which PyTorch's gradients flow."""
    from glia._torch.wrapper import GliaModule

    return GliaModule(model)
