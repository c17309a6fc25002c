"""From a user's arrays to the batches that training reads."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from glia import _native
from glia._dtypes import DType
from glia._interchange import from_dlpack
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


def is_xarray(value: object) -> bool:
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(value, xarray.Dataset | xarray.DataArray)


def as_numpy(values: Any) -> NDArray[Any]:
    """An array of a dtype that Glia has, which shares the memory of `values` where it can."""
    if type(values) is np.ndarray and values.dtype in _OWN_DTYPES and values.flags.aligned:
        return values
    if hasattr(values, "requires_grad") and not isinstance(values, Tensor):
        values = values.detach().cpu()
        values = values.float() if str(values.dtype) == "torch.bfloat16" else values
    if hasattr(values, "filled") and np.ma.is_masked(values):
        values = values.astype(np.result_type(values.dtype, np.float32)).filled(np.nan)
    array = np.asarray(values)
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


def numbered(stem: str, position: int) -> str:
    return f"{stem}_{position}" if position > 0 else stem


def by_name(values: Any) -> dict[str, Any] | None:
    """The entries of a mapping or the columns of a table. None for anything else."""
    if isinstance(values, Mapping):
        return dict(values)
    return {name: values[name] for name in values.columns} if hasattr(values, "columns") else None


def gathered(named: dict[str, Any]) -> Any:
    """One data set, if the arrays are xarray's, so that the names of their dimensions count."""
    if not any(map(is_xarray, named.values())):
        return named
    from glia._xarray import joined

    return joined(named)


def _ports(stem: str, side: Any, fields: list[dict[str, Any]] | None) -> dict[str, Any]:
    """Where the model has fields, what has names goes by them, and never by its position."""
    if fields is not None and is_xarray(side):
        from glia._xarray import as_dataset

        data = as_dataset(side, fields)
        names = [field["name"] for field in fields]
        return {name: data[name] for name in (*data.data_vars, *names) if name in data.variables}
    if (fields is not None or isinstance(side, Mapping)) and (named := by_name(side)) is not None:
        return named
    arrays = side if isinstance(side, tuple) else (side,)
    return {numbered(stem, position): array for position, array in enumerate(arrays)}


def _named_arrays(data: Any, signature: dict[str, Any]) -> dict[str, Any]:
    if isinstance(data, tuple | list) and len(data) == 2:
        inputs = _ports("inputs", data[0], signature.get("inputs"))
        targets = _ports("targets", data[1], signature.get("outputs"))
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
        self._output_shapes: dict[object, list[list[int]]] = {}
        #: Whether some targets count more than others.
        self.has_weights = (self._signature or {}).get("missing") == "mask"
        #: Whether all targets are integers that lack one axis of their output.
        self.has_labels = False

    def batch(self, data: Any) -> Batch:
        if not is_xarray(data):
            data = _named_arrays(data, self._signature or {})
            data = data if self._signature is None else gathered(data)
        if is_xarray(data):
            from glia._xarray import training_arrays

            data = training_arrays(data, self._signature, takes_all=self._has_objective)
        batch = {}
        for name, values in data.items():
            if not isinstance(name, str):
                raise TypeError(f"the data's names must be texts, unlike {name!r}")
            batch[name] = as_tensor(values, self._dtype)
            self.has_weights |= name == "sample_weight" or name.partition("_")[0] == "mask"
        if self._pairs_outputs:
            self._fit_targets(batch)
        return batch

    def dataset(self, data: Data | Dataset) -> _native.Dataset:
        if not isinstance(data, Dataset):
            return _native.Dataset(self.batch(data))

        def load(indices: list[int]) -> Batch:
            return self.batch(data.load(np.array(indices, np.int64)))

        if self._pairs_outputs and data.size > 0:
            load([0])  # The default loss depends on the targets.
        return _native.Dataset(data.size, load)

    def _fit_targets(self, batch: Batch) -> None:
        """Pairs [n] with [n, 1], and tells labels from real values that happen to be whole."""
        if "inputs" not in batch:
            raise _native.InputError(
                f"the model has no signature, and so no use for the names {list(batch)}; give "
                "(inputs, targets), an objective, or model.with_signature(glia.signature_of(...))"
            )
        are_labels = []
        for position, shape in enumerate(self._outputs_for(batch)):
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

    def _outputs_for(self, batch: Batch) -> list[list[int]]:
        """The shape of a sample of each output."""
        inputs: list[Tensor] = []
        while (name := numbered("inputs", len(inputs))) in batch:
            inputs.append(batch[name])
        key = tuple(x.shape[1:] for x in inputs)
        if key not in self._output_shapes:
            try:
                shapes = _native.output_shapes(self._model, inputs)
            except _native.Error:
                return []  # It cannot be traced, or else training is about to give the cause.
            self._output_shapes[key] = [shape[1:] for shape in shapes]
        return self._output_shapes[key]
