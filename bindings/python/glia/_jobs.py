"""Jobs, which say what to learn from which data."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from glia import _native, dist
from glia._callbacks import AnyCallback, Run
from glia._data import as_numpy, gathered, is_xarray
from glia._files import Path
from glia._history import History, describe_scores
from glia._tables import by_name, texts_of
from glia.nn import Module
from glia.nn._builtin import wrap


@dataclass(frozen=True, repr=False)
class JobResult:
    """What `run_job` gives."""

    #: With its signature, in evaluation mode. Of a pipeline's ranks, only the root gets it.
    model: Module
    history: History
    #: The job with its defaults, inferred sizes and absolute paths filled in.
    job: dict[str, Any]
    #: The one that the weights come from, counted from 1: the best with early stopping.
    epoch: int
    #: That epoch's losses and metrics.
    scores: dict[str, float]

    def __repr__(self) -> str:
        epochs = len(self.history.epochs)
        return f"<JobResult of epoch {self.epoch}/{epochs}: {describe_scores(self.scores)}>"


def _cells(name: str, values: Any) -> list[Any]:
    """A column for a table file, which cannot tell "01" from 1."""
    if np.ndim(values) != 1:
        raise _native.InputError(f"beside texts, {name!r} must be a column of single numbers")
    if (texts := texts_of(values)) is None:
        array = as_numpy(values)
        return list((array.astype(int) if array.dtype == bool else array).tolist())
    try:
        np.array([text for text in texts if text not in (None, "NA", "N/A", "null")], float)
    except ValueError:
        return texts
    raise _native.InputError(f"{name!r} holds numbers as texts; convert them, or give them letters")


def _write(arrays: Any, stem: str) -> str:
    """Gives the file's suffix. Only a table file can hold texts."""
    import csv

    if is_xarray(arrays):
        stacked = [dim for dim in arrays.dims if getattr(arrays.indexes.get(dim), "nlevels", 1) > 1]
        arrays.reset_index(stacked).to_netcdf(stem + ".nc")
        return ".nc"
    if not any(map(texts_of, arrays.values())):
        numbers: dict[str, Any] = {name: as_numpy(x) for name, x in arrays.items()}
        np.savez(stem + ".npz", **numbers)
        return ".npz"
    columns = [_cells(*each) for each in arrays.items()]
    if len(lengths := set(map(len, columns))) > 1:
        raise _native.InputError(f"the columns have different lengths: {sorted(lengths)}")
    with open(stem + ".csv", "w", newline="", encoding="utf-8") as file:
        rows = [list(arrays), *zip(*columns, strict=True)]
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return ".csv"


def _stored(arrays: Any, section: str, folder: Path) -> str:
    """Writes a file that is named after its contents, so that it replaces no other run's data."""
    import hashlib
    import tempfile

    if not is_xarray(arrays):
        arrays = gathered(by_name(arrays) or {})
    os.makedirs(folder, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        suffix = _write(arrays, os.path.join(scratch, section))
        draft = os.path.join(scratch, section + suffix)
        digest = hashlib.sha256()
        with open(draft, "rb") as file:
            while piece := file.read(1 << 20):
                digest.update(piece)
        path = os.path.abspath(os.path.join(folder, f"{section}-{digest.hexdigest()[:16]}{suffix}"))
        if not os.path.exists(path):
            os.replace(draft, path)
    return path


def _with_files(job: Mapping[str, Any], out: Path | None, comm: Any, cleanup: ExitStack) -> Any:
    """The job with a file for any arrays that stand in the place of one. The root writes them."""
    import tempfile

    job = dict(job)
    for name, section in job.items():
        arrays = section.get("file") if isinstance(section, Mapping) else None
        if by_name(arrays) is None:
            continue
        if comm is not None and out is None:
            raise _native.InputError("on several ranks, a job with arrays needs a folder in `out`")
        path = None
        try:
            if comm is None or comm.rank == 0:
                folder = out or cleanup.enter_context(tempfile.TemporaryDirectory())
                path = _stored(arrays, name, folder)
        finally:
            path = path if comm is None else comm.bcast(path)
        if path is None:
            raise _native.InputError(f"the root could not store the arrays of [{name}]")
        job[name] = {**section, "file": path}
    return job


def run_job(
    job: Mapping[str, Any] | Path,
    out: Path | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    base: Path | None = None,
    resume: bool = False,
    device: str = "cpu",
    callbacks: Iterable[AnyCallback] = (),
    log: Callable[[str], object] | None = None,
    progress: bool | None = None,
    on_signal: bool = False,
    comm: dist.Comm | None = None,
) -> JobResult:
    """Does what `glia train` does, with a job file or a dict of its sections.

    A `file` in the dict may be a dict of arrays, a table or an xarray data set. Files are kept only
    in `out`. `settings` such as `{"train.epochs": 5}` change a job file, and `log=print` shows
    the command's report. Ctrl-C acts as it does in `train`.
    """
    if not isinstance(job, Mapping | str | os.PathLike):
        raise TypeError(f"the job must be a dict or a path, not {type(job).__name__}")
    if settings and isinstance(job, Mapping):
        raise TypeError("settings are for a job file; change the dict itself")
    if on_signal and out is None:
        raise _native.InputError("on_signal needs a folder in `out`, for the checkpoint")
    run = Run(False if progress is None and log is not None else progress, on_signal)
    plain = {
        "out": out,
        "base": base,
        "resume": resume,
        "device": device,
        **run.signal_option,
        "settings": dict(settings or {}),
    }
    with run, dist._together(comm) as ranks, ExitStack() as cleanup:
        job = _with_files(job, out, comm, cleanup) if isinstance(job, Mapping) else job
        options = {
            "plain": {name: value for name, value in plain.items() if value is not None},
            "ranks": None if ranks is None else ranks._native,
            "callbacks": run.callbacks(callbacks),
            "log": log,
        }
        handle, news, resolved, epoch, scores = _native.run_job(job, options)
        run.agree(ranks)
    history = History()._take(news)
    run.finish(history, None if out is None else os.fspath(out))
    model: Any = None if handle is None else wrap(handle)
    return JobResult(model, history, resolved, epoch, dict(scores))
