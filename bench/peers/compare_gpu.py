#!/usr/bin/env python3
"""Run Glia's benchmark and PyTorch on a GPU in turn, and print how many times faster Glia is."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from compare import WORKLOADS

# These are compared with eager PyTorch, and the rest with the better of its two modes.
BOUND_BY_LAUNCHES = {"surrogate": 3.0, "classifier": 3.0, "pinn": 3.0}


def step_times(command: list[str], workloads: list[str], seconds: float) -> dict[str, float]:
    run = [*command, "--device", "cuda", "--seconds", str(seconds), *workloads]
    lines = subprocess.run(run, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    return {row["workload"]: row["step_ms"] for row in map(json.loads, lines)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", help="path of glia-bench")
    parser.add_argument("--seconds", type=float, default=1.0)
    args = parser.parse_args()

    torch = [sys.executable, str(Path(__file__).with_name("torch_steps.py"))]
    others = [name for name in WORKLOADS if name not in BOUND_BY_LAUNCHES]
    glia = step_times([args.bench, "--json"], WORKLOADS, args.seconds)
    eager = step_times(torch, WORKLOADS, args.seconds)
    compiled = step_times([*torch, "--compile"], others, args.seconds)

    print(
        f"{'workload':12}{'glia ms':>10}{'eager ms':>10}{'compiled':>10}{'ratio':>8}{'target':>8}"
    )
    misses = 0
    for name in WORKLOADS:
        ratio = min(eager[name], compiled.get(name, eager[name])) / glia[name]
        target = BOUND_BY_LAUNCHES.get(name, 1.0)
        misses += ratio < target
        third = f"{compiled[name]:.3f}" if name in compiled else ""
        print(f"{name:12}{glia[name]:10.3f}{eager[name]:10.3f}{third:>10}{ratio:8.2f}{target:8.1f}")
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
