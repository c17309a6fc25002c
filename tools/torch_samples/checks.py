"""Converts the samples of one operator, runs them, and judges the results."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import glia
import torch

from torch_samples import agreement, running
from torch_samples.running import Cache, Refusal
from torch_samples.samples import Results, Sample, samples_of

#: Only the shapes and dtypes of their results are defined.
_UNINITIALISED = {
    *("empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"),
    *("resize_", "resize_as_"),
}

_SAMPLES_PER_EXPORT = 150
_DRAWS_PER_OPERATOR = 10_000


class Verdict(enum.Enum):
    """An operator gets the first verdict that any of its samples has."""

    WRONG = "wrong"
    REFUSED = "refused"
    UNDEFINED = "uninitialised, and right in shape and dtype"
    RANDOM = "random, and right in distribution"
    PASSED = "passed"
    UNTESTED = "without a sample that PyTorch runs on the CPU"


Finding = tuple[Verdict, str]


@dataclasses.dataclass
class Settings:
    dtypes: Sequence[str]
    samples: int | None
    resizes: bool
    cache: Cache


@dataclasses.dataclass
class Report:
    name: str
    findings: dict[Verdict, list[str]] = dataclasses.field(default_factory=dict)
    #: Why another batch size was refused. It is empty if that ran, and None if none was tried.
    resizing: str | None = None
    seconds: float = 0

    @property
    def verdict(self) -> Verdict:
        return next((each for each in Verdict if each in self.findings), Verdict.UNTESTED)

    def note(self, sample: Sample, verdict: Verdict, remark: str) -> None:
        self.findings.setdefault(verdict, []).append(f"{sample.label[:160]}: {remark[:300]}")

    def describe(self, faults: int) -> str:
        counts = ", ".join(f"{len(each)} {v.name.lower()}" for v, each in self.findings.items())
        lines = [f"{self.verdict.name:9} {self.name}: {counts} ({self.seconds:.1f} s)"]
        if self.resizing:
            lines.append(f"    at another batch size: {self.resizing[:300]}")
        for verdict in (Verdict.WRONG, Verdict.REFUSED, Verdict.UNTESTED):
            lines += [f"    {fault}" for fault in self.findings.get(verdict, [])[:faults]]
        return "\n".join(lines)


def _judge(sample: Sample, outcome: list[Results] | Exception) -> Finding:
    if isinstance(outcome, Refusal):
        return Verdict.REFUSED, str(outcome)
    if isinstance(outcome, Exception):
        return Verdict.WRONG, f"{type(outcome).__name__}: {outcome}"
    actual, expected = outcome[0], sample.expected
    if actual.keys() != expected.keys():
        return Verdict.WRONG, f"gives {list(actual)} for {list(expected)}"
    faults = {name: agreement.type_fault(actual[name], expected[name]) for name in expected}
    verdict = Verdict.UNDEFINED
    if not any(faults.values()) and sample.operator.name not in _UNINITIALISED:
        verdict = Verdict.RANDOM if sample.is_random else Verdict.PASSED
        faults = _of_draws(sample, outcome) if sample.is_random else _of_values(sample, actual)
    remark = "; ".join(f"{name}: {fault}" for name, fault in faults.items() if fault)
    return Verdict.WRONG if remark else verdict, remark


def _of_values(sample: Sample, actual: Results) -> dict[str, str | None]:
    return {
        name: agreement.value_fault(actual[name], expected, partial(sample.exact, name))
        for name, expected in sample.expected.items()
    }


def _of_draws(sample: Sample, ours: list[Results]) -> dict[str, str | None]:
    theirs = [sample.in_pytorch() for _ in ours]
    return {
        name: agreement.distribution_fault(
            *(torch.stack([results[name] for results in side]) for side in (ours, theirs))
        )
        for name in sample.expected
    }


def _grown(sample: Sample) -> tuple[Sample, list[int]] | None:
    """With one more entry on the first axis, if PyTorch takes that, and the inputs that grew."""
    batch = sample.inputs[0].shape[:1]
    if not batch or batch[0] < 2 or not all(x.numel() for x in sample.inputs):
        return None
    for places in [0], [place for place, x in enumerate(sample.inputs) if x.shape[:1] == batch]:
        inputs = [x.detach() for x in sample.inputs]
        for place in places:
            x = inputs[place]
            inputs[place] = torch.cat(
                [x, x[:1] * 0.75 + x[1:2] * 0.25 if x.is_floating_point() else x[:1]]
            )
        with contextlib.suppress(Exception):
            grown = sample.with_inputs(inputs)
            if grown.expected:
                return grown, places
    return None


def _try_other_size(report: Report, samples: Sequence[Sample], cache: Cache) -> None:
    """Converts a sample of the highest rank with a dynamic first axis."""
    for sample in sorted((s for s in samples[::-1] if s.inputs), key=lambda s: -s.inputs[0].dim()):
        if found := _grown(sample):
            grown, places = found
            outcome = running.at_other_size(sample, grown, {i: [0] for i in places}, cache)
            verdict, remark = _judge(
                grown, outcome if isinstance(outcome, Exception) else [outcome]
            )
            if verdict is Verdict.WRONG:
                report.note(sample, verdict, f"at another batch size: {remark}")
            else:
                report.resizing = remark
            return


def check_operator(operator: Any, settings: Settings) -> Report:
    report, start = Report(operator.full_name), time.process_time()
    samples = []
    for sample in samples_of(operator, settings.dtypes, settings.samples):
        if sample.failure is None:
            samples.append(sample)
        else:
            report.note(sample, Verdict.UNTESTED, sample.failure)
    glia.manual_seed(0)
    random = [sample for sample in samples if sample.is_random]
    draws = min(max(_DRAWS_PER_OPERATOR // max(len(random), 1), 200), 2000)
    for group, calls in ([s for s in samples if not s.is_random], 1), (random, draws):
        for first in range(0, len(group), _SAMPLES_PER_EXPORT):
            batch = group[first : first + _SAMPLES_PER_EXPORT]
            for sample, outcome in running.in_glia(batch, settings.cache, calls):
                report.note(sample, *_judge(sample, outcome))
    if settings.resizes and report.verdict is Verdict.PASSED:
        _try_other_size(report, samples, settings.cache)
    report.seconds = time.process_time() - start
    return report
