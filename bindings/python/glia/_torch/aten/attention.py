"""Attention and dropout."""

from __future__ import annotations

from typing import Any

import glia
from glia import DType, Tensor
from glia._torch.aten.moving import Count
from glia._torch.aten.registry import converts


def _with_heads(x: Tensor, heads: Count) -> Tensor:
    """Repeats each head of keys or values for its group of queries."""
    *batch, groups, length, width = x.shape
    repeated = [*batch, groups, heads // groups, length, width]
    return glia.flatten(glia.broadcast_to(glia.unsqueeze(x, -3), repeated), -4, -3)


@converts("scaled_dot_product_attention")
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    *,
    scale: float | None,
    enable_gqa: bool,
) -> Tensor:
    if enable_gqa:
        key, value = (_with_heads(each, query.shape[-3]) for each in (key, value))
    if mask is not None and mask.dtype != DType.bool:
        mask = mask.to(query.dtype)
    return glia.scaled_dot_product_attention(
        query, key, value, mask=mask, is_causal=is_causal, dropout_p=dropout_p, scale=scale
    )


@converts("_scaled_dot_product_flash_attention_for_cpu")
def flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *options: Any,
    attn_mask: Tensor | None,
    scale: float | None,
) -> tuple[Tensor, None]:
    """PyTorch's own decomposition gives something else in place of the second result."""
    dropout_p, is_causal = options
    y = attention(query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=True)
    return y, None


@converts("native_dropout")
def dropout(x: Tensor, p: float, train: bool | None) -> tuple[Tensor, None]:
    return x if train is False else glia.dropout(x, p), None
