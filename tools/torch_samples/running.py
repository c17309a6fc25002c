"""Converts samples and runs them in Glia."""

from __future__ import annotations

import atexit
import dataclasses
import functools
import gc
import hashlib
import os
import pickle
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import glia
import numpy as np
import torch
from glia._torch import export
from glia._torch.conversion import convert
from glia._torch.errors import ConversionError, Problem

from torch_samples.samples import Results, Sample, Together, cotangent

Axes = dict[int | str, list[int]]


class Refusal(Exception):
    """Glia has given a cause for not running a sample."""


def _as_torch(x: glia.Tensor) -> torch.Tensor:
    return torch.from_numpy(np.array(x)).to(getattr(torch, x.dtype.value))


def _in_glia(model: Any, samples: Sequence[Sample]) -> list[Results]:
    inputs = [[glia.tensor(x.detach().numpy()) for x in sample.inputs] for sample in samples]
    watched: list[dict[str, glia.Tensor]] = [{} for _ in samples]
    for sample, own, marked in zip(samples, inputs, watched, strict=True):
        for place, x in enumerate(own):
            if f"gradient {place}" in sample.expected:
                own[place] = marked[f"gradient {place}"] = glia.watch(x)
    outputs = model(*(x for own in inputs for x in own))

    # Results through which PyTorch sends no gradient take part too: nor may Glia send any.
    pairs = [
        (y, glia.tensor(cotangent(place, y).float().numpy(), y.dtype))
        for own in outputs
        for place, y in enumerate(own)
        if glia.has_history(y)
    ]
    if pairs:
        gradients = glia.vjp([y for y, _ in pairs], watched, [c for _, c in pairs])
    else:
        gradients = [{name: glia.zeros_like(x) for name, x in own.items()} for own in watched]
    return [
        {f"result {place}": _as_torch(y) for place, y in enumerate(own)}
        | {name: _as_torch(gradient) for name, gradient in own_gradients.items()}
        for own, own_gradients in zip(outputs, gradients, strict=True)
    ]


@functools.cache
def _exporting_code() -> str:
    files = [*Path(export.__file__).parent.glob("*.py"), Path(__file__).with_name("samples.py")]
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()


def _exported(samples: Sequence[Sample], axes: Axes) -> export.Exported:
    inputs = tuple(x.detach() for sample in samples for x in sample.inputs)
    return export.export(Together(samples), inputs, None, axes, both_modes=False)


def warm_up() -> None:
    """Does the work of a first export, which each forked process would otherwise repeat."""
    convert(export.export(torch.nn.Softmin(1), (torch.ones(2, 3),), both_modes=False))
    _exporting_code()
    # PyTorch would list all of its operators anew for each export.
    exporter = torch.export.exported_program
    exporter._collect_all_valid_cia_ops = functools.cache(exporter._collect_all_valid_cia_ops)
    exporter._collect_all_valid_cia_ops()
    gc.freeze()
    atexit.register(gc.unfreeze)


@dataclasses.dataclass
class Cache:
    folder: Path
    #: Whether to use exports that an earlier version of the importer made.
    is_lenient: bool

    def exported(self, samples: Sequence[Sample], axes: Axes) -> export.Exported:
        key = repr((torch.__version__, [(each.label, each.changed) for each in samples], axes))
        digest = hashlib.sha256(key.encode()).hexdigest()[:16]
        path = self.folder / f"{samples[0].operator.full_name}-{digest}.pickle"
        if path.exists():
            code, stored = pickle.loads(path.read_bytes())
            if self.is_lenient or code == _exporting_code():
                exported: export.Exported = pickle.loads(stored)
                if not exported.is_stale():
                    return exported
        exported = _exported(samples, axes)
        self.folder.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_bytes(pickle.dumps((_exporting_code(), pickle.dumps(exported))))
        draft.replace(path)
        return exported


def _as_outcome(problems: Sequence[Problem]) -> Exception:
    """A converter that fails by accident has refused nothing."""
    for problem in problems:
        is_deliberate = isinstance(problem.cause, glia.Error | NotImplementedError | None)
        if not is_deliberate and problem.what.startswith(("aten.", "prims.")):
            return RuntimeError(f"{problem.what}: {problem.why}")
    return Refusal("; ".join(dict.fromkeys(f"{each.what}: {each.why}" for each in problems)))


def in_glia(
    samples: Sequence[Sample], cache: Cache, calls: int = 1
) -> Iterator[tuple[Sample, list[Results] | Exception]]:
    """The results of each call for each sample, or what stood in its way."""
    if not samples:
        return
    rest = list(samples)
    try:
        model = convert(cache.exported(samples, {}))
        results = [_in_glia(model, samples) for _ in range(calls)]
    except ConversionError as error:
        for place, sample in enumerate(samples):
            own = [p for p in error.problems if Together.is_line_of(place, p.where)]
            if own or len(samples) == 1:
                rest.remove(sample)
                yield sample, _as_outcome(own or error.problems)
    except Exception as error:
        if len(samples) == 1:
            yield rest.pop(), Refusal(error) if isinstance(error, glia.Error) else error
    else:
        yield from zip(samples, map(list, zip(*results, strict=True)), strict=True)
        return
    # Unless several were named, more may hide behind the first failure.
    middle = 0 if len(samples) - len(rest) > 1 else len(rest) // 2
    yield from in_glia(rest[:middle], cache, calls)
    yield from in_glia(rest[middle:], cache, calls)


def at_other_size(sample: Sample, other: Sample, axes: Axes, cache: Cache) -> Results | Exception:
    """Converts one sample with dynamic axes, and runs another."""
    try:
        return _in_glia(convert(cache.exported([sample], axes)), [other])[0]
    except ConversionError as error:
        return _as_outcome(error.problems)
    except Exception as error:
        return Refusal(error) if isinstance(error, glia.Error) else error
