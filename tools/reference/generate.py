"""Rewrites tests/reference/data/ with PyTorch's results. Needs `torch` and `safetensors`."""

from pathlib import Path

import arrays
import control
import fourier
import layers
import linalg
import losses
import muon
import operators
import setups
import spatial
import torch
import training
from recorder import Recorder
from safetensors.torch import save_file
from torch.nn.attention import SDPBackend, sdpa_kernel

DATA = Path(__file__).resolve().parents[2] / "tests" / "reference" / "data"


def main() -> None:
    torch.set_default_dtype(torch.float64)
    torch.set_num_threads(1)
    mathematics = operators, arrays, linalg, fourier, control
    for topic in (*mathematics, spatial, losses, layers, training, setups, muon):
        record = Recorder()
        with sdpa_kernel(SDPBackend.MATH):  # The only one that has second derivatives.
            topic.record_all(record)
        path = DATA / f"{topic.__name__}.safetensors"
        save_file(record.tensors, path, metadata={"torch": str(torch.__version__)})
        cases = {key.partition("/")[0] for key in record.tensors}
        print(f"{path.name}: {len(cases)} cases, {path.stat().st_size} bytes")


if __name__ == "__main__":
    main()
