#!/usr/bin/env python3
"""Time what Python adds to a compiled call, in turn with glia-bench, and `import glia`."""

import argparse
import json
import statistics
import subprocess
import sys
import timeit

import glia
import numpy as np

CALLS = 1000
ROUNDS = 5


def native_call(bench: str) -> float:
    command = [bench, "--json", "--seconds", "0.3", "call"]
    return float(json.loads(subprocess.check_output(command))["step_ms"]) / 1e3


def import_time(module: str) -> float:
    code = f"from time import perf_counter as now; t = now(); import {module}; print(now() - t)"
    return float(subprocess.check_output([sys.executable, "-c", code]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", help="path of glia-bench")
    bench = parser.parse_args().bench
    names = {
        "add": glia.compile(lambda a, b: a + b),
        "tensor": glia.ones((4,)),
        "array": np.ones(4, np.float32),
    }
    times: dict[str, list[float]] = {"C++": [], "add(tensor, tensor)": [], "add(array, array)": []}
    for _ in range(ROUNDS):
        times["C++"].append(native_call(bench))
        for call in list(times)[1:]:
            runs = timeit.repeat(call, globals=names, number=CALLS, repeat=100)
            times[call].append(statistics.median(runs) / CALLS)
    for call, seconds in times.items():
        print(f"{call:24}{1e6 * min(seconds):8.2f} µs")
    for module in "numpy", "glia":
        median = statistics.median(import_time(module) for _ in range(3 * ROUNDS))
        print(f"{'import ' + module:24}{median:8.3f} s")


if __name__ == "__main__":
    main()
