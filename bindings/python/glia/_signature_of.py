"""Signatures, which give a model the names, units and normalisation of its data."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from glia._data import as_numpy, is_xarray
from glia._native import InputError
from glia._tables import by_name, texts_of


def signature_of(
    inputs: Any,
    outputs: Any,
    *,
    normalize: Literal["standard", "minmax", "none"] = "standard",
    loss: str | Mapping[str, Any] | None = None,
    sample_dims: Sequence[str] | None = None,
    dynamic: Collection[str] = (),
    missing: Literal["error", "mask"] = "error",
) -> dict[str, Any]:
    """What `Module.with_signature` takes, from two dicts of arrays, tables or xarray data sets.

    The samples lie along the first axis, or along xarray's `sample_dims`. The `dynamic` dimensions
    may have other sizes later. Texts become classes, in sorted order. `loss` is one for all
    outputs, or a dict by output; labels that are numbers need "cross_entropy" here.
    """
    arrays = [_arrays(inputs), _arrays(outputs)]
    are_labelled = [is_xarray(x) for side in arrays for x in side.values()]
    if all(are_labelled):
        sides = _labelled_fields(arrays, _names(sample_dims), _names(dynamic))
    elif sample_dims or dynamic or any(are_labelled):
        raise TypeError("names of dimensions need xarray's arrays, as all inputs and outputs")
    else:
        sides = [[_plain_field(name, x) for name, x in side.items()] for side in arrays]

    def complete(values: Any, field: dict[str, Any], is_output: bool) -> dict[str, Any]:
        dtype = values.dtype.name
        kind = "index" if dtype in ("int32", "int64") else "real"
        usual = {"shape": list(values.shape[1:]), "kind": kind, "dtype": dtype}
        if not field.pop("is_text", False):
            return usual | {"normalize": normalize} | field
        if is_output:
            return usual | field | {"kind": "label", "dtype": "int64"}
        return usual | field | {"kind": "real", "dtype": "float64", "transform": "categories"}

    fields = [[complete(*each, side is sides[1]) for each in side] for side in sides]
    names = [field["name"] for field in fields[1]]
    losses = loss if isinstance(loss, Mapping) else dict.fromkeys(names, loss) if loss else {}
    if unknown := losses.keys() - names:
        raise InputError(f"`loss` names {min(unknown)!r}, but the outputs are {names}")
    for field in fields[1]:
        field.update({"loss": losses[field["name"]]} if field["name"] in losses else {})
    return {"inputs": fields[0], "outputs": fields[1], "missing": missing}


def _names(dims: Collection[str] | None) -> list[str]:
    return [dims] if isinstance(dims, str) else list(dims or ())


def _arrays(side: Any) -> dict[str, Any]:
    if (named := by_name(side)) is not None:
        return named
    if getattr(side, "name", None) is None:
        raise TypeError(
            "signature_of takes arrays with names, as in a dict, a table or an xarray data set, "
            f"not a nameless {type(side).__name__}"
        )
    return {side.name: side}


def _classes(values: Any) -> dict[str, Any]:
    texts = texts_of(values)
    return (
        {"classes": sorted({x for x in texts if x is not None}), "is_text": True} if texts else {}
    )


def _plain_field(name: str, values: Any) -> tuple[Any, dict[str, Any]]:
    classes = _classes(values)
    return np.asarray(values) if classes else as_numpy(values), {"name": name, **classes}


def _labelled_fields(
    sides: list[dict[str, Any]], samples: list[str], dynamic: list[str]
) -> list[list[tuple[Any, dict[str, Any]]]]:
    from glia._xarray import describe

    every = [variable for side in sides for variable in side.values()]
    order = list(dict.fromkeys(dim for x in sorted(every, key=lambda x: -x.ndim) for dim in x.dims))
    samples = samples or order[:1]
    if unknown := [dim for dim in (*samples, *dynamic) if dim not in order]:
        raise InputError(f"the data have no dimension {unknown[0]!r}, but {order}")

    def field_of(name: str, variable: Any) -> tuple[Any, dict[str, Any]]:
        within = [dim for dim in order if dim in variable.dims and dim not in samples]
        known = {"name": name, **_classes(variable.values)}
        values, field = describe(variable, within, known)
        for i, dim in enumerate(within):
            if dim in dynamic:
                field["axes"][i]["typical_size"], field["shape"][i] = field["shape"][i], -1
        return values, field | known | {"sample_dims": samples}

    return [[field_of(*each) for each in side.items()] for side in sides]
