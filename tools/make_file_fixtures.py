"""Writes the array files in tests/io/fixtures with NumPy and safetensors themselves.

Usage: pip install numpy safetensors && python tools/make_file_fixtures.py
"""

import gzip
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

FOLDER = Path(__file__).resolve().parent.parent / "tests" / "io" / "fixtures"
COUNTS = np.arange(24).reshape(2, 3, 4)
VALUES = (COUNTS / 4 - 2).astype(np.float32)


def write_npy() -> None:
    np.save(FOLDER / "plain.npy", VALUES)
    np.save(FOLDER / "fortran.npy", np.asfortranarray(VALUES))
    np.save(FOLDER / "big_endian.npy", VALUES.astype(">f4"))
    np.save(FOLDER / "float16.npy", VALUES.astype(np.float16))
    np.save(FOLDER / "objects.npy", np.array([{}, []], dtype=object))
    for major in (2, 3):
        with open(FOLDER / f"version{major}.npy", "wb") as file:
            np.lib.format.write_array(file, VALUES, version=(major, 0))
    packed = gzip.compress((FOLDER / "plain.npy").read_bytes(), mtime=0)
    (FOLDER / "packed.npy.gz").write_bytes(packed)


def write_npz() -> None:
    # NumPy writes every member with ZIP64 headers.
    np.savez(FOLDER / "stored.npz", values=VALUES, names=np.array(["a", "b"]))
    limits = {
        name: np.array([np.iinfo(name).min, np.iinfo(name).max], dtype=name)
        for name in ("int8", "uint8", "int16", "uint16", "int32", "uint32")
    }
    np.savez_compressed(
        FOLDER / "compressed.npz",
        allow_pickle=False,
        values=VALUES,
        halves=np.array([65504, 2.0**-24, -0.0, np.inf, np.nan], dtype=np.float16),
        flags=np.array([True, False]),
        scalar=np.float64(0.1),
        **limits,
    )


def write_safetensors() -> None:
    arrays = {
        "values": VALUES,
        "halves": VALUES.astype(np.float16),
        "counts": COUNTS,
        "scalar": np.array(0.1),
        "empty": np.zeros((0, 3), np.float32),
    }
    save_file(arrays, FOLDER / "mixed.safetensors", metadata={"origin": "numpy"})


if __name__ == "__main__":
    write_npy()
    write_npz()
    write_safetensors()
