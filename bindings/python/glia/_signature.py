"""Signatures as dicts, and the short ways to write them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from glia import _native
from glia._data import is_xarray
from glia._tables import is_table, require_same_rows, with_class_numbers
from glia._tensor import Tensor

Normalization: TypeAlias = Literal["none", "standard", "minmax"]
#: Names, or tables with a "name", or for each name its shape or a table of what else is known.
Fields: TypeAlias = "str | Sequence[str | Mapping[str, Any]] | Mapping[str, Any]"


def expand(
    inputs: Fields,
    outputs: Fields | None,
    normalize: Normalization | None,
    options: Mapping[str, Any],
) -> dict[str, Any]:
    """A signature in the form that files hold."""
    whole: dict[str, Any]
    if outputs is not None:
        whole = {"inputs": inputs, "outputs": outputs, **options}
    elif isinstance(inputs, Mapping) and "inputs" in inputs:
        whole = {**inputs, **options}
    else:
        raise TypeError("with_signature takes the inputs and the outputs, or a dict that has both")
    for side in "inputs", "outputs":
        whole[side] = _fields(whole.get(side, []))
        for field in whole[side]:
            if normalize is not None and field.get("kind", "real") == "real":
                field.setdefault("normalize", normalize)
    return whole


def _fields(given: Fields) -> list[dict[str, Any]]:
    if isinstance(given, Mapping):
        fields = [{"name": name, **_table(name, value)} for name, value in given.items()]
    else:
        items = [given] if isinstance(given, str) else given
        fields = [{"name": item} if isinstance(item, str) else dict(item) for item in items]
    for field in fields:
        if isinstance(shape := field.get("shape"), list | tuple):
            field["shape"] = [-1 if size is None else size for size in shape]
    return fields


def _table(name: str, value: Any) -> Mapping[str, Any]:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, int | list | tuple):
        return {"shape": value}
    raise TypeError(
        f"the field '{name}' needs the shape of one sample, or a dict, not {type(value).__name__}; "
        "glia.signature_of takes arrays"
    )


def _is_plain(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.dtype.kind in "biuf"


def in_order(model: _native.Module, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    """The inputs of a model that has a signature, which may be given by their fields' names."""
    if args and not kwargs and all(isinstance(x, Tensor) or _is_plain(x) for x in args):
        return list(args)
    fields = (model.signature() or {})["inputs"]
    names = [field["name"] for field in fields]
    if len(args) == 1 and is_table(table := args[0]):
        kwargs, args = (
            {name: table[name] for name in names if name in table.columns} | {**kwargs},
            [],
        )
    if any(is_xarray(x) and len(x.dims) > 1 for x in (*args, *kwargs.values())):
        raise TypeError(
            "a module reads axes by position; glia.Predictor(model) goes by xarray's dimensions"
        )
    if len(args) == 1 and isinstance(args[0], Mapping):
        return in_order(model, [], {**args[0], **kwargs})
    if (kwargs or not args) and set(names[len(args) :]) != set(kwargs):
        raise TypeError(f"the model takes {names[len(args) :]} by name, not {list(kwargs)}")
    given = [*args, *(kwargs[name] for name in names[len(args) :] if kwargs)]
    require_same_rows(given)
    return list(map(with_class_numbers, given, fields)) if len(given) == len(fields) else given


def require_order(names: Sequence[str], signature: Mapping[str, Any] | None, side: str) -> None:
    """Refuses if `forward` has these names for its inputs or outputs, but in other places."""
    ports = [port["fields"] for port in (signature or {}).get(f"{side}_ports", [])]
    places = {fields[0]: i for i, fields in enumerate(ports) if len(fields) == 1}
    if len(ports) > 1 and any(places.get(name, i) != i for i, name in enumerate(names)):
        raise _native.InputError(
            f"`forward` has the {side}s {list(names)}, but the signature has {list(places)}; they "
            "are paired by position, so list both in one order"
        )


def summarize(signature: Mapping[str, Any] | None) -> list[str]:
    """The names on each side, for a repr."""
    if signature is None:
        return []
    sides = "inputs", "outputs"
    return [f"{side}={[field['name'] for field in signature.get(side, [])]}" for side in sides]
