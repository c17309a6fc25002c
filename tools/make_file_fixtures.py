"""Writes the array files in tests/io/fixtures with the libraries that define their formats.

Usage: pip install numpy safetensors h5py netCDF4 && python tools/make_file_fixtures.py
"""

import gzip
from pathlib import Path

import h5py
import netCDF4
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


def write_complex() -> None:
    values = VALUES + 1j * (1 - VALUES)
    np.save(FOLDER / "complex.npy", values.astype(np.complex64))
    np.savez(FOLDER / "complex.npz", fortran=np.asfortranarray(values, ">c16"), real=VALUES)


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


def write_hdf5() -> None:
    with h5py.File(FOLDER / "fields.h5", "w") as file:
        file["values"] = VALUES
        file["big_endian"] = VALUES.astype(">f8")
        file["halves"] = VALUES.astype(np.float16)
        file["shorts"] = COUNTS.astype(np.int16)
        file["flags"] = np.array([True, False])
        file["scalar"] = 0.1
        file["empty"] = np.zeros((0, 3), np.float32)
        file["names"] = ["a", "b"]
        file["link"] = h5py.SoftLink("/values")
        file["broken_link"] = h5py.SoftLink("/nowhere")
        packed = file.create_dataset(
            "fields/u", data=VALUES, chunks=(1, 2, 3), compression="gzip", shuffle=True
        )
        packed.dims[0].label = "time"
        file["x"] = np.arange(4.0)
        file["x"].make_scale()
        packed.dims[2].attach_scale(file["x"])
    with h5py.File(FOLDER / "lzf.h5", "w", userblock_size=512) as file:
        file["plain"] = VALUES
        file.create_dataset("packed", data=np.zeros(1000), compression="lzf")


def write_netcdf() -> None:
    forms = {
        "classic": "NETCDF3_CLASSIC",
        "offset64": "NETCDF3_64BIT_OFFSET",
        "data64": "NETCDF3_64BIT_DATA",
        "netcdf4": "NETCDF4",
    }
    for name, form in forms.items():
        with netCDF4.Dataset(FOLDER / f"{name}.nc", "w", format=form) as file:
            file.title = "Three levels of four columns"
            axes = ("time", "level", "column")
            for axis, size in zip(axes, (None, 3, 4), strict=True):
                file.createDimension(axis, size)
            file.createVariable("level", "f8", ("level",))[:] = [1000, 850, 500]
            file.createVariable("values", "f4", axes, zlib=True)[:] = VALUES
            packed = file.createVariable("packed", "i2", axes, fill_value=-99)
            packed.scale_factor, packed.add_offset = 0.25, 100.0
            packed[:] = np.ma.masked_where(COUNTS == 5, VALUES + 100)
            file.createVariable("surface", "f4", ("column", "level"))[:] = VALUES[0].T
            file.createVariable("unwritten", "f4", ("level",))[:2] = [1, 2]
            file.createVariable("crs", "i4")
            ranged = file.createVariable("ranged", "f4", ("column",))
            ranged[:] = [-1, 0.1, 1e20, 5]
            ranged.setncatts({"valid_min": np.float32(0), "missing_value": 1e20})
            unsigned = file.createVariable("unsigned", "i1", ("level",))
            unsigned[:] = np.array([0, 127, 200], np.uint8).view(np.int8)
            unsigned._Unsigned = "true"
            file.createVariable("station", "S1", ("column",))
            if form == "NETCDF4":
                file.createGroup("ocean").createVariable("salt", "f4", axes)[:] = VALUES
    # netCDF4 writes no filter that every reader is sure to lack.
    with h5py.File(FOLDER / "unknown_filter.nc", "w") as file:
        file.attrs["_NCProperties"] = np.bytes_("version=2")
        file.create_dataset("packed", data=np.zeros(1000), compression="lzf")


def write_quirks() -> None:
    for name, axes in (("square1", "yx"), ("square2", "xy"), ("square3", "zx")):
        with netCDF4.Dataset(FOLDER / f"{name}.nc", "w", format="NETCDF3_CLASSIC") as file:
            for axis in ("time", *axes):
                file.createDimension(axis, 2)
            file.createVariable("time", "f4", ("time",)).bounds = "time_bounds"
            file.createVariable("time_bounds", "f4", ("time", "x"))
            file.createVariable("u", "f4", ("time", *axes))[:] = VALUES[:, :2, :2]
            file.createVariable("energy", "f4", ("time",))[:] = [1, 2]
    with netCDF4.Dataset(FOLDER / "quirks.nc", "w", format="NETCDF3_CLASSIC") as file:
        file.createDimension("time", 3)
        air = file.createVariable("air", "i2", ("time",))
        air[:] = [-20000, 0, 30000]
        air.scale_factor, air.add_offset = np.float32(0.01), np.float32(300)
        air.setncatts({"valid_range": np.array([100, 400], np.float32)})
        text = file.createVariable("text", "f4", ("time",))
        text[:] = [1, -9999, 3]
        text.setncatts({"missing_value": "-9999"})
        file.createVariable("counts", "i4", ("time",))[:2] = [1, 2]
    with h5py.File(FOLDER / "quirks.h5", "w") as file:
        for name, mark in (("text", "-9999"), ("bytes", np.bytes_("-9999"))):
            file[name] = np.array([1, -9999, 3], np.float32)
            file[name].attrs["missing_value"] = mark


def write_gaps() -> None:
    with h5py.File(FOLDER / "gaps.h5", "w", userblock_size=8192) as file:
        for name, dtype, fill in (("reals", "f4", None), ("whole", "i2", None), ("own", "i4", 7)):
            part = file.create_dataset(name, (3, 4), dtype, chunks=(2, 3), fillvalue=fill)
            part[:2, :3] = 1
            part[2:, 3:] = 0
        file.create_dataset("never", (2,), "f8")
        file["unsigned"] = np.array([200], np.uint8).view(np.int8)
        file["unsigned"].attrs.update({"_Unsigned": "true", "scale_factor": np.float32(0.5)})
        file["huge"] = np.array([1, 2**64 - 1], np.uint64)
        file["huge"].attrs["_FillValue"] = np.uint64(2**64 - 1)
    with h5py.File(FOLDER / "elsewhere.h5", "w") as file:
        file["linked"] = h5py.ExternalLink("absent.h5", "x")
        layout = h5py.VirtualLayout((2, 3, 4), "f4")
        layout[:] = h5py.VirtualSource("fields.h5", "values", (2, 3, 4))
        file.create_virtual_dataset("found", layout)
        layout = h5py.VirtualLayout((2,), "f4")
        layout[:] = h5py.VirtualSource("absent.h5", "x", (2,))
        file.create_virtual_dataset("lost", layout)
    with h5py.File(FOLDER / "latest.h5", "w", libver="latest") as file:
        file["plain"] = VALUES
        file.create_dataset("packed", data=VALUES, compression="gzip")
    for name, form in (("gaps4", "NETCDF4"), ("gaps5", "NETCDF3_64BIT_DATA")):
        with netCDF4.Dataset(FOLDER / f"{name}.nc", "w", format=form) as file:
            file.createDimension("time", None)
            file.createDimension("depth", 2)
            file.createDimension("level", 2)
            file.createDimension("station", 3)
            file.createVariable("level", "i4", ("time", "level"))[:] = COUNTS[0, :, :2]
            file.createVariable("depth", "f4", ("station",))[:] = [5, 6, 7]
            file.createVariable("short", "i4", ("time", "depth"))[:1] = [[1, 2]]
            stored: dict[str, tuple[str, list[float], dict[str, object]]] = {
                "counts": ("i4", [1, 2], {}),
                "huge": ("u8", [1, 2], {}),
                "unsigned": ("i2", [1, 2], {"_Unsigned": "true"}),
                "suffix": ("f4", [1, 2, -99.9], {"missing_value": "-99.9f"}),
                "wide": ("f8", [1, 2, -99.9], {"missing_value": np.float32(-99.9)}),
                "shifted": ("i2", [-9, -8, 0], {"add_offset": 10.0, "valid_range": [0.0, 5.0]}),
                "negative": ("i2", [-2, -4, 2], {"scale_factor": -0.5, "valid_min": 0.0}),
            }
            for variable, (dtype, values, attributes) in stored.items():
                file.createVariable(variable, dtype, ("station",))[: len(values)] = values
                file[variable].setncatts(attributes)


def write_virtual() -> None:
    with h5py.File(FOLDER / "virtual.h5", "w") as file:
        pair = h5py.VirtualSource(file.create_dataset("pair", data=[1, 2], maxshape=(None,)))
        layout = h5py.VirtualLayout((3, 4), "i8")
        layout[0, ::2] = layout[2, :2] = pair
        file.create_virtual_dataset("partial", layout)
        layout = h5py.VirtualLayout((3,), "i8")
        layout[:2] = pair
        file.create_virtual_dataset("own", layout, fillvalue=7)
        layout = h5py.VirtualLayout((2, 2), "i8", maxshape=(None, 2))
        layout[: h5py.h5s.UNLIMITED, 0] = pair[: h5py.h5s.UNLIMITED]
        file.create_virtual_dataset("growing", layout)
        for name, source, row in (
            ("written", "reals", 0),
            ("unwritten", "reals", 2),
            ("lost", "absent", 0),
        ):
            layout = h5py.VirtualLayout((3,), "f4")
            layout[:] = h5py.VirtualSource("gaps.h5", source, (3, 4))[row, :3]
            file.create_virtual_dataset(name, layout)


if __name__ == "__main__":
    write_npy()
    write_complex()
    write_npz()
    write_safetensors()
    write_hdf5()
    write_netcdf()
    write_quirks()
    write_gaps()
    write_virtual()
