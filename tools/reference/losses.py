"""Losses with their reductions, weights and masks."""

from collections.abc import Callable
from functools import partial

import torch
from recorder import Draw, Recorder, booleans, given, integers, normal, uniform
from torch import Tensor
from torch.nn import functional as F

Loss = Callable[..., Tensor]


def reductions(loss: Loss, prediction: Tensor, target: Tensor) -> list[Tensor]:
    return [loss(prediction, target, reduction=kind) for kind in ("mean", "sum", "none")]


def weighted(
    loss: Loss, prediction: Tensor, target: Tensor, weight: Tensor, mask: Tensor
) -> Tensor:
    """With a weight per sample and a mask per element."""
    weights = weight.detach()[:, None] * mask
    return (weights * loss(prediction, target, reduction="none")).sum() / weights.sum()


def binary_cross_entropy(probability: Tensor, target: Tensor, reduction: str) -> Tensor:
    """PyTorch's has no second derivative by the target, so that is held fixed."""
    return F.binary_cross_entropy(probability, target.detach(), reduction=reduction)


def record_all(record: Recorder) -> None:
    add, values, fractions = record.function, normal(3, 4), uniform(0.05, 0.95, 3, 4)
    logits, labels = normal(3, 5, 4, scale=2), integers(0, 5, 3, 4)
    losses: dict[str, tuple[Loss, Draw, Draw]] = {
        "mse": (F.mse_loss, values, values),
        "l1": (F.l1_loss, values, values),
        "huber": (partial(F.huber_loss, delta=0.7), values, values),
        "bce": (binary_cross_entropy, fractions, fractions),
        "bce_with_logits": (F.binary_cross_entropy_with_logits, normal(3, 4, scale=4), fractions),
        "cross_entropy": (F.cross_entropy, logits, labels),
    }
    for name, (loss, *draws) in losses.items():
        add(name, partial(reductions, loss), *draws)
        add(f"{name}.weighted", partial(weighted, loss), *draws, uniform(0.5, 2, 3), booleans(3, 4))

    entropy, rows, weights = F.cross_entropy, normal(4, 5, scale=2), uniform(0.5, 2, 5)
    add("cross_entropy.rows", entropy, normal(3, 19, scale=2), integers(0, 19, 3))
    add("cross_entropy.vector", entropy, normal(5), given(3))
    add("cross_entropy.last_axis", lambda x, y: entropy(x.mT, y), normal(3, 4, 5), labels)
    add("cross_entropy.ignored", entropy, rows, given([1, -100, 4, 0]))
    add("cross_entropy.smoothed", partial(entropy, label_smoothing=0.2), logits, labels)
    add(
        "cross_entropy.every_option",
        lambda x, y, w: entropy(x, y, w.detach(), ignore_index=2, label_smoothing=0.1),
        rows,
        given([1, 2, 4, 0]),
        weights,
    )
    add("cross_entropy.probabilities", lambda x, y: entropy(x, torch.softmax(y, 1)), rows, rows)
    add(
        "cross_entropy.probabilities_options",
        lambda x, y, w: entropy(x, torch.softmax(y, 1), w.detach(), label_smoothing=0.1),
        rows,
        rows,
        weights,
    )
    add(
        "total_loss",
        lambda a, b, c, d: 0.3 * F.mse_loss(a, b) + 2 * F.l1_loss(c, d),
        *(values, values, normal(5), normal(5)),
    )
