"""A progress bar for terminals and notebooks, which both return to a line's start at "\\r"."""

import os
import sys
import time
from typing import TYPE_CHECKING, TextIO

from glia._history import describe_scores

if TYPE_CHECKING:
    from glia._callbacks import Progress


def is_watched(stream: TextIO | None) -> bool:
    """Whether it is a terminal, or the output of a notebook's cell."""
    if stream is None or getattr(stream, "closed", False):
        return False
    ipython = sys.modules.get("IPython")
    in_notebook = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
    return in_notebook or (hasattr(stream, "isatty") and stream.isatty())


def _width_of(stream: TextIO) -> int:
    try:
        return (os.get_terminal_size(stream.fileno()).columns or 80) - 1
    except (AttributeError, OSError, ValueError):
        return 100


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
    )


class ProgressBar:
    """A callback that keeps one line up to date, on the root rank alone."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._drawn = 0
        has_blocks = (getattr(stream, "encoding", None) or "").lower().startswith("utf")
        self._done, self._left = "█░" if has_blocks else "#."

    def on_start(self, progress: "Progress") -> None:
        self._start, self._first_step = time.monotonic(), progress.step
        self._seen = progress.step
        self._loss: dict[str, float] = {}

    def on_step(self, progress: "Progress") -> None:
        if recent := progress.history.batch_losses[self._seen :]:
            self._loss = {"loss": sum(recent) / len(recent)}
        self._seen = progress.step
        steps = progress.step - self._first_step
        pace = (time.monotonic() - self._start) / max(steps, 1)
        latest = progress.history.epochs[-1].scores if progress.history.epochs else {}
        scores = self._loss | {key: latest[key] for key in latest if "train_loss" not in key}
        self._draw(
            progress, f"{_clock(pace * (progress.total_steps - progress.step))} left", scores
        )

    on_epoch = on_step

    def on_end(self, progress: "Progress") -> None:
        scores = progress.history.epochs[-1].scores if progress.history.epochs else {}
        self._draw(progress, f"in {_clock(time.monotonic() - self._start)}", scores)
        self.close()

    def close(self) -> None:
        if self._drawn > 0:
            self._drawn = 0
            print(file=self._stream, flush=True)

    def _draw(self, progress: "Progress", duration: str, scores: dict[str, float]) -> None:
        if not progress.is_root:
            return
        width = _width_of(self._stream)
        cells = width // 8
        done = cells * progress.step // progress.total_steps
        percent = 100 * progress.step // progress.total_steps
        line = (
            f"epoch {progress.epoch}/{progress.total_epochs} "
            f"{self._done * done}{self._left * (cells - done)} "
            f"{percent:3}% {duration}  {describe_scores(scores)}"
        )
        if len(line) > width:
            line = line[: width + 2].rsplit("  ", 1)[0][:width]  # Half a number would mislead.
        print("\r" + line.ljust(min(self._drawn, width)), end="", file=self._stream, flush=True)
        self._drawn = len(line)
