#!/usr/bin/env python3
"""Time batched Fourier transforms in Glia and in SciPy, in turn, and print the ratios.

Each figure is the best median over the rounds. Both sides allocate their results.
"""

import argparse
import json
import statistics
import subprocess
import time
from typing import Any

import numpy as np
import scipy.fft

TRANSFORMS = ("fft", "rfft", "irfft")


def scipy_ms(case: dict[str, Any], dtype: str, threads: int) -> float:
    transform, length = case["transform"], case["length"]
    real, imag = np.random.default_rng(0).standard_normal((2, case["batch"], length)).astype(dtype)
    x = {"fft": real + 1j * imag, "rfft": real, "irfft": scipy.fft.rfft(real)}[transform]
    times = []
    for _ in range(15):
        start = time.perf_counter()
        getattr(scipy.fft, transform)(x, length, workers=threads)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", help="path of glia-bench")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--dtype", choices=("float32", "float64"), default="float32")
    parser.add_argument("--rounds", type=int, default=3)
    args, more = parser.parse_known_args()
    command = [args.bench, "fft", "--json", "--threads", str(args.threads), "--dtype", args.dtype]

    rounds: dict[tuple[int, int], dict[str, list[tuple[float, float]]]] = {}
    for _ in range(args.rounds):
        for case in map(json.loads, subprocess.check_output(command + more).splitlines()):
            row = rounds.setdefault((case["batch"], case["length"]), {})
            both = case["step_ms"], scipy_ms(case, args.dtype, args.threads)
            row.setdefault(case["transform"], []).append(both)

    print(f"SciPy {scipy.__version__}; milliseconds of Glia and of SciPy, and their ratio")
    print("batch x length" + "".join(f"{name:>24}" for name in TRANSFORMS))
    for (batch, length), row in rounds.items():
        best = (map(min, zip(*row[name], strict=True)) for name in TRANSFORMS)
        cells = (f"{ours:10.3f}{peer:8.3f}{ours / peer:6.2f}" for ours, peer in best)
        print(f"{batch:5} x {length:6}" + "".join(cells))


if __name__ == "__main__":
    main()
