"""Callbacks, and the way from Ctrl-C to a clean stop."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from types import FrameType, TracebackType
from typing import TYPE_CHECKING, Any, TextIO, TypeAlias

from glia import _native
from glia._history import History, describe_scores
from glia._progress import ProgressBar, is_watched

if TYPE_CHECKING:
    from glia.dist import Communicator
    from glia.nn import Module
    from glia.optim import Optimizer

_EVENTS = ("on_start", "on_step", "on_epoch", "on_end")
#: Seconds between two looks at the signals and two drawings of the bar. Each takes the GIL.
_GLANCE = 0.1
_FROM_SCHEDULER = (signal.SIGTERM, signal.SIGUSR1)


class Terminated(SystemExit):
    """A scheduler's signal has ended training. Unless it is caught, the exit status is 75."""

    history: History

    def __init__(self, code: int = 75) -> None:
        super().__init__(code)


@dataclass
class Progress:
    """What a callback sees. Epochs and steps count from 1, and the history includes the latest."""

    model: "Module" = field(repr=False)
    #: None in a job.
    optimizer: "Optimizer | None" = field(repr=False)
    total_epochs: int
    total_steps: int
    #: Whether this is the first of the ranks, or the only one.
    is_root: bool
    history: History = field(default_factory=History, repr=False)
    epoch: int = 0
    step: int = 0
    #: Set this to end training. The epoch is still validated and reported.
    stop: bool = False
    #: Set this for a checkpoint after this step or epoch.
    checkpoint: bool = False


Hook: TypeAlias = Callable[[Progress], object]


class Callback:
    """Functions of a `Progress` that training calls. Give them here, or as a subclass's methods.

    A subclass with state also defines `on_save()`, which returns anything that JSON can hold, and
    `on_resume(state)`, which gets it back from a checkpoint.
    """

    def __init__(
        self,
        *,
        on_start: Hook | None = None,
        on_step: Hook | None = None,
        on_epoch: Hook | None = None,
        on_end: Hook | None = None,
    ) -> None:
        for event, hook in zip(_EVENTS, (on_start, on_step, on_epoch, on_end), strict=True):
            if hook is not None:
                setattr(self, event, hook)


AnyCallback: TypeAlias = Callback | _native.Callback


def early_stopping(patience: int, min_delta: float = 0) -> AnyCallback:
    """Stops once the monitored loss has not fallen by more than `min_delta` for so many epochs."""
    return _native.early_stopping(patience, min_delta)


def keep_best() -> AnyCallback:
    """Leaves the model as it was after the best epoch."""
    return _native.keep_best()


def save_best(path: str | os.PathLike[str]) -> AnyCallback:
    """Saves the model after each epoch that is the best so far."""
    return _native.save_best(os.fsdecode(path))


def log_tensorboard(folder: str | os.PathLike[str]) -> AnyCallback:
    """Writes each step's loss, and each epoch's scores, for TensorBoard."""
    return _native.log_tensorboard(os.fsdecode(folder))


def log_epochs(file: TextIO | None = None) -> AnyCallback:
    """Prints a line for each epoch. Of several ranks, only the root does."""

    def log(progress: Progress) -> None:
        if progress.is_root:
            scores = describe_scores(progress.history.epochs[-1].scores)
            print(
                f"epoch {progress.epoch}/{progress.total_epochs}  {scores}", file=file, flush=True
            )

    return _Log(on_epoch=log)


class _Log(Callback):
    """It prints lines, which a progress bar would get in the way of."""


class _Listener:
    """Stands between the library and one callback."""

    def __init__(self, run: "Run", callback: object) -> None:
        self._run, self._callback = run, callback

    def hear(self, event: str, news: dict[str, Any]) -> tuple[bool, bool, bool]:
        if "run" in news:
            epochs, steps, is_root, handle = news["run"]
            self._progress = Progress(
                self._run.model_of(handle), self._run.optimizer, epochs, steps, is_root
            )
        progress = self._progress
        progress.history._take(news)
        progress.epoch, progress.step = news["position"]
        progress.checkpoint = False
        if (hook := getattr(self._callback, event, None)) is not None:
            hook(progress)
        return bool(progress.stop), bool(progress.checkpoint), self._run.interruption is not None


class Run:
    """The `with` block around one call of `train` or `run_job`.

    Within it, what Python's signal handlers raise waits until training has left off. A second
    Ctrl-C does not wait, so that it also ends a callback that is stuck.
    """

    def __init__(self, progress: bool | None, on_signal: bool) -> None:
        self.model: Module | None = None
        self.optimizer: Optimizer | None = None
        self.interruption: BaseException | None = None
        self._shows_progress = progress
        self._bar: ProgressBar | None = None
        self._handlers: dict[int, Any] = {}
        self._is_main = threading.current_thread() is threading.main_thread()
        # Python can set handlers only on its main thread, and can put back only its own.
        can_watch = self._is_main and None not in map(signal.getsignal, _FROM_SCHEDULER)
        self._watched = _FROM_SCHEDULER if on_signal and can_watch else ()
        #: Whether the library has to watch instead.
        self.signal_option = {"on_signal": on_signal and not can_watch}

    def __enter__(self) -> "Run":
        for number in (signal.SIGINT, *_FROM_SCHEDULER) if self._is_main else ():
            handler = signal.getsignal(number)
            if callable(handler) or (number in self._watched and handler != signal.SIG_IGN):
                self._handlers[number] = handler
                signal.signal(number, self._defer)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        for number, handler in self._handlers.items():
            if signal.getsignal(number) == self._defer:
                signal.signal(number, handler)
        if self._bar is not None:
            self._bar.close()

    def _defer(self, number: int, frame: FrameType | None) -> None:
        try:
            if number in self._watched:
                raise Terminated
            self._handlers[number](number, frame)
        except BaseException as raised:
            if self.interruption is not None and number == signal.SIGINT:
                raise
            self.interruption = raised

    def model_of(self, handle: _native.Module) -> "Module":
        from glia.nn._builtin import wrap

        return wrap(handle) if self.model is None else self.model

    def callbacks(self, given: Iterable[AnyCallback]) -> list[_native.Callback]:
        """The library's form of the user's callbacks, and one that draws and looks for signals."""
        given = list(given)
        made = []
        for callback in given:
            made += [callback] if isinstance(callback, _native.Callback) else self._adapt(callback)
        for i, stateful in enumerate(each for each in given if hasattr(each, "on_save")):
            made.append(_storing(f"python.callback.{i}", stateful))
        shows = self._shows_progress
        if shows is None:
            shows = is_watched(sys.stderr) and not any(isinstance(each, _Log) for each in given)
        self._bar = ProgressBar(sys.stderr) if shows else None
        return [*made, _native.reporting(_Listener(self, self._bar), _EVENTS, _GLANCE, True)]

    def _adapt(self, callback: Callback) -> list[_native.Callback]:
        hooks = [name for name in dir(callback) if name.startswith("on_")]
        known = (*_EVENTS, "on_save", "on_resume")
        if not hooks or set(hooks) - set(known) or ("on_save" in hooks) != ("on_resume" in hooks):
            raise TypeError(
                f"a callback has any of {', '.join(_EVENTS)}, and on_save with on_resume, as in "
                f"glia.Callback(on_epoch=function); {callback!r} has {', '.join(hooks) or 'none'}"
            )
        return [_native.reporting(_Listener(self, callback), ["on_start", *hooks], 0, False)]

    def agree(self, ranks: "Communicator | None") -> None:
        """A scheduler's signal to one rank holds for all. None leaves before the root is done."""
        is_terminated = isinstance(self.interruption, Terminated)
        if ranks is not None and ranks.max(int(is_terminated)).item():
            self.interruption = self.interruption or Terminated()

    def finish(self, history: History, checkpoint: str | None) -> None:
        """Raises what has waited. Ranks that got no Ctrl-C of their own raise it too."""
        if self.interruption is None and not history.interrupted:
            return
        usual = Terminated if self.signal_option["on_signal"] else KeyboardInterrupt
        error, self.interruption = self.interruption or usual(), None
        if isinstance(error, KeyboardInterrupt) and not error.args:
            way_on = f"; resume=True goes on from {checkpoint}" if checkpoint else ""
            error.args = (f"training stopped after step {len(history.batch_losses)}{way_on}",)
        vars(error)["history"] = history
        raise error.with_traceback(None)


def _storing(key: str, callback: Any) -> _native.Callback:
    import json

    return _native.storing(
        key,
        lambda: json.dumps(callback.on_save()),
        lambda text: callback.on_resume(json.loads(text)),
    )
