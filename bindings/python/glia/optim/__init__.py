"""Optimizers, schedules of the learning rate, and what works on gradients between them."""

from glia.optim._gradients import GradientAccumulator, WeightAverage, clip_grad_norm, grad_norm
from glia.optim._optimizers import (
    LBFGS,
    SGD,
    Adagrad,
    Adam,
    AdamW,
    Broyden,
    Muon,
    Optimizer,
    RMSprop,
)
from glia.optim._schedules import Schedule
from glia.optim._schedules import ScheduleLike as ScheduleLike

# fmt: off
__all__ = [
    "LBFGS", "SGD", "Adagrad", "Adam", "AdamW", "Broyden", "GradientAccumulator", "Muon",
    "Optimizer", "RMSprop", "Schedule", "WeightAverage", "clip_grad_norm", "grad_norm",
]
# fmt: on
