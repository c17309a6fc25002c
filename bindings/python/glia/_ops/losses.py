"""Losses. The prediction and the target have the same shape: nothing broadcasts.

`sample_weight` and `mask` line up with the leading axes of the losses. The mean divides by the sum
of the weights that the mask keeps.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, Protocol

from glia._promotion import as_tensor, floating, named, operation, optional, stored_as, tensors
from glia._tensor import Tensor, TensorLike

__all__ = [
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "cross_entropy", "crps_loss",
    "gaussian_nll_loss", "huber_loss", "l1_loss", "mse_loss", "quantile_loss", "relative_l2_loss",
]  # fmt: skip

_Reduction = Literal["mean", "sum", "none"]


def _reduced(
    name: str, inputs: Sequence[Any], reduction: str, sample_weight: Any, mask: Any
) -> Tensor:
    weight = None if sample_weight is None else stored_as(sample_weight, inputs[0])
    return operation(name, *inputs, reduction, weight, optional(mask))


class _PlainLoss(Protocol):
    def __call__(
        self,
        prediction: TensorLike,
        target: TensorLike,
        *,
        reduction: _Reduction = "mean",
        sample_weight: TensorLike | None = None,
        mask: TensorLike | None = None,
    ) -> Tensor: ...


def _plain(name: str, doc: str) -> _PlainLoss:
    def function(
        prediction: TensorLike,
        target: TensorLike,
        *,
        reduction: _Reduction = "mean",
        sample_weight: TensorLike | None = None,
        mask: TensorLike | None = None,
    ) -> Tensor:
        inputs = tensors(prediction, target, least="float32")
        return _reduced(name, inputs, reduction, sample_weight, mask)

    return named(function, name, doc)


mse_loss = _plain("mse_loss", "The squared error.")
l1_loss = _plain("l1_loss", "The absolute error.")
relative_l2_loss = _plain("relative_l2_loss", "The norm of each sample's error over its target's.")
binary_cross_entropy = _plain("binary_cross_entropy", "The cross-entropy of probabilities.")
binary_cross_entropy_with_logits = _plain(
    "binary_cross_entropy_with_logits", "`binary_cross_entropy` of `sigmoid(prediction)`."
)


def huber_loss(
    prediction: TensorLike,
    target: TensorLike,
    delta: float = 1,
    *,
    reduction: _Reduction = "mean",
    sample_weight: TensorLike | None = None,
    mask: TensorLike | None = None,
) -> Tensor:
    """Half the squared error up to `delta`, and linear beyond it."""
    inputs = [*tensors(prediction, target, least="float32"), delta]
    return _reduced("huber_loss", inputs, reduction, sample_weight, mask)


def quantile_loss(
    prediction: TensorLike,
    target: TensorLike,
    level: float,
    *,
    reduction: _Reduction = "mean",
    sample_weight: TensorLike | None = None,
    mask: TensorLike | None = None,
) -> Tensor:
    """The pinball loss, which is least at that quantile of the targets."""
    inputs = [*tensors(prediction, target, least="float32"), level]
    return _reduced("quantile_loss", inputs, reduction, sample_weight, mask)


def gaussian_nll_loss(
    mean: TensorLike,
    target: TensorLike,
    variance: TensorLike,
    *,
    reduction: _Reduction = "mean",
    sample_weight: TensorLike | None = None,
    mask: TensorLike | None = None,
) -> Tensor:
    """The negative log-likelihood of a normal distribution, without its constant."""
    inputs = tensors(mean, target, variance, least="float32")
    return _reduced("gaussian_nll_loss", inputs, reduction, sample_weight, mask)


def crps_loss(
    mean: TensorLike,
    target: TensorLike,
    deviation: TensorLike,
    *,
    reduction: _Reduction = "mean",
    sample_weight: TensorLike | None = None,
    mask: TensorLike | None = None,
) -> Tensor:
    """The continuous ranked probability score of a normal distribution."""
    inputs = tensors(mean, target, deviation, least="float32")
    return _reduced("crps_loss", inputs, reduction, sample_weight, mask)


def cross_entropy(
    logits: TensorLike,
    target: TensorLike,
    *,
    weight: TensorLike | None = None,
    ignore_index: int = -100,
    label_smoothing: float = 0,
    dim: int = 1,
    reduction: _Reduction = "mean",
    sample_weight: TensorLike | None = None,
    mask: TensorLike | None = None,
) -> Tensor:
    """The target holds class indices, or probabilities in the shape of the logits."""
    scores, classes = floating(logits), as_tensor(target)
    if classes.dtype.is_floating:
        scores, classes = tensors(scores, target)
    weights = None if weight is None else stored_as(weight, scores)
    inputs = [scores, classes, weights, ignore_index, label_smoothing, dim]
    return _reduced("cross_entropy", inputs, reduction, sample_weight, mask)
