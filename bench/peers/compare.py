#!/usr/bin/env python3
"""Run Glia's benchmark and the peers in turn, and print how many times faster Glia is.

Each side's figure is its best median over the rounds and over one and two threads.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
WORKLOADS = ["surrogate", "classifier", "cnn", "gpt-small", "gpt-medium", "pinn", "graphnet"]
FIELD = ["resnet", "mobilenet", "unet", "volume", "profiles", "lstm", "encoder", "language"]
SMALL = {"surrogate"}  # the only workload where a peer is faster on one thread


def interpreter(peer: str) -> str | Path:
    return os.environ.get(
        f"{peer.upper()}_PYTHON", Path.home() / f".cache/glia-peers/{peer}/bin/python"
    )


def commands(bench: str, threads: int, field: bool) -> dict[str, list[object]]:
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:threads]))
    pinned = ["taskset", "-c", cores]
    script = HERE / ("torch_field.py" if field else "torch_steps.py")
    sides: dict[str, list[object]] = {
        "glia": [*pinned, bench, "--json", "--threads", threads],
        "torch": [*pinned, interpreter("torch"), script, "--threads", threads],
    }
    if field:
        return sides | {"compiled": [*sides["torch"], "--compile"]}
    return sides | {"jax": [*pinned, interpreter("jax"), HERE / "jax_steps.py"]}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", help="path of glia-bench")
    parser.add_argument("workloads", nargs="*")
    parser.add_argument("--field", action="store_true", help="the field workloads, without JAX")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1.0)
    parser.add_argument("--each", type=float, default=0, help="fail if any ratio is under this")
    parser.add_argument(
        "--mean", type=float, default=0, help="fail if the geometric mean is under this"
    )
    args = parser.parse_args()
    args.workloads = args.workloads or (FIELD if args.field else WORKLOADS)
    sides = list(commands(args.bench, 1, args.field))

    best: dict[tuple[str, str], float] = {}
    for _ in range(args.rounds):
        for threads, names in (
            (2, args.workloads),
            (1, sorted(SMALL.intersection(args.workloads))),
        ):
            for side, command in commands(args.bench, threads, args.field).items() if names else ():
                run = [str(word) for word in (*command, "--seconds", args.seconds, *names)]
                for line in subprocess.run(
                    run, check=True, stdout=subprocess.PIPE, text=True
                ).stdout.splitlines():
                    row = json.loads(line)
                    key = row["workload"], side
                    best[key] = min(best.get(key, math.inf), row["step_ms"])

    ratios = []
    print(f"{'ms a step':12}{''.join(f'{side:>10}' for side in sides)}{'ratio':>8}")
    for name in args.workloads:
        times = [best[name, side] for side in sides]
        ratios.append(min(times[1:]) / times[0])
        print(f"{name:12}{''.join(f'{time:10.3f}' for time in times)}{ratios[-1]:8.2f}")
    mean = statistics.geometric_mean(ratios)
    print(f"against the faster peer: geometric mean {mean:.2f}x, worst {min(ratios):.2f}x")
    return int(mean < args.mean or min(ratios) < args.each)


if __name__ == "__main__":
    sys.exit(main())
