"""Uses an installed wheel as a user would. tools/wheel runs this in a fresh environment."""

import re
import subprocess
import sys
from pathlib import Path

import glia
import numpy as np

TESTS = Path(__file__).resolve().parent.parent
PACKAGE = Path(glia.__file__).parent
COMMAND = Path(sys.prefix, "bin/glia")
SYSTEM_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread|resolv|z|gcc_s|stdc\+\+)\.so")


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def is_installed(path):
    return Path(path).resolve().is_relative_to(Path(sys.prefix).resolve())


def check_training():
    x = np.random.default_rng(0).normal(size=(256, 3)).astype(np.float32)
    y = np.sum(x * x, axis=1, keepdims=True)
    glia.manual_seed(0)
    model = glia.nn.Sequential(glia.nn.Linear(3, 32), glia.nn.ReLU(), glia.nn.Linear(32, 1))
    glia.train(model, (x, y), glia.optim.Adam(model.parameters(), lr=0.02), epochs=50, seed=0)
    predicted = np.asarray(model(x))
    assert np.mean((predicted - y) ** 2) < 0.05 * np.var(y)

    glia.save(model, "model.safetensors")
    glia.export_onnx(model, "model.onnx")
    np.testing.assert_allclose(glia.load_model("model.onnx")(x), predicted, atol=1e-5)
    np.save("x.npy", x)
    output_of(COMMAND, "predict", "model.safetensors", "x.npy", "-o", "y.npy")
    np.testing.assert_allclose(np.load("y.npy"), predicted, atol=1e-5)


def check_files():
    for name in ("netcdf4.nc", "fields.h5"):
        file = TESTS / "io/fixtures" / name
        assert re.search(r"^values .* 0\.875$", output_of(COMMAND, "inspect", file), re.MULTILINE)
        job = {
            "data": {"file": str(file), "inputs": ["values"], "targets": ["values"]},
            "model": {"layers": [{"type": "linear", "out": 4}]},
            "train": {"epochs": 1, "loss": "mse"},
        }
        glia.run_job(job, file.stem)
        assert Path(file.stem, "model.safetensors").exists()


def check_libraries():
    """Nothing comes from the build or its packages, here or in the command."""
    loaded = set(re.findall(r"/\S+", Path("/proc/self/maps").read_text()))
    for name in ("libglia.", "libgomp", "libhdf5", "libnetcdf", "libonnx", "libprotobuf"):
        paths = [path for path in loaded if Path(path).name.startswith(name)]
        assert paths and all(map(is_installed, paths)), name

    assert len(list(PACKAGE.glob("lib/libglia.so.*"))) == 1
    plugins = [*PACKAGE.glob("lib/libglia_hdf5*"), *PACKAGE.glob("lib/libglia_onnx*")]
    for binary in (PACKAGE / "bin/glia", glia._native.__file__, *plugins):
        for name, path in re.findall(r"(\S+) => (\S+)", output_of("ldd", binary)):
            assert SYSTEM_LIBRARY.match(name) or is_installed(path), f"{binary} needs {path}"


def check_linking():
    folder = output_of(sys.executable, "-m", "glia", "--cmake-dir").strip()
    output_of("cmake", "-S", TESTS / "package/solver", "-B", "solver", f"-Dglia_DIR={folder}")
    output_of("cmake", "--build", "solver")
    output_of("solver/in_c")

    prefix = output_of(COMMAND, "--prefix").strip()
    flags = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lglia"]
    output_of("cc", TESTS / "package/solver/main.c", *flags)
    output_of("./a.out")


if __name__ == "__main__":
    megabytes = Path(sys.argv[1]).stat().st_size / 1e6
    assert megabytes < 40
    assert is_installed(PACKAGE)
    assert all((PACKAGE / name).exists() for name in ("py.typed", "_native.pyi"))
    check_training()
    check_files()
    check_libraries()
    check_linking()
    print(f"{sys.argv[1]} works, and takes {megabytes:.1f} MB.")
