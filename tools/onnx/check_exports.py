"""Runs the tests' exports in ONNX Runtime, and compares the results with Glia's.

    mkdir /tmp/exports && ONNX_EXPORTS=/tmp/exports ctest --preset release -R 'onnx|ops|cli'
    python tools/onnx/check_exports.py /tmp/exports

Needs `onnx`, `onnxruntime` and `safetensors`.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from safetensors.numpy import load_file

TOLERANCE = 1e-5


def largest_error(model: Path) -> float:
    """Relative to an output's largest value, or to 1 if that is more."""
    onnx.checker.check_model(model, full_check=True)
    runtime = onnxruntime.InferenceSession(model)
    worst = 0.0
    for case in model.parent.glob(f"{model.stem}.*.safetensors"):
        arrays = load_file(case)
        results = runtime.run(None, {port.name: arrays[port.name] for port in runtime.get_inputs()})
        for port, result in zip(runtime.get_outputs(), results, strict=True):
            expected = arrays[port.name].astype(np.float64)
            if result.shape != expected.shape:
                return np.inf
            differs = (result != expected) & ~(np.isnan(result) & np.isnan(expected))
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
            errors = np.abs(result[differs] - expected[differs]) / scale
            worst = max(worst, np.nan_to_num(errors, nan=np.inf).max(initial=0))
    return worst


def main() -> None:
    onnxruntime.set_default_logger_severity(3)
    errors = {}
    for model in sorted(Path(sys.argv[1]).glob("*.onnx")):
        try:
            errors[model.name] = largest_error(model)
        except Exception as failure:  # The runtime's errors have no base of their own.
            print(f"{model.name}: {failure}")
            errors[model.name] = np.inf
    beyond = {name: error for name, error in errors.items() if error > TOLERANCE}
    for name, error in beyond.items():
        print(f"{name} is off by {error:.1e}")
    print(f"{len(errors) - len(beyond)} of {len(errors)} models agree to {TOLERANCE:.0e}")


if __name__ == "__main__":
    main()
