"""A trained model, on arrays in the user's own names and units."""

from __future__ import annotations

import inspect
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from glia import _native
from glia._data import (
    as_numpy,
    as_tensor,
    borrow,
    gathered,
    is_xarray,
    traced,
    weights_dtype,
)
from glia._files import Path, load_model, require
from glia._names import numbered
from glia._signature import in_order
from glia._tables import by_name, is_table, require_same_rows, with_class_numbers
from glia._tensor import Tensor
from glia.nn import Module

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from glia._xarray import Arrays
    from glia._xarray_results import Prediction


@overload
def predict(model: Module, samples: Tensor, batch_size: int = 256) -> Tensor: ...
@overload
def predict(model: Module, samples: Any, batch_size: int = 256) -> NDArray[Any]: ...
def predict(model: Module, samples: Any, batch_size: int = 256) -> Any:
    """The outputs in evaluation mode and without history. They are a tensor if the samples are."""
    require(model, Module, "the model")
    handle, real, given = model._handle(), weights_dtype(model), samples
    if isinstance(samples, Mapping | tuple):
        raise TypeError("predict takes one array or table; glia.Predictor(model) takes several")
    if handle.has_signature:
        columns = in_order(handle, [samples], {})
        given = np.column_stack(list(map(as_numpy, columns))) if is_table(samples) else columns[0]
    inputs = as_tensor(given, real)
    if not inputs.dtype.is_floating and (trace := traced(handle, [inputs], real)):
        inputs = inputs.to(trace.dtypes[0])
    outputs = _native.predict(handle, inputs, batch_size)
    return outputs if isinstance(samples, Tensor) else np.array(outputs)


@dataclass(frozen=True)
class Field:
    """An input or an output. The shape is that of one sample, with -1 for an axis of any size."""

    name: str
    shape: tuple[int, ...]
    #: The names of those axes, as far as the model has any.
    dims: tuple[str, ...]
    units: str
    classes: tuple[str, ...]

    def __str__(self) -> str:
        sizes = [str(size) if size >= 0 else "any" for size in self.shape]
        axes = ", ".join(
            f"{dim}: {size}" if dim else size for dim, size in zip(self.dims, sizes, strict=True)
        )
        return (
            self.name + (f"[{axes}]" if axes else "") + (f" ({self.units})" if self.units else "")
        )


def _field_of(config: dict[str, Any]) -> Field:
    shape = tuple(config.get("shape", ()))
    dims = tuple(axis.get("name", "") for axis in config.get("axes", [{}] * len(shape)))
    return Field(
        config["name"], shape, dims, config.get("units", ""), tuple(config.get("classes", ()))
    )


def _as_tuple(values: Any) -> tuple[Any, ...]:
    return values if isinstance(values, tuple) else (values,)


def _separate(fields: Sequence[Field], values: Any) -> Mapping[str, Any]:
    """By name, from a mapping, a tuple of an array for each field, or one that joins all."""
    if (named := by_name(values)) is not None:
        return named
    names = [field.name for field in fields]
    parts = _as_tuple(values)
    if len(parts) == len(fields):
        return dict(zip(names, parts, strict=True))
    widths = [math.prod(field.shape) for field in fields]
    arrays = [as_numpy(part) for part in parts]
    is_fixed = all(size >= 0 for field in fields for size in field.shape)
    if not is_fixed or len(arrays) != 1 or arrays[0].shape[1:] != (sum(widths),):
        raise _native.InputError(
            f"arrays of the shapes {[array.shape for array in arrays]} do not fit "
            f"{', '.join(map(str, fields))}; give an array for each, or give them by name"
        )
    return dict(zip(names, np.split(arrays[0], np.cumsum(widths)[:-1], axis=1), strict=True))


def _like(given: Any, fields: Sequence[Field], results: Arrays) -> Any:
    """The results in the form that `_separate` was given. What has no derivatives gets zeros."""
    if by_name(given) is not None:
        return results
    rows = len(next(iter(results.values()))) if len(fields) > 1 else 0
    parts = [
        results[each.name] if each.name in results else np.zeros((rows, *np.abs(each.shape)))
        for each in fields
    ]
    if len(parts) == 1 or isinstance(given, tuple):
        return parts[0] if len(parts) == 1 else tuple(parts)
    return np.hstack([part.reshape(len(part), math.prod(part.shape[1:])) for part in parts])


def _run(call: Callable[..., Any], *named: Mapping[str, Any]) -> Any:
    if any(is_xarray(x) for each in named[1:] for x in each.values()):
        raise TypeError("the inputs must be xarray's too, or dimensions cannot be matched by name")
    results = call(*({name: borrow(x) for name, x in each.items()} for each in named))
    if isinstance(results, dict):
        return {name: np.array(result) for name, result in results.items()}
    return np.array(results)


def _argument_names(model: Module) -> list[str]:
    """Those that `forward` must be given."""
    return [
        each.name
        for each in inspect.signature(model.forward).parameters.values()
        if each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD
    ]


def _with_open_fields(model: Module, are_indices: dict[str, bool], outputs: int) -> Module:
    """A signature that passes arrays of any shape to the network, and back, as they are."""
    sides = {"input": are_indices, "output": {numbered("output", i): False for i in range(outputs)}}
    signature: dict[str, Any] = {}
    for side, names in sides.items():
        fields, ports = signature[f"{side}s"], signature[f"{side}_ports"] = [], []
        for position, (name, is_index) in enumerate(names.items()):
            shared = {"name": name, "shape": [-1]} | ({"dtype": "int64"} if is_index else {})
            rows = numbered("batch", position) if side == "input" else "batch"
            kind = "index" if is_index else "real"
            fields.append(shared | {"kind": kind, "rows": rows, "has_any_shape": True})
            ports.append(shared | {"fields": [name], "network_shape": [-1]})
    return model.with_signature(signature)


class Predictor:
    """A compiled model in evaluation mode, which any number of threads may call at once.

    It opens a model file, a run's folder or an ONNX file, or follows a module's weights. Arrays
    have their samples along the first axis, and results come in the form of the inputs: by
    position, by name, or as an xarray data set. A classifier gives probabilities.
    """

    def __init__(self, model: Module | Path, device: str | None = None) -> None:
        if isinstance(model, str | os.PathLike):
            model = load_model(model)
            if device is not None:
                model.to(device)
        elif device is not None:
            raise TypeError("a module runs on its own device; move it with `to`")
        require(model, Module, "the model")
        self._model = model
        #: A Python module without a signature shows only in its first call what it takes and gives.
        self._is_open = model._handle().type == "python" and model.signature is None
        names = _argument_names(model) if self._is_open else []
        is_plain = len(names) < 2
        self._serve(model if is_plain else _with_open_fields(model, dict.fromkeys(names, False), 1))

    @property
    def model(self) -> Module:
        """The module, with its signature."""
        return self._model

    @property
    def inputs(self) -> tuple[Field, ...]:
        return self._inputs

    @property
    def outputs(self) -> tuple[Field, ...]:
        return self._outputs

    @property
    def signature(self) -> dict[str, Any]:
        """All that the model says of its fields, with their ranges and normalisation."""
        return self._native.signature()

    def __call__(self, /, *arrays: Any, **named: Any) -> Any:
        """By position, the result is an array for each of the network's outputs."""
        inputs = self._gather(arrays, named)
        if is_xarray(inputs):
            return self._labelled(inputs).outputs(lambda x: _run(self._native.call_named, x))
        if not isinstance(inputs, tuple):
            return _run(self._native.call_named, _separate(self._inputs, inputs))
        results = self._native.call([borrow(x) for x in inputs])
        return np.array(results[0]) if len(results) == 1 else tuple(map(np.array, results))

    def in_range(self, /, *arrays: Any, **named: Any) -> Any:
        """For each sample, whether all its inputs lie within the ranges of the training data."""
        inputs = self._gather(arrays, named)
        if is_xarray(inputs):
            return self._labelled(inputs).flags(lambda x: _run(self._native.in_range, x))
        return _run(self._native.in_range, _separate(self._inputs, inputs))

    def jacobian(self, /, *arrays: Any, **named: Any) -> Any:
        """The derivatives as [sample, output, input], where the fields follow each other."""
        inputs = self._gather(arrays, named)
        if is_xarray(inputs):
            return self._labelled(inputs).jacobians(lambda x: _run(self._native.jacobian, x))
        return _run(self._native.jacobian, _separate(self._inputs, inputs))

    def tangent(self, inputs: Any, changes: Any) -> Any:
        """How the outputs change when the inputs move by `changes`, which may leave some out."""
        if is_xarray(labelled := self._gather(_as_tuple(inputs), {})):
            return self._labelled(labelled).tangent(
                lambda *x: _run(self._native.tangent, *x), changes
            )
        named = _separate(self._inputs, inputs), _separate(self._inputs, changes)
        return _like(changes, self._outputs, _run(self._native.tangent, *named))

    def adjoint(self, inputs: Any, gradients: Any) -> Any:
        """From the gradients of a cost by some of the outputs, to those by the inputs."""
        if is_xarray(labelled := self._gather(_as_tuple(inputs), {})):
            return self._labelled(labelled).adjoint(
                lambda *x: _run(self._native.adjoint, *x), gradients
            )
        named = _separate(self._inputs, inputs), _separate(self._outputs, gradients)
        return _like(inputs, self._inputs, _run(self._native.adjoint, *named))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._model,)

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, side)) for side in (self._inputs, self._outputs))
        return f"Predictor({inputs} -> {outputs})"

    def _serve(self, model: Module) -> None:
        self._native = _native.Predictor(model._handle())
        self._fields = {field["name"]: field for field in self.signature["inputs"]}
        self._inputs = tuple(map(_field_of, self._fields.values()))
        self._outputs = tuple(map(_field_of, self._native.outputs()))

    def _settle(self, inputs: Any) -> None:
        named = _separate(self._inputs, inputs)
        if named.keys() != self._fields.keys():
            return
        real = weights_dtype(self._model)
        tensors = [as_tensor(named[name], real) for name in self._fields]
        if (trace := traced(self._model._handle(), tensors, real)) is None:
            return
        are_indices = [not dtype.is_floating and dtype != "bool" for dtype in trace.dtypes]
        if len(trace.shapes) > 1 or any(are_indices):
            kinds = dict(zip(self._fields, are_indices, strict=True))
            self._serve(_with_open_fields(self._model, kinds, len(trace.shapes)))
        self._is_open = False

    def _gather(self, arrays: tuple[Any, ...], named: dict[str, Any]) -> Any:
        """A tuple or a dict of arrays of numbers, or what is xarray's."""
        if bool(arrays) == bool(named):
            raise TypeError("give the inputs either by position or by name")
        is_plain = len(arrays) == 1 and type(arrays[0]) is np.ndarray
        inputs = arrays if is_plain and arrays[0].dtype.kind == "f" else self._sort(arrays, named)
        if self._is_open and not is_xarray(inputs):
            self._settle(inputs)
        return inputs

    def _sort(self, arrays: tuple[Any, ...], named: dict[str, Any]) -> Any:
        fields = self._fields
        first: Any = arrays[0] if len(arrays) == 1 else None
        if is_xarray(first):
            return first
        if any(map(is_xarray, arrays)):
            return gathered(dict(_separate(self._inputs, arrays)))
        if is_table(first) and self._model.signature is None and len(fields) == 1:
            return arrays
        if is_table(first) and any(name in first.columns for name in fields):
            named = {name: first[name] for name in fields if name in first.columns}
        elif not (named := by_name(first) or named):
            require_same_rows(arrays)
            is_apart = len(arrays) == len(fields)
            return tuple(map(with_class_numbers, arrays, fields.values())) if is_apart else arrays
        if is_xarray(inputs := gathered(named)):
            return inputs
        return {name: with_class_numbers(x, fields.get(name, {})) for name, x in inputs.items()}

    def _labelled(self, data: Any) -> Prediction:
        from glia._xarray_results import Prediction

        return Prediction(data, self.signature, self._native.outputs())
