"""Losses, objectives and metrics, in the forms that the library calls."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias

from glia import _native
from glia._data import Batch, Feeder, as_tensor
from glia._ops.shaping import broadcast_to
from glia._settings import precision_named
from glia._tensor import Tensor
from glia.nn import Module

#: A name such as "mse", a dict of "type" and options, or a function of a prediction and its target.
Loss: TypeAlias = str | Mapping[str, Any] | Callable[[Tensor, Tensor], Tensor]
Objective: TypeAlias = Callable[[Batch], Tensor | Mapping[str, Tensor]]
Metric: TypeAlias = Callable[[Tensor, Tensor], Any]
Metrics: TypeAlias = Mapping[str, Metric] | Callable[[Tensor, Tensor], Mapping[str, Any]]
Precision: TypeAlias = Literal["full", "bfloat16", "tf32"]

#: The library's own form of these functions also knows masks, weights and labels.
_LOSS_NAMES = {
    "mse_loss": "mse",
    "l1_loss": "l1",
    "huber_loss": "huber",
    "relative_l2_loss": "relative_l2",
    "cross_entropy": "cross_entropy",
    "binary_cross_entropy": "binary_cross_entropy",
    "binary_cross_entropy_with_logits": "binary_cross_entropy_with_logits",
}


def _paired(target: Tensor, prediction: Tensor) -> Tensor:
    """A function of the user's would broadcast [n] against [n, 1], and nobody would notice."""
    is_off_by_one = (*target.shape, 1) == prediction.shape or target.shape == (*prediction.shape, 1)
    return target.reshape(prediction.shape) if is_off_by_one else target


class Criterion:
    """What a step minimises and measures."""

    def __init__(self, loss: Loss | None, objective: Objective | None, metrics: Metrics | None):
        if loss is not None and objective is not None:
            raise TypeError("give a loss or an objective, not both")
        if objective is not None and not callable(objective):
            raise TypeError(f"the objective must be a function of a batch, not {objective!r}")
        functions = metrics.values() if isinstance(metrics, Mapping) else [metrics]
        if metrics is not None and not all(map(callable, functions)):
            raise TypeError(f"metrics must be a function, or a dict of them, not {metrics!r}")
        package = str(getattr(loss, "__module__", "")).partition(".")[0]
        if package == "torch":
            raise TypeError('the loss must be a name such as "mse", or work on Glia\'s tensors')
        if package == "glia":
            loss = _LOSS_NAMES.get(getattr(loss, "__name__", ""), loss)
        self.loss: Any = dict(loss) if isinstance(loss, Mapping) else loss
        self._objective: Any = objective
        self._metrics: Any = metrics

    def feed(self, model: Module) -> Feeder:
        self._feeder = Feeder(
            model, has_objective=self._objective is not None, has_own_loss=callable(self.loss)
        )
        return self._feeder

    def options(self, clip_norm: float, compile: bool, precision: str | None) -> dict[str, Any]:
        # Python's collector cannot see a cycle that passes through the library.
        own = weakref.proxy(self)
        return {
            "loss": (lambda *pair: own._losses(*pair)) if callable(self.loss) else self.loss,
            "objective": None if self._objective is None else lambda batch: own._terms(batch),
            "metrics": None if self._metrics is None else lambda *pair: own._measure(*pair),
            "clip_norm": float(clip_norm),
            "compile": bool(compile),
            "precision": None if precision is None else precision_named(precision),
        }

    def _losses(self, prediction: Tensor, target: Tensor) -> Tensor:
        losses = self.loss(prediction, _paired(target, prediction))
        if not isinstance(losses, Tensor):
            raise TypeError(f"the loss must give a glia Tensor, not {type(losses).__name__}")
        if losses.ndim > 0 or prediction.ndim == 0:
            return losses
        if self._feeder.has_weights:
            raise _native.Error(
                "the loss gives one number, to which masks and weights cannot be applied; give the "
                "loss of each element or sample"
            )
        # So that batches count by their samples.
        return broadcast_to(losses, prediction.shape[:1])

    def _terms(self, batch: Batch) -> Batch:
        result = self._objective(batch)
        terms = dict(result) if isinstance(result, Mapping) else {"": result}
        for name, term in terms.items():
            if not isinstance(name, str) or not isinstance(term, Tensor):
                raise TypeError(
                    f"the objective must give a glia Tensor or a dict of them, not {result!r}"
                )
        return terms

    def _measure(self, prediction: Tensor, target: Tensor) -> Batch:
        target = _paired(target, prediction)
        if isinstance(self._metrics, Mapping):
            means = {name: metric(prediction, target) for name, metric in self._metrics.items()}
        elif not isinstance(means := self._metrics(prediction, target), Mapping):
            means = {getattr(self._metrics, "__name__", "metric"): means}
        return {str(name): as_tensor(mean) for name, mean in means.items()}
