"""Signatures, which give a model the names, units and normalisation of its data."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

from glia._data import as_numpy, is_xarray
from glia._native import InputError


def signature_of(
    inputs: Mapping[Any, Any],
    outputs: Mapping[Any, Any],
    *,
    normalize: Literal["standard", "minmax", "none"] = "standard",
    loss: str | Mapping[str, Any] | None = None,
    sample_dims: Sequence[str] | None = None,
    dynamic: Collection[str] = (),
    missing: Literal["error", "mask"] = "error",
) -> dict[str, Any]:
    """What `Module.with_signature` takes, from two dicts of arrays or two xarray data sets.

    The samples lie along the first axis, or along xarray's `sample_dims`. The `dynamic` dimensions
    may have other sizes later. `loss` is one for all outputs, or a dict by output; labels need
    "cross_entropy" here. Training measures the normalisation.
    """
    if is_xarray(inputs) and is_xarray(outputs):
        sides = _labelled_fields(inputs, outputs, _names(sample_dims), _names(dynamic))
    elif sample_dims or dynamic or is_xarray(inputs) or is_xarray(outputs):
        raise TypeError("names of dimensions need xarray data sets, as both inputs and outputs")
    else:
        sides = [
            [(as_numpy(side[name]), {"name": name}) for name in dict(side)]
            for side in (inputs, outputs)
        ]

    def complete(values: Any, field: dict[str, Any]) -> dict[str, Any]:
        dtype = values.dtype.name
        kind = "index" if dtype in ("int32", "int64") else "real"
        usual = {"shape": list(values.shape[1:]), "kind": kind, "dtype": dtype}
        return usual | {"normalize": normalize} | field

    fields = [[complete(*each) for each in side] for side in sides]
    names = [field["name"] for field in fields[1]]
    losses = loss if isinstance(loss, Mapping) else dict.fromkeys(names, loss) if loss else {}
    if unknown := losses.keys() - names:
        raise InputError(f"`loss` names {min(unknown)!r}, but the outputs are {names}")
    for field in fields[1]:
        field.update({"loss": losses[field["name"]]} if field["name"] in losses else {})
    return {"inputs": fields[0], "outputs": fields[1], "missing": missing}


def _names(dims: Collection[str] | None) -> list[str]:
    return [dims] if isinstance(dims, str) else list(dims or ())


def _labelled_fields(
    inputs: Any, outputs: Any, samples: list[str], dynamic: list[str]
) -> list[list[tuple[Any, dict[str, Any]]]]:
    from glia._xarray import describe

    sides = [list(getattr(side, "data_vars", {"": side}).values()) for side in (inputs, outputs)]
    every = [variable for side in sides for variable in side]
    order = list(dict.fromkeys(dim for x in sorted(every, key=lambda x: -x.ndim) for dim in x.dims))
    samples = samples or order[:1]
    if unknown := [dim for dim in (*samples, *dynamic) if dim not in order]:
        raise InputError(f"the data have no dimension {unknown[0]!r}, but {order}")

    def field_of(variable: Any) -> tuple[Any, dict[str, Any]]:
        within = [dim for dim in order if dim in variable.dims and dim not in samples]
        values, field = describe(variable, within, {})
        for i, dim in enumerate(within):
            if dim in dynamic:
                field["axes"][i]["typical_size"], field["shape"][i] = field["shape"][i], -1
        return values, field | {"sample_dims": samples}

    return [[field_of(variable) for variable in side] for side in sides]
