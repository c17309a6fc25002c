"""A predictor's calls on an xarray data set, with the rules that `glia predict` has for files."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from glia._native import InputError
from glia._xarray import (
    Arrays,
    Samples,
    Table,
    as_dataset,
    axes_of,
    describe_axis,
    dims_within,
    require_aligned,
    rows_of,
)


def _are_at_same_places(a: Table, b: Table) -> bool:
    """As far as both axes say. Either may have been rounded to float32."""
    if "labels" in a and "labels" in b:
        return bool(a["labels"] == b["labels"])
    if "coordinates" not in a or "coordinates" not in b:
        return True
    x, y = np.array(a["coordinates"]), np.array(b["coordinates"])
    return x.shape == y.shape and bool(
        np.all((x == y) | (np.float32(x) == y) | (x == np.float32(y)))
    )


def _stated(table: Table) -> Table:
    return {key: table[key] for key in ("units", "calendar") if table.get(key)}


def _entries(fields: Sequence[Table], shapes: Sequence[Sequence[int]]) -> list[str]:
    """A name for each number in a sample: "ps", or "T.0", "T.1" and so on."""
    return [
        field["name"] + (f".{i}" if shape else "")
        for field, shape in zip(fields, shapes, strict=True)
        for i in range(math.prod(shape))
    ]


class Prediction:
    """The inputs of one call, and the way from its results back to labelled arrays."""

    def __init__(self, data: Any, signature: Table, outputs: list[Table]) -> None:
        self._inputs: list[Table] = signature["inputs"]
        self._data = as_dataset(data, self._inputs)
        self._samples = Samples(self._data, {field["name"]: field for field in self._inputs})
        self._rows = rows_of(self._inputs[0])
        self._sizes = self._samples.sizes(self._rows)
        self._outputs = [_with_class_axis(field, signature) for field in outputs]
        self._missing = signature.get("missing", "error")
        self._lacking = self._find_gaps()
        self._trained = {
            axis["name"]: (axis, size)
            for field in reversed(self._inputs)
            for axis, size in axes_of(field)
            if "name" in axis
        }
        #: The coordinates of axes that only the outputs have.
        self._own: dict[str, tuple[int, Table]] = {}

    def outputs(self, call: Callable[..., Arrays]) -> xr.Dataset:
        return self._label_outputs(self._run(call))

    def flags(self, call: Callable[..., NDArray[Any]]) -> xr.DataArray:
        flags = self._run(lambda inputs: {"": call(inputs)}, blank=False)[""]
        return self._on_grid("in_range", flags, [])

    def jacobians(self, call: Callable[..., NDArray[Any]]) -> xr.DataArray:
        values = self._run(lambda inputs: {"": call(inputs)})[""]
        result = self._on_grid("jacobian", values, ["output", "input"])
        inputs = _entries(self._inputs, [x.shape[1:] for x in self._samples.arrays.values()])
        shapes = [field.get("shape", []) for field in self._outputs]
        names = {"input": inputs, "output": _entries(self._outputs, shapes)}
        return result.assign_coords({k: v for k, v in names.items() if len(v) == result.sizes[k]})

    def tangent(self, call: Callable[..., Arrays], changes: Any) -> xr.Dataset:
        return self._label_outputs(self._run(call, self._direction(changes, self._inputs)))

    def adjoint(self, call: Callable[..., Arrays], gradients: Any) -> xr.Dataset:
        results = self._run(call, self._direction(gradients, self._outputs))
        variables = {}
        for field in self._inputs:
            if (name := field["name"]) in results:
                own, within = self._data[name], self._samples.within[name]
                sizes = self._samples.sizes(rows_of(field)) | {
                    dim: own.sizes[dim] for dim in within
                }
                spread = xr.Variable(list(sizes), results[name].reshape(list(sizes.values())))
                # An input that was repeated has had a part in each of those samples.
                repeats = [dim for dim in sizes if dim not in own.dims]
                total = spread.sum(repeats, min_count=1) if repeats else spread
                variables[name] = total.transpose(*own.dims)
        return self._with_coordinates(variables)

    def _find_gaps(self) -> NDArray[np.bool_]:
        """The samples that get no prediction."""
        lacking = np.zeros(math.prod(self._sizes.values()), bool)
        for field, values in zip(self._inputs, self._samples.arrays.values(), strict=True):
            if values.dtype.kind != "f" or np.isfinite(values).all():
                continue
            table = values.reshape(len(values) if values.ndim else 1, -1)
            is_bad = ~np.isfinite(table) if self._missing == "error" else np.isinf(table)
            if is_bad.any():
                sizes = self._samples.sizes(rows_of(field))
                place = np.unravel_index(is_bad.any(1).argmax(), [*sizes.values()] or [1])
                where = ", ".join(f"{dim}={i}" for dim, i in zip(sizes, place, strict=False))
                raise InputError(
                    f"the variable {field['name']!r} holds {table[is_bad][0]} in the sample at "
                    f"isel({where}), and the model was trained without such values"
                )
            if rows_of(field) == self._rows and self._missing == "drop":
                lacking |= np.isnan(table).any(1)
            elif rows_of(field) == self._rows and table.shape[1] > 1:
                lacking |= np.isnan(table).all(1)
        return lacking

    def _run(self, call: Callable[..., Arrays], *more: Arrays, blank: Any = np.nan) -> Arrays:
        arguments, kept = (self._samples.arrays, *more), ~self._lacking
        if kept.all():
            return call(*arguments)
        # Samples that training would have dropped never reach the network. Masked ones do, since
        # others may depend on them.
        drops = self._missing == "drop"
        if drops:
            arguments = tuple({name: x[kept] for name, x in each.items()} for each in arguments)
        results = call(*arguments)
        for name, values in results.items():
            if values.shape[:1] == (kept.sum() if drops else len(kept),):
                dtype = values.dtype if values.dtype.kind == "f" else np.result_type(values, blank)
                results[name] = np.full((len(kept), *values.shape[1:]), blank, dtype)
                results[name][kept] = values if drops else values[kept]
        return results

    def _direction(self, given: Any, fields: list[Table]) -> Arrays:
        """What a product multiplies by. It lies on the inputs' grid, and has units of its own."""
        data = as_dataset(given, fields)
        known = {field["name"]: field for field in fields}
        require_aligned(self._data, data)
        arrays = {}
        for name, variable in data.data_vars.items():
            if name not in known:
                raise InputError(f"the model has no {name!r} there, but {list(known)}")
            field = known[name] | {"sample_dims": [*self._sizes], "units": "", "calendar": ""}
            if field.get("has_any_shape"):
                variable = variable.transpose(*self._sizes, ...)
            within = dims_within(variable, field, self._samples.inner_dims())
            arrays[str(name)] = self._samples.take(variable, within, field)
        return arrays

    def _on_grid(self, name: str, values: NDArray[Any], within: list[str]) -> xr.DataArray:
        values = values.reshape([*self._sizes.values(), *values.shape[1:]])
        return self._with_coordinates({name: xr.Variable([*self._sizes, *within], values)})[name]

    def _label_outputs(self, results: Arrays) -> xr.Dataset:
        variables = {}
        for field in self._outputs:
            name, rows = field["name"], rows_of(field)
            values = results[name]
            if "axes" in field and values.ndim == len(field["axes"]) + 2:
                # A binary classifier's one logit has an axis, which its labels lack.
                values = values.squeeze(values.shape.index(1, 1))
            sizes = self._samples.sizes(rows) if rows in self._samples.along else None
            if values.ndim == 0:
                sizes = {}
            elif sizes is None or len(values) != math.prod(sizes.values()):
                sizes = {self._own_dim({"name": rows or name}, len(values)): len(values)}
            within = self._dims_of(field, values.shape[1:])
            values = values.reshape([*sizes.values(), *values.shape[1:]])
            attributes = _stated(field)
            if field.get("statistic") == "spread" and attributes:
                attributes = {"units": field.get("units", "").partition(" since ")[0]}
            variable = xr.Variable([*sizes, *within], values, attributes)
            variables[name] = variable.transpose(*self._in_input_order(variable.dims))
        result = self._with_coordinates(variables)
        for dim, (size, axis) in self._own.items():
            if len(positions := axis.get("coordinates", axis.get("labels")) or []) == size:
                result.coords[dim] = (dim, positions, _stated(axis))
        return result

    def _dims_of(self, field: Table, shape: tuple[int, ...]) -> list[Hashable]:
        """For each axis of an output's sample, the inputs' dimension or else one of its own."""
        first = self._inputs[0]
        within = self._samples.within[first["name"]]
        sizes = [size for _, size in axes_of(first) if size != 1]
        dynamic = [dim for dim, size in zip(within, sizes, strict=False) if size < 0]
        axes = (
            axes_of(field) if len(field.get("shape", [])) == len(shape) else [({}, 0)] * len(shape)
        )
        dims: list[Hashable] = []
        for i, ((axis, trained_size), size) in enumerate(zip(axes, shape, strict=True)):
            name = dynamic.pop(0) if trained_size < 0 and dynamic else None
            name = axis.get("name", name)
            if name not in dims and self._is_of_inputs(name, axis, size):
                dims.append(name)
                continue
            # The coordinates of training say nothing of another size, or another tile of the map.
            known = axis if trained_size >= 0 else {}
            if self._has_moved():
                known = {key: value for key, value in known.items() if key != "coordinates"}
            label = axis.get("name", f"{field.get('target', field['name'])}_axis_{i + 1}")
            dims.append(self._own_dim(known | {"name": label}, size))
        return dims

    def _is_of_inputs(self, name: Any, axis: Table, size: int) -> bool:
        """A target may call its axis as an input does, and yet lie at later times."""
        if self._data.sizes.get(name) != size or name in self._sizes:
            return False
        if name in self._trained:
            return _are_at_same_places(axis, self._trained[name][0])
        found = describe_axis(self._data, name, axis)
        says_as_much = all(key in found for key in ("coordinates", "labels") if key in axis)
        return says_as_much and _are_at_same_places(axis, found)

    def _has_moved(self) -> bool:
        return any(
            size >= 0 and not _are_at_same_places(axis, describe_axis(self._data, name, axis))
            for name, (axis, size) in self._trained.items()
        )

    def _own_dim(self, axis: Table, size: int) -> str:
        """The name gets a number if it stands for something else."""
        taken = {*self._data.dims, *(field["name"] for field in self._outputs)}
        name, number = axis["name"], 0
        while name in taken or self._own.setdefault(name, (size, axis)) != (size, axis):
            number += 1
            name = f"{axis['name']}_{number}"
        return str(name)

    def _in_input_order(self, dims: Sequence[Hashable]) -> list[Hashable]:
        """An axis that the input lacks stands where the input has one of its own, or else last."""
        order = max((self._data[name].dims for name in self._samples.within), key=len)
        spare = next((i for i, dim in enumerate(order) if dim not in dims), len(order))
        places = dict.fromkeys(self._sizes, -1) | {dim: i for i, dim in enumerate(order)}
        return sorted(dims, key=lambda dim: places.get(dim, spare))

    def _with_coordinates(self, variables: dict[str, xr.Variable]) -> xr.Dataset:
        """Of single numbers, only a date also describes the outputs. A height of 2 m does not."""
        dims = {dim for variable in variables.values() for dim in variable.dims}
        coordinates = {
            name: each.variable
            for name, each in self._data.coords.items()
            if name not in variables
            and set(each.dims) <= dims
            and (
                each.ndim > 0 or each.dtype.kind in "MO" or " since " in each.attrs.get("units", "")
            )
        }
        return xr.Dataset(variables, coordinates)


def _with_class_axis(field: Table, signature: Table) -> Table:
    """Probabilities have the axes of their labels, and one for the classes."""
    labels = {each["name"]: each for each in signature["outputs"]}
    ports = [port for port in signature["output_ports"] if "meaning" in port]
    for port in ports:
        suffix = field["name"].removeprefix("probability")
        if field["name"] in labels or suffix not in ("", f".{port.get('name')}"):
            continue
        axes, shape = (
            [axis for axis, _ in axes_of(labels[port["fields"][0]])],
            field.get("shape", []),
        )
        if not port["meaning"].startswith("binary"):
            classes = {"name": f"class_name{suffix}", "labels": field.get("classes", [])}
            axes.insert(port.get("class_axis", 1) - 1, classes)
        elif len(port["fields"]) == 1:
            shape = labels[port["fields"][0]].get("shape", [])
        if len(axes) == len(shape):
            return field | {"axes": axes, "shape": shape}
    return field
