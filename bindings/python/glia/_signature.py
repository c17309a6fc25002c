"""Signatures as dicts, and the short ways to write them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

from glia import _native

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


def in_order(model: _native.Module, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    """The inputs of a model that has a signature, which may be given by their fields' names."""
    if len(args) == 1 and isinstance(args[0], Mapping):
        kwargs, args = {**args[0], **kwargs}, []
    if not kwargs:
        return list(args)
    names = [field["name"] for field in (model.signature() or {})["inputs"]][len(args) :]
    if set(names) != set(kwargs):
        raise TypeError(f"the model takes {names} by name, not {list(kwargs)}")
    return [*args, *(kwargs[name] for name in names)]


def summarize(signature: Mapping[str, Any] | None) -> list[str]:
    """The names on each side, for a repr."""
    if signature is None:
        return []
    sides = "inputs", "outputs"
    return [f"{side}={[field['name'] for field in signature.get(side, [])]}" for side in sides]
