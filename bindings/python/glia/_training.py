"""Training a model on a data set."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from glia import _native, dist
from glia._callbacks import AnyCallback, Run
from glia._criterion import Criterion, Loss, Metrics, Objective, Precision
from glia._data import Data, Dataset
from glia._files import Path, require
from glia._history import History
from glia.nn import Module
from glia.optim import Adam, Optimizer, Schedule, ScheduleLike


@dataclass(frozen=True)
class Checkpoint:
    """Where and when `train` saves all that it needs to go on exactly.

    Without an interval it saves after each epoch. It always saves at the end, and on Ctrl-C.
    """

    path: Path
    #: Goes on from the file if it exists, which is otherwise refused.
    resume: bool = False
    every_epochs: int = 0
    every_steps: int = 0
    every_minutes: float = 0
    #: Whether SIGTERM and SIGUSR1, which schedulers send, end training with `Terminated`.
    on_signal: bool = False
    #: Whatever else must not change in a resume, such as the version of the data.
    identity: dict[str, Any] | None = None


def train(
    model: Module,
    data: Data | Dataset,
    optimizer: Optimizer | None = None,
    *,
    epochs: int | None = None,
    steps: int | None = None,
    batch_size: int = 32,
    loss: Loss | None = None,
    objective: Objective | None = None,
    validation: Data | Dataset | float | None = None,
    metrics: Metrics | None = None,
    schedule: ScheduleLike | None = None,
    clip_norm: float = 0,
    accumulate: int = 1,
    shuffle: bool = True,
    seed: int | None = None,
    compile: bool = True,
    precision: Precision | None = None,
    average: float | Mapping[str, Any] | None = None,
    callbacks: Iterable[AnyCallback] = (),
    checkpoint: Checkpoint | Path | None = None,
    progress: bool | None = None,
    comm: dist.Comm | None = None,
    local_data: bool = False,
) -> History:
    """Trains a model in a compiled loop, by default for one epoch with Adam.

    `data` and `validation` are `(inputs, targets)`, a dict of arrays, an xarray data set or a
    `Dataset`; `validation` may also be the fraction of `data` to hold out. Ctrl-C ends the present
    step, writes any checkpoint, and raises KeyboardInterrupt, whose `history` has the run so far.
    """
    if checkpoint is not None and not isinstance(checkpoint, Checkpoint):
        checkpoint = Checkpoint(checkpoint)
    run = Run(progress, checkpoint is not None and checkpoint.on_signal)
    plain = {
        "epochs": epochs or 0,
        "steps": steps or 0,
        "batch_size": batch_size,
        "accumulate": accumulate,
        "shuffle": shuffle,
        "seed": seed,
        "local_data": local_data,
        "average": {"decay": average} if isinstance(average, int | float) else average,
        "checkpoint": None if checkpoint is None else asdict(checkpoint) | run.signal_option,
        "schedule": None if callable(schedule) else schedule,
    }
    require(model, Module, "the model")
    optimizer = Adam(model.parameters()) if optimizer is None else optimizer
    require(optimizer, Optimizer, "the optimizer")
    if epochs == 0 or steps == 0:
        raise _native.Error("train: epochs and steps must be at least 1, or None for no limit")
    if metrics is not None and validation is None:
        raise _native.Error(
            "train: metrics are measured on the validation data, but there are none"
        )

    run.model, run.optimizer = model, optimizer
    with run, nullcontext() if comm is None else dist.data_parallel(model, comm) as ranks:
        criterion = Criterion(loss, objective, metrics)
        feeder = criterion.feed(model)
        samples = feeder.dataset(data)
        if loss is None and feeder.has_labels:
            criterion.loss = "cross_entropy"
        held_out: _native.Dataset | None
        if isinstance(validation, int | float | np.number):
            # Every rank, and every resume, must hold out the same samples.
            samples, held_out = samples.split(float(validation), abs(int(seed or 0)))
        else:
            held_out = None if validation is None else feeder.dataset(validation)
        options = criterion.options(clip_norm, compile, precision) | {
            "plain": {name: value for name, value in plain.items() if value is not None},
            "validation": held_out,
            "schedule": Schedule(schedule)._handle() if callable(schedule) else None,
            "callbacks": run.callbacks(callbacks),
        }
        history = History()._take(
            _native.train(model._handle(), samples, optimizer._handle(), options)
        )
        run.agree(ranks)
    run.finish(history, None if checkpoint is None else os.fspath(checkpoint.path))
    return history
