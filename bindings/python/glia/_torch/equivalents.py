"""Other ways to write those of PyTorch's functions that would fix a size, copy, or not trace."""

from __future__ import annotations

import inspect
from typing import Any

import torch
from torch.nn import functional
from torch.utils._pytree import tree_leaves

from glia._torch import placeholders

_SIGNATURE = inspect.signature(functional.multi_head_attention_forward)
_BY_SIZE = "use_mm_for_euclid_dist_if_necessary"
_UNUSUAL = ("add_zero_attn", "need_weights", "use_separate_proj_weight")
_UNUSUAL_TENSORS = ("bias_k", "bias_v", "static_k", "static_v")


def _multi_head_attention(*args: Any, **kwargs: Any) -> Any:
    """The usual self-attention with the batch first. PyTorch's own order costs five copies."""
    bound = _SIGNATURE.bind(*args, **kwargs)
    bound.apply_defaults()
    given = bound.arguments
    x, mask, padding = given["query"], given["attn_mask"], given["key_padding_mask"]
    if (
        not (x is given["key"] is given["value"] and x.dim() == 3)
        or any(given[name] for name in _UNUSUAL)
        or any(given[name] is not None for name in _UNUSUAL_TENSORS)
        or any(m is not None and (m.dim(), m.dtype) != (2, x.dtype) for m in (mask, padding))
        or (given["is_causal"] and mask is None)
    ):
        return functional.multi_head_attention_forward(*args, **kwargs)

    is_causal = given["is_causal"] and padding is None
    if padding is not None:
        mask = padding[:, None, None] if mask is None else padding[:, None, None] + mask
    packed = functional.linear(x.transpose(0, 1), given["in_proj_weight"], given["in_proj_bias"])
    heads = packed.unflatten(2, (3, given["num_heads"], -1)).permute(2, 0, 3, 1, 4)
    mixed: torch.Tensor = functional.scaled_dot_product_attention(
        *heads.unbind(),
        attn_mask=None if is_causal else mask,
        dropout_p=given["dropout_p"] if given["training"] else 0.0,
        is_causal=is_causal,
    )
    joined = mixed.transpose(1, 2).flatten(2)
    y = functional.linear(joined, given["out_proj_weight"], given["out_proj_bias"])
    return y.transpose(0, 1), None


def _max_pool1d(
    input: torch.Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> torch.Tensor:
    options = (1, kernel_size), (1, stride or kernel_size), (0, padding), (1, dilation)
    pairs = [(first, *tree_leaves(own)) for first, own in options]
    return torch.max_pool2d(input.unsqueeze(-2), *pairs, ceil_mode).squeeze(-2)


def _take_along_dim(input: torch.Tensor, indices: torch.Tensor, dim: int | None = None) -> Any:
    if dim is None:
        input, indices, dim = input.flatten(), indices.flatten(), 0
    size = input.shape[dim]

    def without_axis(x: torch.Tensor) -> list[Any]:
        return [1 if axis == dim % x.dim() else n for axis, n in enumerate(x.shape)]

    shape = list(torch.broadcast_shapes(without_axis(input), without_axis(indices)))
    shape[dim] = -1
    wrapped = torch.where(indices < 0, indices + size, indices)
    return input.expand(shape).gather(dim, wrapped.expand(shape))


def _linspace(start: Any, end: Any, steps: Any, **options: Any) -> Any:
    if not isinstance(steps, torch.SymInt) or any(map(torch.is_tensor, (start, end))):
        return torch.linspace(start, end, steps, **options)
    like = torch.linspace(start, end, 2, **options)
    points = placeholders.linspace(start, end, steps, dtype=like.dtype, device=like.device)
    return points.requires_grad_() if like.requires_grad else points


def _cdist(x1: Any, x2: Any, p: float = 2.0, compute_mode: str = _BY_SIZE) -> Any:
    """PyTorch chooses between two formulas by the sizes. The example's serves for all."""
    if compute_mode == _BY_SIZE:
        rows = (x.shape[-2] for x in (x1, x2))
        is_large = any((n if isinstance(n, int) else n.node.hint) > 25 for n in rows)
        compute_mode = "use_mm_for_euclid_dist" if is_large else "donot_use_mm_for_euclid_dist"
    return torch.cdist(x1, x2, p, compute_mode)


def _without_gradients(function: Any, *names: str) -> Any:
    """Every real input of a trace has history, which PyTorch refuses in these arguments."""
    signature = inspect.signature(function)

    def call(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs).arguments
        has_gradients = function is functional.cross_entropy and given["target"].is_floating_point()
        for name in () if has_gradients else names:
            if getattr(given.get(name), "requires_grad", False):
                given[name] = given[name].detach()
        return function(**given)

    return call


_NOT_DIFFERENTIABLE = {
    functional.batch_norm: ("running_mean", "running_var"),
    functional.binary_cross_entropy: ("weight",),
    functional.binary_cross_entropy_with_logits: ("weight", "pos_weight"),
    functional.cross_entropy: ("weight",),
    functional.instance_norm: ("running_mean", "running_var"),
    functional.multi_margin_loss: ("weight",),
    functional.nll_loss: ("weight",),
    functional.soft_margin_loss: ("target",),
}

equivalents: dict[Any, Any] = {
    **{each: _without_gradients(each, *names) for each, names in _NOT_DIFFERENTIABLE.items()},
    torch.cdist: _cdist,
    torch.linspace: _linspace,
    functional.multi_head_attention_forward: _multi_head_attention,
    **dict.fromkeys((functional.max_pool1d, torch.max_pool1d), _max_pool1d),
    **dict.fromkeys((torch.take_along_dim, torch.Tensor.take_along_dim), _take_along_dim),
}
