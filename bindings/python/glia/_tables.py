"""Columns by name, and texts as classes. This takes pandas' tables without importing pandas."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from glia._native import InputError

if TYPE_CHECKING:
    from numpy.typing import NDArray


def is_table(value: object) -> bool:
    return not isinstance(value, Mapping) and hasattr(value, "columns")


def is_pandas(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series)


def by_name(values: Any) -> dict[str, Any] | None:
    """The entries of a mapping or the columns of a table. None for anything else."""
    if isinstance(values, Mapping):
        return dict(values)
    return {name: values[name] for name in values.columns} if is_table(values) else None


def require_same_rows(arrays: Iterable[Any]) -> None:
    """Rows are paired by position, which is a mistake if their labels say otherwise."""
    first, *others = [each.index for each in arrays if is_pandas(each)] or [None]
    for index in others:
        if not index.equals(first) and len(index) == len(first) and index.isin(first).all():
            raise InputError(
                "the tables or columns have the same row labels in different orders; pair them by "
                "label with `.loc[other.index]`, or by position with `.reset_index(drop=True)`"
            )


def texts_of(values: Any) -> list[str | None] | None:
    """All entries, with None for a missing one. None unless the array holds texts."""
    if getattr(getattr(values, "dtype", np.dtype(object)), "kind", "f") not in "OSTU":
        return None
    entries = np.ravel(values).tolist()
    if not any(isinstance(x, str | bytes) for x in entries):
        return None

    def text(x: Any) -> str | None:
        if isinstance(x, bytes):
            return x.decode(errors="replace")
        return x if isinstance(x, str) else None if str(x) in ("None", "nan", "<NA>") else str(x)

    return list(map(text, entries))


def with_class_numbers(values: Any, field: Mapping[str, Any]) -> Any:
    """Texts as their positions among a field's classes, and a missing one as NaN."""
    if "classes" not in field or (texts := texts_of(values)) is None:
        return values
    numbers = {None: np.nan} | {name: number for number, name in enumerate(field["classes"])}
    if unknown := sorted(map(str, set(texts) - numbers.keys())):
        raise InputError(
            f"{field['name']!r} holds {unknown[0]!r}, but the model has only {field['classes']}"
        )
    result: NDArray[Any] = np.reshape([numbers[text] for text in texts], np.shape(values))
    return result
