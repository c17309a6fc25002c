"""Writes the node cases of the installed `onnx` package to a folder, for tests/onnx/suite_test.cpp.

The package holds them as code. Their layout here is that of Debian's `libonnx-testdata`.
"""

import shutil
import sys
import warnings
from pathlib import Path
from typing import Any

import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases


def write_tensors(folder: Path, role: str, ports: Any, arrays: Any) -> None:
    for number, (port, array) in enumerate(zip(ports, arrays, strict=False)):
        if port.type.HasField("tensor_type"):  # Glia refuses the models that have others.
            is_stored = isinstance(array, onnx.TensorProto)
            tensor = array if is_stored else numpy_helper.from_array(array)
            onnx.save_tensor(tensor, folder / f"{role}_{number}.pb")


def main() -> None:
    root = Path(sys.argv[1]) / "node"
    shutil.rmtree(root, ignore_errors=True)
    warnings.simplefilter("ignore")  # Some cases overflow on purpose.
    for case in collect_testcases():
        (root / case.name).mkdir(parents=True)
        onnx.save(case.model, root / case.name / "model.onnx")
        for number, (inputs, outputs) in enumerate(case.data_sets):
            folder = root / case.name / f"test_data_set_{number}"
            folder.mkdir()
            write_tensors(folder, "input", case.model.graph.input, inputs)
            write_tensors(folder, "output", case.model.graph.output, outputs)


if __name__ == "__main__":
    main()
