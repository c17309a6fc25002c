"""Embeddings, and bags of them."""

from __future__ import annotations

import glia
from glia import DType, Tensor
from glia._torch.aten.moving import moves
from glia._torch.aten.operands import with_gradient_of
from glia._torch.aten.registry import Unsupported, converts

_MEAN, _MAX = 1, 2


@moves("embedding")
def embedding(
    table: Tensor, ids: Tensor, padding_id: int, scale_by_frequency: bool, sparse: bool = False
) -> Tensor:
    rows = glia.index_select(table, 0, ids)
    if scale_by_frequency:
        uses = glia.index_add(
            glia.zeros([table.shape[0]], DType.int64), 0, ids, glia.ones(ids.shape, DType.int64)
        )
        counts = glia.unsqueeze(glia.index_select(uses, 0, ids), -1).to(table.dtype)
        rows = with_gradient_of(rows / counts, rows)
    if padding_id < 0:
        return rows
    return glia.where(glia.unsqueeze(ids == padding_id, -1), glia.detach(rows), rows)


@converts("_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(
    table: Tensor,
    ids: Tensor,
    offsets: Tensor,
    scale_by_frequency: bool,
    mode: int,
    sparse: bool,
    weights: Tensor | None,
    include_last_offset: bool,
    padding_id: int,
) -> tuple[Tensor, None, None, None]:
    if scale_by_frequency:
        raise Unsupported("scale_grad_by_freq is set")
    count = offsets.shape[0] - include_last_offset
    rows = glia.index_select(table, 0, ids)
    if weights is not None:
        rows = rows * glia.unsqueeze(weights, 1)
    bags = glia.searchsorted(offsets.to(DType.int64), glia.arange(ids.shape[0]), right=True) - 1
    # Padding goes into one more bag, which is dropped.
    bags = glia.where(ids == padding_id, count, bags)
    combined = (glia.segment_max if mode == _MAX else glia.segment_sum)(rows, bags, count + 1)
    if mode == _MEAN:
        sizes = glia.segment_sum(glia.ones([ids.shape[0], 1], DType.int64), bags, count + 1)
        combined = combined / glia.maximum(sizes, 1).to(table.dtype)
    return glia.slice(combined, 0, 0, count), None, None, None
