"""Losses that Glia has too. Theirs are the means over all ranks' samples."""

from __future__ import annotations

from functools import partial
from typing import Any

import glia
from glia import Tensor
from glia._dispatch import apply
from glia._torch.aten.registry import Result, converts

_REDUCTIONS = "none", "mean", "sum"


def _elementwise(
    name: str, x: Tensor, target: Tensor, reduction: int, *extra: float, result: Result
) -> Any:
    shape = (x + target).shape
    x, target = (glia.broadcast_to(each.to(result.dtype), shape) for each in (x, target))
    return apply(name, x, target, *extra, _REDUCTIONS[reduction])


converts("mse_loss")(partial(_elementwise, "mse_loss"))
converts("huber_loss")(partial(_elementwise, "huber_loss"))


@converts("binary_cross_entropy")
def binary_cross_entropy(p: Tensor, target: Tensor, weight: Tensor | None, reduction: int) -> Any:
    if weight is None:
        return apply("binary_cross_entropy", p, target, _REDUCTIONS[reduction])
    losses = apply("binary_cross_entropy", p, target, "none") * weight
    return (losses, glia.mean(losses), glia.sum(losses))[reduction]


@converts("cross_entropy_loss")
def cross_entropy(
    logits: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignore_index: int,
    label_smoothing: float,
) -> Any:
    options = weight, ignore_index, label_smoothing, 1, _REDUCTIONS[reduction]
    return apply("cross_entropy", logits, target, *options)
