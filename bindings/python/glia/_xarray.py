"""The variables of an xarray data set as a signature's fields. Importing this imports xarray."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from xarray.coding.times import encode_cf_datetime, encode_cf_timedelta

from glia import _native
from glia._data import as_numpy, used_names
from glia._native import InputError
from glia._tables import texts_of, with_class_numbers

#: A field or an axis, as a signature's config has it: without what has its default value.
Table: TypeAlias = dict[str, Any]
Arrays: TypeAlias = dict[str, NDArray[Any]]

_PACKING = {"scale_factor", "add_offset", "_FillValue", "missing_value"}


def axes_of(field: Table) -> list[tuple[Table, int]]:
    shape = field.get("shape", [])
    return list(zip(field.get("axes", [{}] * len(shape)), shape, strict=True))


def rows_of(field: Table) -> str:
    """Fields with the same name for their first axis have as many samples."""
    return str(field.get("rows", "batch"))


def _numbers(variable: xr.DataArray, wanted: Table) -> tuple[NDArray[Any], Table]:
    """The values, with their units and calendar. Times are counted as `wanted` counts them."""
    own, units = str(variable.attrs.get("units", "")), wanted.get("units", "")
    recounts = " since " in own and " since " in units and own != units
    if recounts or _PACKING & variable.attrs.keys():
        packed = xr.Dataset({"it": variable.variable})
        variable = xr.decode_cf(packed, decode_times=recounts, decode_timedelta=False)["it"]
    values = variable.values
    calendar = getattr(values.flat[0], "calendar", "") if values.size > 0 else ""
    if values.dtype.kind == "M" or calendar:
        usual = variable.encoding.get("units", "days since 2000-01-01")
        calendar = calendar or "standard"
        counting = calendar if values.dtype.kind != "M" else "proleptic_gregorian"
        values, own, _ = encode_cf_datetime(
            values, units if " since " in units else usual, counting, np.dtype(float)
        )
    elif values.dtype.kind == "m":
        is_spelled_out = units in ("days", "hours", "minutes", "seconds")
        usual = variable.encoding.get("units", "seconds")
        values, own = encode_cf_timedelta(
            values, units if is_spelled_out else usual, np.dtype(float)
        )
    else:
        calendar = variable.attrs.get("calendar", "standard" if " since " in own else "")
    return values, {"units": own, "calendar": calendar}


def describe_axis(data: xr.DataArray | xr.Dataset, dim: Hashable, wanted: Table) -> Table:
    axis: Table = {"name": str(dim)}
    if dim not in data.coords:
        return axis
    values, meaning = _numbers(data.coords[dim], wanted)
    if values.dtype.kind not in "biuf":
        return axis | {"labels": list(map(str, texts_of(values) or values.flat))}
    if not np.isfinite(values).all():
        return axis
    return axis | meaning | {"coordinates": values.astype(float).tolist()}


def describe(variable: xr.DataArray, dims: Sequence[Hashable], wanted: Table) -> tuple[Any, Table]:
    """The variable's numbers, and the field whose samples have these of its dimensions."""
    values, found = _numbers(variable, wanted)
    values = with_class_numbers(values, wanted)
    flags = np.ravel(variable.attrs.get("flag_values", [])).tolist()
    meanings = dict(zip(flags, variable.attrs.get("flag_meanings", "").split(), strict=False))
    if meanings and all(isinstance(flag, int) and 0 <= flag < 1 << 16 for flag in meanings):
        found["classes"] = [meanings.get(flag, "") for flag in range(max(meanings) + 1)]
    twins = {axis.get("name"): axis for axis, _ in axes_of(wanted)}
    return as_numpy(values), found | {
        "name": str(variable.name),
        "shape": [variable.sizes[dim] for dim in dims],
        "axes": [describe_axis(variable, dim, twins.get(dim, {})) for dim in dims],
    }


def dims_within(variable: xr.DataArray, field: Table, order: Sequence[Hashable]) -> list[Hashable]:
    """The dimensions of one sample. Axes that the model has no names for are the last ones."""
    if field.get("has_any_shape"):
        return list(variable.dims[1:])
    axes = [(axis.get("name", ""), size) for axis, size in axes_of(field)]
    names = [name for name, size in axes if name in variable.dims or size != 1]
    samples = field.get("sample_dims", [])
    has_places = variable.ndim == len(samples) + len(axes)
    spare = [
        dim
        for i, dim in enumerate(variable.dims)
        if dim not in (*names, *samples)
        and not (has_places and {str(i), str(i - variable.ndim)} & set(samples))
    ]
    unnamed = names.count("")
    if unnamed > len(spare) or any(name and name not in variable.dims for name in names):
        raise InputError(
            f"the variable {variable.name!r} has the dimensions {variable.dims}, but a sample of "
            f"the model's has {tuple(name or size for name, size in axes)}"
        )
    last = iter(_in_order(spare[len(spare) - unnamed :], order))
    return [name or next(last) for name in names]


def _in_order(dims: Collection[Hashable], order: Sequence[Hashable]) -> list[Hashable]:
    return [dim for dim in dict.fromkeys([*order, *dims]) if dim in dims]


def as_dataset(data: Any, fields: Sequence[Table]) -> xr.Dataset:
    """A lone array stands for a lone field, unless each has a name of its own."""
    if isinstance(data, xr.Dataset):
        return data
    if isinstance(data, Mapping):
        return joined(data)
    if not isinstance(data, xr.DataArray):
        raise TypeError(
            f"beside an xarray data set, all must be xarray's, not {type(data).__name__}"
        )
    is_free = data.name is None or not fields[0].get("is_named", True)
    if len(fields) == 1 and is_free:
        return data.to_dataset(name=fields[0]["name"])
    return data.to_dataset(name="unnamed" if data.name is None else None)


def joined(arrays: Mapping[str, Any]) -> xr.Dataset:
    """Raises unless all are xarray's, and agree in the coordinates that they share."""
    if plain := [name for name, x in arrays.items() if not isinstance(x, xr.DataArray)]:
        raise TypeError(f"beside xarray's arrays, {plain[0]!r} needs names for its dimensions too")
    require_aligned(*arrays.values())
    return xr.Dataset(arrays)


def require_aligned(*arrays: Any) -> None:
    try:
        xr.align(*arrays, join="exact", copy=False)
    except ValueError as error:
        raise InputError(
            f"the arrays lie at different coordinates ({error}); pair them by label with "
            "`reindex_like`, or by position with `drop_vars`"
        ) from None


class Samples:
    """Variables as arrays of [sample, ...]. Each dimension that no field has counts samples."""

    def __init__(self, data: xr.Dataset, fields: Mapping[str, Table]) -> None:
        if missing := [name for name in fields if name not in data.variables]:
            raise InputError(
                f"the data set has no variable {missing[0]!r}, but {list(data.data_vars)}"
            )
        self.data = data
        self.within: dict[str, list[Hashable]] = {}
        for name, field in fields.items():
            self.within[name] = dims_within(data[name], field, self.inner_dims())
        self.along: dict[str, list[Hashable]] = {rows_of(field): [] for field in fields.values()}
        for name in sorted(fields, key=lambda name: len(self.within[name]) - data[name].ndim):
            along = self.along[rows_of(fields[name])]
            along += [dim for dim in data[name].dims if dim not in (*self.within[name], *along)]
            if shared := [dim for dim in along if dim in self.inner_dims()]:
                raise InputError(
                    f"the variable {name!r} has the dimension {shared[0]!r}, which the model's "
                    "lacks, and which lies within a sample of another"
                )
        self.arrays = {
            name: self.take(data[name], self.within[name], field) for name, field in fields.items()
        }

    def inner_dims(self) -> list[Hashable]:
        return [dim for dims in self.within.values() for dim in dims]

    def sizes(self, rows: str) -> dict[Hashable, int]:
        return {dim: self.data.sizes[dim] for dim in self.along[rows]}

    def take(self, variable: xr.DataArray, within: list[Hashable], field: Table) -> NDArray[Any]:
        """Checks a variable against its field, and repeats it along the dimensions it lacks."""
        values, found = describe(variable, within, field)
        _native.require_matching(field, found, f"the variable {variable.name!r}")
        rows = rows_of(field)
        sizes = self.sizes(rows if rows in self.along else next(iter(self.along)))
        if further := [dim for dim in variable.dims if dim not in (*sizes, *within)]:
            raise InputError(f"the variable {variable.name!r} has {further}, which the inputs lack")
        laid_out = xr.Variable(variable.dims, values).set_dims(
            sizes | {dim: variable.sizes[dim] for dim in within}
        )
        samples = [math.prod(sizes.values())] if rows or sizes else []
        return np.reshape(laid_out.values, [*samples, *found["shape"]])

    def take_other(self, variable: xr.DataArray) -> NDArray[Any]:
        """For a variable that the signature does not describe, such as a weight."""
        along = next(iter(self.along.values()))
        within = _in_order([dim for dim in variable.dims if dim not in along], self.inner_dims())
        return self.take(variable, within, {"name": str(variable.name), "has_any_shape": True})


def training_arrays(data: Any, fields: Mapping[str, Table], *, takes_all: bool) -> Arrays:
    """The fields with any weights and masks, or all of the variables if there are no fields."""
    if not isinstance(data, xr.Dataset) or not data.data_vars:
        raise TypeError("the data must be a Dataset with the inputs and the targets")
    names = list(map(str, data.data_vars))
    used = names if takes_all or not fields else used_names(names, fields)
    fields = fields or {names[0]: {"name": names[0], "has_any_shape": True}}
    samples = Samples(data, {name: fields[name] for name in fields if name in data.variables})
    if not samples.arrays:
        raise InputError(f"the data set has {names}, but the model {list(fields)}")
    others = {name: samples.take_other(data[name]) for name in used if name not in fields}
    return samples.arrays | others
