"""Training on one batch at a time."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NoReturn

from glia import _native, dist
from glia._criterion import Criterion, Loss, Metrics, Objective, Precision
from glia._data import Batch, Data
from glia._files import Path, require
from glia._history import to_numbers
from glia._tensor import Parameter, tensor
from glia.nn import Module
from glia.nn._builtin import wrap
from glia.optim import Optimizer


@dataclass(frozen=True)
class StepResult:
    """Means over the samples of all ranks. The terms add up to the loss."""

    loss: float
    terms: dict[str, float] = field(default_factory=dict)
    #: Only `evaluate` gives them.
    metrics: dict[str, Any] = field(default_factory=dict)


def _adopted(handle: _native.Optimizer, parameters: list[Parameter]) -> Optimizer:
    """An optimizer that the library has made, as one of its own class."""
    name = handle.config()["type"]
    kinds = {vars(kind).get("_type"): kind for kind in Optimizer.__subclasses__()}
    optimizer = object.__new__(kinds.get(name, Optimizer))
    vars(optimizer).update(_optimizer=handle, _parameters=parameters, _own_schedule=None)
    return optimizer


class Trainer:
    """Takes a compiled step on each batch that a program hands in.

    A call that raises leaves the model and the optimizer as they were. Given a path, it goes on
    with the file's model, optimizer and settings.
    """

    def __init__(
        self,
        model: Module | Path,
        optimizer: Optimizer | None = None,
        *,
        loss: Loss | None = None,
        objective: Objective | None = None,
        metrics: Metrics | None = None,
        clip_norm: float = 0,
        compile: bool = True,
        precision: Precision | None = None,
    ) -> None:
        self._criterion = Criterion(loss, objective, metrics)
        options = self._criterion.options(clip_norm, compile, precision)
        #: While the first step may yet bring labels, the options that would suit those.
        self._for_labels: dict[str, Any] | None = None
        if isinstance(model, str | os.PathLike):
            if optimizer is not None:
                raise TypeError("an optimizer needs a module; open the file with glia.load_model")
            self._native = _native.Trainer(os.fsdecode(model), options)
            model = wrap(self._native.model())
        else:
            require(model, Module, "the model")
            if optimizer is not None:
                require(optimizer, Optimizer, "the optimizer")
            handle = None if optimizer is None else optimizer._handle()
            self._native = _native.Trainer(model._handle(), handle, options)
            if loss is None and objective is None and model.signature is None:
                self._for_labels = options | {"loss": "cross_entropy"}
        self._model, self._optimizer = model, optimizer
        self._feeder = self._criterion.feed(model)
        self._ranks: dist.Communicator | None = None
        self._lock = threading.Lock()

    @property
    def model(self) -> Module:
        return self._model

    @property
    def optimizer(self) -> Optimizer:
        """The one that was given, or else the one that the model's file or signature records."""
        if self._optimizer is None:
            with self._turn():
                self._optimizer = _adopted(*self._native.optimizer())
        return self._optimizer

    def step(self, batch: Data) -> StepResult:
        """One optimizer step. Gives the loss before it, and raises if that is not finite."""
        with self._turn():
            share = self._share(batch)
            result = self._native.step(*share)
            self._for_labels = None
        return StepResult(result.loss, dict(result.terms))

    def evaluate(self, batch: Data) -> StepResult:
        """The loss and the metrics in evaluation mode. It changes nothing."""
        with self._turn():
            tensors, fault = self._share(batch)
            try:
                result = self._native.evaluate(tensors)
            except _native.InputError as error:
                # An empty batch has told the other ranks.
                raise _native.InputError(fault) if fault else error from None
        return StepResult(result.loss, dict(result.terms), to_numbers(result.metrics))

    def fit_signature(self, batch: Data) -> None:
        """Measures the normalisation on more typical samples than the first step would have."""
        with self._turn():
            share = self._share(batch)
            self._native.fit_signature(*share)

    def set_parameters(self, flat: Any) -> None:
        """Sets all weights from one vector."""
        with self._turn():
            self._native.set_parameters(tensor(flat))

    def save(self, path: Path) -> None:
        """Saves the model, and all with which `Trainer(path)` goes on as this one would."""
        with self._turn():
            self._native.save(os.fsdecode(path))

    def distribute(self, comm: dist.Comm) -> None:
        """Gives all ranks the root's state. Then all make each call, with samples of their own."""
        with self._turn():
            self._ranks = dist._join(comm)
            self._native.distribute(self._ranks._native)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Trainer goes on from the file that `save` writes; its model pickles")

    def __repr__(self) -> str:
        ranks = "" if self._ranks is None else f" on {self._ranks.size} ranks"
        return f"<Trainer of a {type(self._model).__name__}{ranks}>"

    @contextmanager
    def _turn(self) -> Iterator[None]:
        if not self._lock.acquire(blocking=False):
            raise RuntimeError("a Trainer takes one call at a time, and is in another")
        try:
            yield
        except BaseException:
            if self._ranks is not None:
                dist._failed.add(self._ranks)
            raise
        finally:
            self._lock.release()

    def _share(self, batch: Data) -> tuple[Batch, str]:
        """This rank's batch, or else the fault that all ranks are to raise."""
        try:
            share = self._feeder.batch(batch), ""
        except Exception as error:
            if self._ranks is None:
                raise
            share = {}, dist._describe(error)
        if self._for_labels is not None:
            self._look_for_labels(self._for_labels)
        return share

    def _look_for_labels(self, options: dict[str, Any]) -> None:
        has_labels = self._feeder.has_labels
        if has_labels if self._ranks is None else self._ranks.max(int(has_labels)).item():
            optimizer, _ = self._native.optimizer()
            self._native = _native.Trainer(self._model._handle(), optimizer, options)
            self._for_labels = None
            if self._ranks is not None:
                self._native.distribute(self._ranks._native)
