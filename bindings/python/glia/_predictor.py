"""A trained model, on arrays in the user's own names and units."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from glia import _native
from glia._data import as_numpy, borrow, by_name, gathered, is_xarray
from glia._files import Path, load_model
from glia._training import _require
from glia.nn import Module

if TYPE_CHECKING:
    from glia._xarray import Arrays
    from glia._xarray_results import Prediction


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
        _require(model, Module, "the model")
        self._model = model
        self._native = _native.Predictor(model._handle())
        self._inputs = tuple(map(_field_of, self.signature["inputs"]))
        self._outputs = tuple(map(_field_of, self._native.outputs()))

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

    def _gather(self, arrays: tuple[Any, ...], named: dict[str, Any]) -> Any:
        """A tuple or a dict of arrays, or what is xarray's."""
        if bool(arrays) == bool(named):
            raise TypeError("give the inputs either by position or by name")
        if len(arrays) == 1 and type(arrays[0]) is np.ndarray:
            return arrays
        if len(arrays) == 1 and is_xarray(arrays[0]):
            return arrays[0]
        if any(map(is_xarray, arrays)):
            return gathered(dict(_separate(self._inputs, arrays)))
        found = by_name(arrays[0]) if len(arrays) == 1 else named or None
        return arrays if found is None else gathered(found)

    def _labelled(self, data: Any) -> Prediction:
        from glia._xarray_results import Prediction

        return Prediction(data, self.signature, self._native.outputs())
