"""From a user's arrays to the batches that training reads."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sized
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from glia import _native
from glia._dtypes import DType
from glia._interchange import detached, from_dlpack
from glia._names import numbered
from glia._tables import (
    by_name,
    is_pandas,
    is_table,
    require_same_rows,
    texts_of,
    with_class_numbers,
)
from glia._tensor import Tensor, tensor

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from glia.nn import Module

Batch: TypeAlias = dict[str, Tensor]
#: `(inputs, targets)`, a mapping of arrays by name, or an xarray data set.
Data: TypeAlias = tuple[Any, Any] | Mapping[Any, Any]

_OWN_DTYPES = frozenset(map(np.dtype, ("bool", "uint8", "int32", "int64", "float32", "float64")))


@dataclass(frozen=True)
class Dataset:
    """Samples that are read or made on demand.

    `load` gets an array of indices, and gives those samples in any form that `train` takes.
    """

    size: int
    load: Callable[[NDArray[np.int64]], Data]

    def __len__(self) -> int:
        return self.size


class Trace(NamedTuple):
    """The dtype in which a model takes each input, and the shape of a sample of each output."""

    dtypes: list[DType]
    shapes: list[list[int]]


def is_xarray(value: object) -> bool:
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(value, xarray.Dataset | xarray.DataArray)


def as_numpy(values: Any) -> NDArray[Any]:
    """An array of a dtype that Glia has, which shares the memory of `values` where it can."""
    if type(values) is np.ndarray and values.dtype in _OWN_DTYPES and values.flags.aligned:
        return values
    values = detached(values)
    if hasattr(values, "filled") and np.ma.is_masked(values):
        values = values.astype(np.result_type(values.dtype, np.float32)).filled(np.nan)
    array = np.asarray(values)
    if array.dtype.kind in "OSTU" and texts_of(array) is not None:
        raise TypeError(
            "an array must hold real numbers, integers or bools; texts are only for a model whose "
            "signature has them as classes, as glia.signature_of makes it"
        )
    if array.dtype.kind == "O" and is_pandas(values):
        array = values.to_numpy(float, na_value=np.nan)  # Its columns differ, or may hold NA.
    kind, name = array.dtype.kind, array.dtype.name
    if kind not in "biuf":
        raise TypeError(f"an array must hold real numbers, integers or bools, not {array.dtype}")
    if name == "uint64" and array.size > 0 and array.max() > np.iinfo(np.int64).max:
        raise OverflowError(f"{array.max()} does not fit int64")
    if np.dtype(name) not in _OWN_DTYPES:
        name = "int64" if kind != "f" else "float32" if name == "float16" else "float64"
    return np.require(array, name, "A")


def as_tensor(values: Any, real: DType | None = None) -> Tensor:
    """A copy without history. Real numbers get the dtype `real`, if that is given."""
    if isinstance(values, Tensor):
        result = values.detach()
        return result.to(real) if real is not None and result.dtype.is_floating else result
    array = as_numpy(values)
    if real is None or array.dtype.kind != "f":
        return tensor(array)
    if real is DType.bfloat16:
        return tensor(array, real)
    return _native.copy_array(np.asarray(array, real.value, "C"), real.value)


def borrow(values: Any) -> Tensor:
    """A tensor for the length of one call, on the array's own memory if Glia can read that."""
    if isinstance(values, Tensor):
        return values.detach()
    array = as_numpy(values)
    try:
        return from_dlpack(array)
    except BufferError:
        return tensor(array)


def weights_dtype(model: Module) -> DType | None:
    """What real data must become. None if the model's signature sees to that."""
    if model.signature is not None:
        return None
    return next((each.dtype for each in model.parameters() if each.dtype.is_floating), None)


def gathered(named: dict[str, Any]) -> Any:
    """One data set, if the arrays are xarray's, so that the names of their dimensions count."""
    if not any(map(is_xarray, named.values())):
        require_same_rows(named.values())
        return named
    from glia._xarray import joined

    return joined(named)


def traced(model: _native.Module, inputs: list[Tensor], real: DType | None) -> Trace | None:
    """Finds the fewest whole-number inputs that must be real. None if the model takes no mix."""
    whole = [i for i, x in enumerate(inputs) if real is not None and not x.dtype.is_floating]
    for count in range(len(whole) + 1):
        for chosen in itertools.islice(itertools.combinations(whole, count), 16):
            tried = [x.to(real) if real and i in chosen else x for i, x in enumerate(inputs)]
            with suppress(Exception):  # The call itself is about to give the cause.
                shapes = _native.output_shapes(model, tried)
                return Trace([x.dtype for x in tried], [shape[1:] for shape in shapes])
    return None


def _is_weight(name: Any) -> bool:
    return name == "sample_weight" or str(name).rstrip("_0123456789") == "mask"


def fields_by_key(signature: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The fields under their keys in a batch."""
    fields = {field["name"]: field for field in signature["inputs"]}
    for field in signature["outputs"]:
        fields[("target." if field["name"] in fields else "") + field["name"]] = field
    return fields


def used_names(names: Iterable[Any], fields: Collection[str]) -> list[str]:
    """What training reads of a table or a data set, which may hold anything else besides."""
    names = list(names)
    if "sample_weights" in names and "sample_weights" not in fields:
        raise _native.InputError("the key for weights is 'sample_weight', not 'sample_weights'")
    return [name for name in names if name in fields or _is_weight(name)]


def _with_loss_mask(data: Any, fields: Collection[str]) -> Any:
    """A batch calls the loss's mask "mask", which in a user's data may be that of the land."""
    if "mask" in data and "mask" not in fields:
        raise _native.InputError(
            "the model has no field 'mask': drop it from the data, or call it 'loss_mask' if the "
            "loss is to count only where it is true"
        )
    if "loss_mask" not in data or "loss_mask" in fields:
        return data
    if "mask" in fields:
        raise _native.InputError("'loss_mask' cannot be used beside a field that is called 'mask'")
    names = {"loss_mask": "mask"}
    return data.rename(columns=names) if is_table(data) else data.rename(names)


def _ports(
    stem: str, side: Any, fields: list[dict[str, Any]] | None, ports: Sized
) -> dict[str, Any]:
    """Where the model has fields, what has names goes by them, and never by its position."""
    if fields is not None and is_xarray(side):
        from glia._xarray import as_dataset

        data = as_dataset(side, fields)
        names = [field["name"] for field in fields]
        return {name: data[name] for name in (*data.data_vars, *names) if name in data.variables}
    if (fields is not None or isinstance(side, Mapping)) and (named := by_name(side)) is not None:
        return named
    arrays = side if isinstance(side, tuple) else (side,)
    require_same_rows(arrays)
    if fields is not None and len(fields) == len(arrays):
        if len(fields) != len(ports):
            return {field["name"]: array for field, array in zip(fields, arrays, strict=True)}
        arrays = tuple(map(with_class_numbers, arrays, fields))
    return {numbered(stem, position): array for position, array in enumerate(arrays)}


def _require_same_samples(arrays: list[Any]) -> None:
    """Without a signature, xarray's arrays also have their samples along the first axis."""
    require_same_rows(arrays)
    if labelled := [x for x in arrays if is_xarray(x) and getattr(x, "ndim", 0) > 0]:
        from glia._xarray import require_aligned

        if {x.dims[0] for x in labelled} & {dim for x in labelled for dim in x.dims[1:]}:
            found = [x.dims for x in labelled]
            raise _native.InputError(f"the samples' dimension must come first in each of {found}")
        require_aligned(*(x[x.dims[0]] for x in labelled))


def _named_arrays(data: Any, signature: dict[str, Any]) -> dict[str, Any]:
    if isinstance(data, tuple | list) and len(data) == 2:
        require_same_rows(data)
        inputs = _ports(
            "inputs", data[0], signature.get("inputs"), signature.get("input_ports", ())
        )
        targets = _ports(
            "targets", data[1], signature.get("outputs"), signature.get("output_ports", ())
        )
        return inputs | {f"target.{key}" if key in inputs else key: y for key, y in targets.items()}
    if (named := by_name(data)) is None:
        raise TypeError(
            "the data must be (inputs, targets), a dict of arrays, an xarray data set or a "
            f"glia.Dataset, not {type(data).__name__}; several inputs go in a tuple of their own"
        )
    return named


class Feeder:
    """Makes batches that suit a model. A signature sees to dtypes and shapes by itself."""

    def __init__(self, model: Module, *, has_objective: bool, has_own_loss: bool) -> None:
        self._model = model._handle()
        self._signature = model.signature
        self._dtype = weights_dtype(model)
        self._pairs_outputs = self._signature is None and not has_objective
        self._has_objective, self._has_own_loss = has_objective, has_own_loss
        self._fields = {} if self._signature is None else fields_by_key(self._signature)
        self._traces: dict[object, Trace] = {}
        self._columns: dict[str, list[Any]] = {}
        #: Whether some targets count more than others.
        self.has_weights = (self._signature or {}).get("missing") == "mask"
        #: Whether all targets are integers that lack one axis of their output.
        self.has_labels = False

    def batch(self, data: Any) -> Batch:
        batch = {}
        for name, values in self._arrays(data).items():
            if not isinstance(name, str):
                raise TypeError(f"the data's names must be texts, unlike {name!r}")
            if is_table(values):
                values = self._in_first_order(name, values)
            values = with_class_numbers(values, self._fields.get(name, {}))
            batch[name] = as_tensor(values, self._dtype)
            self.has_weights |= _is_weight(name) and name not in self._fields
        if self._pairs_outputs:
            self._fit_to_model(batch)
        return batch

    def dataset(self, data: Data | Dataset) -> _native.Dataset:
        if not isinstance(data, Dataset):
            return _native.Dataset(self.batch(data))

        def load(indices: list[int]) -> Batch:
            return self.batch(data.load(np.array(indices, np.int64)))

        if self._pairs_outputs and data.size > 0:
            load([0])  # The default loss depends on the targets.
        return _native.Dataset(data.size, load)

    def _arrays(self, data: Any) -> dict[str, Any]:
        if (is_table(data) or is_xarray(data)) and self._fields and not self._has_objective:
            data = _with_loss_mask(data, self._fields)
            if is_table(data):
                return {name: data[name] for name in used_names(data.columns, self._fields)}
        if not is_xarray(data):
            data = _named_arrays(data, self._signature or {})
            if self._fields:
                data = gathered(data)
            else:
                _require_same_samples(list(data.values()))
        if not is_xarray(data):
            return dict(data)
        from glia._xarray import training_arrays

        return training_arrays(data, self._fields, takes_all=self._has_objective)

    def _in_first_order(self, name: str, table: Any) -> Any:
        """A table that goes by position has its columns as the first such table had them."""
        columns = list(table.columns)
        first = self._columns.setdefault(name, columns)
        return table[first] if columns != first and set(columns) == set(first) else table

    def _fit_to_model(self, batch: Batch) -> None:
        """Pairs [n] with [n, 1], and tells indices and labels from real values that are whole."""
        if "inputs" not in batch:
            raise _native.InputError(
                f"the model has no signature, and so no use for the names {list(batch)}; give "
                "(inputs, targets), an objective, or model.with_signature(glia.signature_of(...))"
            )
        are_labels = []
        for position, shape in enumerate(self._convert_inputs(batch)):
            name = numbered("targets", position)
            target = batch.get(name)
            if target is None or target.ndim == 0:
                continue
            own = list(target.shape[1:])
            is_alike = shape in (own, [*own, 1]) or own == [*shape, 1]
            are_labels.append(
                not is_alike and not target.dtype.is_floating and len(own) + 1 == len(shape)
            )
            if are_labels[-1]:
                target = target.to("int64")
            elif is_alike:
                if own != shape:
                    target = target.reshape((target.shape[0], *shape))
                if self._dtype and self._dtype is not target.dtype and not self._has_own_loss:
                    target = target.to(self._dtype)
            batch[name] = target
        self.has_labels = bool(are_labels) and all(are_labels)

    def _convert_inputs(self, batch: Batch) -> list[list[int]]:
        """Gives the shape of a sample of each output, or none if the model cannot be traced."""
        every = (numbered("inputs", position) for position in itertools.count())
        inputs = {name: batch[name] for name in itertools.takewhile(batch.__contains__, every)}
        key = tuple((x.dtype, x.shape[1:]) for x in inputs.values())
        trace = self._traces.get(key) or traced(self._model, list(inputs.values()), self._dtype)
        if trace is None:
            return []
        self._traces[key] = trace
        for (name, x), dtype in zip(inputs.items(), trace.dtypes, strict=True):
            batch[name] = x if x.dtype is dtype else x.to(dtype)
        return trace.shapes
