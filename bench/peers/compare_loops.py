#!/usr/bin/env python3
"""Times the examples that differentiate through a solver, and the same steps in JAX and Diffrax.

Usage: bench/peers/compare_loops.py BIN_FOLDER
"""

import os
import re
import subprocess
import sys
from pathlib import Path

from compare import HERE, interpreter

ARGUMENTS = {"lorenz96": ["2", "2000"], "neural_ode": ["2"]}
ROUNDS = 3


def milliseconds(threads: int, *command: object) -> float:
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:threads]))
    words = [str(word) for word in ("taskset", "-c", cores, *command)]
    output = subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout
    return float(re.findall(r"milliseconds a step: (\S+)", output)[0])


def main() -> None:
    jax = interpreter("jax"), HERE / "jax_loops.py"
    print(f"{'ms a step':12}{'threads':>8}{'glia':>10}{'jax':>10}{'ratio':>8}")
    for name, arguments in ARGUMENTS.items():
        for threads in (1, 2):
            sides = [Path(sys.argv[1]) / name, *arguments], [*jax, name]
            rounds = [[milliseconds(threads, *side) for side in sides] for _ in range(ROUNDS)]
            own, peer = map(min, zip(*rounds, strict=True))
            print(f"{name:12}{threads:8}{own:10.2f}{peer:10.2f}{peer / own:8.2f}")


if __name__ == "__main__":
    main()
