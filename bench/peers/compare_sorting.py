#!/usr/bin/env python3
"""Time sort, argsort and top-k of normal numbers in Glia and in NumPy, in turn, on one thread.

Each figure is the best median over the rounds. NumPy uses its fastest sort, which is not stable.
"""

import argparse
import json
import statistics
import subprocess
import time
from collections import defaultdict

import numpy as np


def run_numpy(name: str, x: np.ndarray, count: int) -> object:
    if name != "topk":
        return getattr(np, name)(x)
    indices = np.argpartition(x, -count)[:, -count:]
    order = np.argsort(np.take_along_axis(x, indices, 1))[:, ::-1]
    indices = np.take_along_axis(indices, order, 1)
    return np.take_along_axis(x, indices, 1), indices


def time_numpy(name: str, x: np.ndarray, count: int, seconds: float) -> float:
    times: list[float] = []
    while sum(times) < seconds or len(times) < 3:
        start = time.perf_counter()
        run_numpy(name, x, count)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", help="path of glia-bench")
    parser.add_argument("--length", type=int, default=1_000_000)
    parser.add_argument("--rows", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=0.3)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print(f"{args.rows} x {args.length}, NumPy {np.__version__}")
    for dtype in ("float32", "float64"):
        x = np.random.default_rng(1).standard_normal((args.rows, args.length)).astype(dtype)
        options = "--width", args.length, "--batch", args.rows, "--seconds", args.seconds
        command = [args.bench, "sorting", "--json", "--threads", "1", "--dtype", dtype]
        rounds = defaultdict(list)
        for _ in range(args.rounds):
            for line in subprocess.check_output([*command, *map(str, options)]).splitlines():
                result = json.loads(line)
                name, count = result["workload"], result["count"]
                peer = time_numpy(name, x, count, args.seconds)
                rounds[name, count].append((result["step_ms"], peer))
        for (name, count), times in rounds.items():
            glia, peer = map(min, zip(*times, strict=True))
            print(
                f"{dtype} {name:8}{count:8}: Glia {glia:7.2f} ms, NumPy {peer:7.2f} ms, "
                f"{glia / peer:.2f} times NumPy's time"
            )


if __name__ == "__main__":
    main()
