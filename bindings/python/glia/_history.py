"""What a run of training has measured."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from glia._tensor import Tensor


def to_numbers(metrics: dict[str, Tensor]) -> dict[str, Any]:
    """Floats, and arrays for what is more than one number."""
    arrays = {name: np.array(value) for name, value in metrics.items()}
    return {name: array.item() if array.size == 1 else array for name, array in arrays.items()}


def describe_score(value: Any) -> str:
    return f"{value:#.4g}" if isinstance(value, float) else f"array{list(np.shape(value))}"


def describe_scores(scores: dict[str, Any]) -> str:
    return "  ".join(f"{name} {describe_score(value)}" for name, value in scores.items())


@dataclass(frozen=True)
class Epoch:
    """`metrics` also has an objective's terms, as "train_loss.<term>" and "val_loss.<term>"."""

    train_loss: float
    val_loss: float | None
    metrics: dict[str, Any]

    @property
    def monitored_loss(self) -> float:
        """What early stopping and the best model go by."""
        return self.train_loss if self.val_loss is None else self.val_loss

    @property
    def scores(self) -> dict[str, Any]:
        """The losses and the metrics by name."""
        validated = {} if self.val_loss is None else {"val_loss": self.val_loss}
        return {"train_loss": self.train_loss, **validated, **self.metrics}


@dataclass(frozen=True)
class Timing:
    """Seconds spent since training started or was resumed, and the work done in them."""

    loading: float = 0
    compute: float = 0
    communication: float = 0
    validation: float = 0
    samples: int = 0
    flops: float = 0

    @property
    def seconds(self) -> float:
        return self.loading + self.compute + self.communication + self.validation


@dataclass(repr=False)
class History:
    """Each step's loss, and each epoch's scores. `history["val_loss"]` lists one score."""

    batch_losses: list[float] = field(default_factory=list)
    epochs: list[Epoch] = field(default_factory=list)
    timing: Timing = Timing()
    interrupted: bool = False

    @property
    def best_epoch(self) -> int:
        """The position in `epochs` of the first with the least monitored loss."""
        if not self.epochs:
            raise ValueError("no epoch has ended")
        return min(range(len(self.epochs)), key=lambda i: self.epochs[i].monitored_loss)

    def keys(self) -> list[str]:
        """The names of the scores, so that `dict(history)` is a table of columns."""
        return list(dict.fromkeys(name for epoch in self.epochs for name in epoch.scores))

    def __contains__(self, name: str) -> bool:
        return name in self.keys()

    def __getitem__(self, name: str) -> list[Any]:
        if name not in self:
            raise KeyError(f"the history has no {name!r}, but {self.keys()}")
        return [epoch.scores.get(name, np.nan) for epoch in self.epochs]

    def __repr__(self) -> str:
        count, names = len(self.epochs), self.keys()
        title = (
            f"History of {len(self.batch_losses)} steps in {self.timing.seconds:.3g} s"
            f"{', interrupted' if self.interrupted else ''}"
        )
        if count == 0:
            return title
        best = self.best_epoch
        rows, marks = [["epoch", *names]], [""]
        for i in sorted({0, 1, best, count - 2, count - 1} & set(range(count))):
            scores = self.epochs[i].scores
            rows.append([str(i + 1), *(describe_score(scores.get(key, np.nan)) for key in names)])
            marks.append("  best" if i == best and count > 1 else "")
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.rjust, row, widths)) for row in rows]
        return "\n".join([title, *map(str.__add__, lines, marks)])

    def _take(self, news: dict[str, Any]) -> "History":
        """Catches up with the library's own history."""
        first, losses = news["batch_losses"]
        self.batch_losses[first:] = losses
        first, epochs = news["epochs"]
        self.epochs[first:] = [Epoch(train, val, to_numbers(rest)) for train, val, rest in epochs]
        self.timing = Timing(*news["timing"])
        self.interrupted = news["interrupted"]
        return self
