"""Training a model on a data set, or on one batch at a time."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeAlias, overload

import numpy as np

from glia import _native, dist
from glia._callbacks import AnyCallback, Run
from glia._data import Batch, Data, Dataset, Feeder, as_tensor, weights_dtype
from glia._files import Path
from glia._history import History, to_numbers
from glia._ops.shaping import broadcast_to
from glia._tensor import Parameter, Tensor, tensor
from glia.nn import Module
from glia.nn._builtin import wrap
from glia.optim import Adam, Optimizer, Schedule, ScheduleLike

if TYPE_CHECKING:
    from numpy.typing import NDArray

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
    #: Whether SIGTERM and SIGUSR1, which schedulers send, act as Ctrl-C.
    on_signal: bool = False
    #: Whatever else must not change in a resume, such as the version of the data.
    identity: dict[str, Any] | None = None


def _require(value: object, kind: type, name: str) -> None:
    if not isinstance(value, kind):
        found = f"{type(value).__module__}.{type(value).__name__}"
        way_out = "; glia.from_torch converts it" if hasattr(value, "forward") else ""
        raise TypeError(f"{name} must be a glia {kind.__name__}, not {found}{way_out}")


def _paired(target: Tensor, prediction: Tensor) -> Tensor:
    """A function of the user's would broadcast [n] against [n, 1], and nobody would notice."""
    is_off_by_one = (*target.shape, 1) == prediction.shape or target.shape == (*prediction.shape, 1)
    return target.reshape(prediction.shape) if is_off_by_one else target


class _Criterion:
    """What a step minimises and measures, in the forms that the library calls."""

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
        choices = _native.Precision.__members__
        if precision is not None and precision not in choices:
            raise ValueError(
                f"the precision must be one of {', '.join(choices)}, not {precision!r}"
            )
        # Python's collector cannot see a cycle that passes through the library.
        own = weakref.proxy(self)
        return {
            "loss": (lambda *pair: own._losses(*pair)) if callable(self.loss) else self.loss,
            "objective": None if self._objective is None else lambda batch: own._terms(batch),
            "metrics": None if self._metrics is None else lambda *pair: own._measure(*pair),
            "clip_norm": float(clip_norm),
            "compile": bool(compile),
            "precision": None if precision is None else choices[precision],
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
    plain = {
        "epochs": epochs or 0,
        "steps": steps or 0,
        "batch_size": batch_size,
        "accumulate": accumulate,
        "shuffle": shuffle,
        "seed": seed,
        "local_data": local_data,
        "average": {"decay": average} if isinstance(average, int | float) else average,
        "checkpoint": None if checkpoint is None else asdict(checkpoint),
        "schedule": None if callable(schedule) else schedule,
    }
    _require(model, Module, "the model")
    optimizer = Adam(model.parameters()) if optimizer is None else optimizer
    _require(optimizer, Optimizer, "the optimizer")
    if epochs == 0 or steps == 0:
        raise _native.Error("train: epochs and steps must be at least 1, or None for no limit")
    if metrics is not None and validation is None:
        raise _native.Error(
            "train: metrics are measured on the validation data, but there are none"
        )

    run = Run(progress, model, optimizer)
    with run, nullcontext() if comm is None else dist.data_parallel(model, comm):
        criterion = _Criterion(loss, objective, metrics)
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
    run.finish(history, None if checkpoint is None else os.fspath(checkpoint.path))
    return history


@overload
def predict(model: Module, samples: Tensor, batch_size: int = 256) -> Tensor: ...
@overload
def predict(model: Module, samples: Any, batch_size: int = 256) -> NDArray[Any]: ...
def predict(model: Module, samples: Any, batch_size: int = 256) -> Any:
    """The outputs in evaluation mode and without history. They are a tensor if the samples are."""
    _require(model, Module, "the model")
    outputs = _native.predict(model._handle(), as_tensor(samples, weights_dtype(model)), batch_size)
    return outputs if isinstance(samples, Tensor) else np.array(outputs)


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
        self._criterion = _Criterion(loss, objective, metrics)
        options = self._criterion.options(clip_norm, compile, precision)
        if isinstance(model, str | os.PathLike):
            if optimizer is not None:
                raise TypeError("an optimizer needs a module; open the file with glia.load_model")
            self._native = _native.Trainer(os.fsdecode(model), options)
            model = wrap(self._native.model())
        else:
            _require(model, Module, "the model")
            if optimizer is not None:
                _require(optimizer, Optimizer, "the optimizer")
            handle = None if optimizer is None else optimizer._handle()
            self._native = _native.Trainer(model._handle(), handle, options)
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
            result = self._native.step(*self._share(batch))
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
            self._native.fit_signature(*self._share(batch))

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
            self._native.distribute(self._ranks)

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
            return self._feeder.batch(batch), ""
        except Exception as error:
            if self._ranks is None:
                raise
            return {}, dist._describe(error)
