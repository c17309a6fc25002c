#!/usr/bin/env python3
"""Checks `glia.from_torch` against the samples with which PyTorch tests its own operators.

    tools/torch_operators.py [NAME...] [--samples N] [--jobs N] [--verbose]

Each sample is converted and run in float32 and float64, and its values and gradients are compared
with PyTorch's. An operator passes if all of its samples agree. It is refused if Glia gives a cause
for not running one, and wrong if any differs, in which case the command fails. Operators that draw
random numbers, or leave memory uninitialised, are counted apart.

PyTorch's exports take most of the time, and are kept for the next run.
"""

from __future__ import annotations

import argparse
import fnmatch
import multiprocessing
import sys
import time
import warnings
from collections.abc import Iterator
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import torch
from torch_samples import checks, running, samples
from torch_samples.checks import Report, Settings, Verdict

REQUIRED_PASSES = 400
SECONDS_PER_OPERATOR = 900


def _work(operator: Any, settings: Settings, sink: Connection) -> None:
    sink.send(checks.check_operator(operator, settings))


def run_apart(operators: list[Any], settings: Settings, jobs: int) -> Iterator[Report]:
    """Gives each operator a process, so that a crash or a hang costs only its own result."""
    context = multiprocessing.get_context("fork")
    waiting = operators[::-1]
    busy: dict[Any, tuple[str, Any, float]] = {}
    while waiting or busy:
        while waiting and len(busy) < jobs:
            operator = waiting.pop()
            source, sink = context.Pipe(duplex=False)
            process = context.Process(target=_work, args=(operator, settings, sink))
            process.start()
            sink.close()
            busy[source] = operator.full_name, process, time.monotonic() + SECONDS_PER_OPERATOR
        ready = wait(list(busy), timeout=1)
        for source, (name, process, deadline) in list(busy.items()):
            if source in ready:
                del busy[source]
                try:
                    yield source.recv()
                except EOFError:
                    process.join()
                    yield Report(name, {Verdict.WRONG: [f"ended with status {process.exitcode}"]})
                process.join()
            elif time.monotonic() > deadline:
                process.kill()


def summarise(reports: list[Report]) -> None:
    lists = {v.value: [r.name for r in reports if r.verdict is v] for v in Verdict}
    lists["passed, also at another batch size"] = [r.name for r in reports if r.resizing == ""]
    lists["passed, but refused another batch size"] = [r.name for r in reports if r.resizing]
    for title, names in lists.items():
        print(f"\n{title} ({len(names)}): {' '.join(sorted(names))}")
    print(f"\n{sum(len(each) for r in reports for each in r.findings.values())} samples")
    for title, names in lists.items():
        print(f"{len(names):4} {title}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", help="operators, or patterns such as 'linalg.*'")
    parser.add_argument("--samples", type=int, help="at most so many of each, evenly spread")
    parser.add_argument("--dtypes", nargs="+", default=["float32", "float64"])
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--fixed", action="store_true", help="do not try another batch size")
    parser.add_argument("--verbose", action="store_true", help="list several faults of each")
    parser.add_argument("--reuse", action="store_true", help="keep an older importer's exports")
    parser.add_argument(
        "--cache", type=Path, default=Path(__file__).parents[1] / "build" / "torch-operators"
    )
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)

    operators = samples.operators(given.dtypes)
    names = [operator.full_name for operator in operators]
    if unknown := [pattern for pattern in given.names if not fnmatch.filter(names, pattern)]:
        parser.error(f"no operator is named {', '.join(unknown)}")
    chosen = {name for pattern in given.names or ["*"] for name in fnmatch.filter(names, pattern)}
    running.warm_up()
    operators = [operator for operator in operators if operator.full_name in chosen]
    cache = running.Cache(given.cache, given.reuse)
    settings = Settings(given.dtypes, given.samples, not given.fixed, cache)

    start, reports = time.monotonic(), []
    for report in run_apart(operators, settings, given.jobs):
        reports.append(report)
        print(report.describe(4 if given.verbose else 1), flush=True)
    summarise(reports)
    print(f"{time.monotonic() - start:.0f} s")

    verdicts = [report.verdict for report in reports]
    falls_short = not given.names and verdicts.count(Verdict.PASSED) < REQUIRED_PASSES
    return int(Verdict.WRONG in verdicts or falls_short)


if __name__ == "__main__":
    sys.exit(main())
