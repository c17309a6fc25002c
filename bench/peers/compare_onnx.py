#!/usr/bin/env python3
"""Run ONNX files through Glia and ONNX Runtime in turn, and print how many times faster Glia is.

Each side's figure is its best median over the rounds. The outputs must agree.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime


def time_glia(bench: str, model: Path, inputs: Path, *options: object) -> tuple[float, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "output.npy")
        files = ["--model", model, "--inputs", inputs, "--outputs", output]
        command = [str(word) for word in (bench, "model", "--json", *files, *options)]
        line = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        return json.loads(line)["step_ms"], np.load(output)


def time_peer(model: Path, inputs: Path, threads: int, seconds: float) -> tuple[float, np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options)
    arrays = dict(np.load(inputs))
    output = session.run(None, arrays)[0]
    # With its arrays bound, a call converts nothing, as in a C++ host.
    binding = session.io_binding()
    for name, values in arrays.items():
        binding.bind_cpu_input(name, values)
    result = onnxruntime.OrtValue.ortvalue_from_numpy(output)
    binding.bind_ortvalue_output(session.get_outputs()[0].name, result)
    times: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or not times:
        session.run_with_iobinding(binding)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3, output


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", help="path of glia-bench")
    parser.add_argument("inputs", type=Path, nargs="+", help="NAME.BATCH.npz, beside NAME.onnx")
    parser.add_argument("--threads", type=int, action="append", help="by default 1 and 2")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.5)
    parser.add_argument("--each", type=float, default=0, help="fail if any ratio is under this")
    parser.add_argument("--mean", type=float, default=0, help="or if the geometric mean is")
    args = parser.parse_args()

    ratios = []
    print(f"{'ms a call':20}{'threads':>8}{'glia':>12}{'onnxruntime':>12}{'ratio':>8}")
    for inputs in args.inputs:
        model = inputs.with_suffix("").with_suffix(".onnx")
        for threads in args.threads or (1, 2):
            options = "--threads", threads, "--seconds", args.seconds
            own = peer = float("inf")
            for _ in range(args.rounds):
                taken, output = time_glia(args.bench, model, inputs, *options)
                own = min(own, taken)
                taken, expected = time_peer(model, inputs, threads, args.seconds)
                peer = min(peer, taken)
                np.testing.assert_allclose(output, expected, atol=1e-3 * np.abs(expected).max())
            ratios.append(peer / own)
            row = f"{inputs.stem:20}{threads:8}{own:12.4f}{peer:12.4f}{ratios[-1]:8.2f}"
            print(row, flush=True)
    mean = statistics.geometric_mean(ratios)
    print(f"geometric mean {mean:.2f}x, worst {min(ratios):.2f}x")
    return int(mean < args.mean or min(ratios) < args.each)


if __name__ == "__main__":
    sys.exit(main())
