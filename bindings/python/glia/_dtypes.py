"""The types of a tensor's elements."""

from __future__ import annotations

import builtins
import enum
from typing import Any, TypeAlias

import numpy as np

__all__ = [
    "DType", "bfloat16", "bool", "complex64", "complex128", "float32", "float64", "int32", "int64",
    "uint8",
]  # fmt: skip


class DType(str, enum.Enum):
    """The type of a tensor's elements. It equals its name, and NumPy's dtype of that name."""

    # Each holds the values of those before it, as far as its kind can.
    bool = "bool"
    uint8 = "uint8"
    int32 = "int32"
    int64 = "int64"
    bfloat16 = "bfloat16"
    float32 = "float32"
    float64 = "float64"
    complex64 = "complex64"
    complex128 = "complex128"

    @property
    def is_floating(self) -> builtins.bool:
        """Whether it is bfloat16, float32 or float64."""
        return self in FLOATING

    def __eq__(self, other: object) -> builtins.bool:
        if isinstance(other, str):
            return str.__eq__(self, other)
        return isinstance(other, type | np.dtype) and str.__eq__(self, _name_of(other))

    def __ne__(self, other: object) -> builtins.bool:
        return not self == other

    __hash__ = str.__hash__

    def __str__(self) -> str:
        return self.value

    def __repr__(self) -> str:
        return f"glia.{self.value}"


DTypeLike: TypeAlias = "DType | str | type | np.dtype[Any]"

BY_NAME = {dtype.value: dtype for dtype in DType}
FLOATING = frozenset({"bfloat16", "float32", "float64"})
INTEGERS = frozenset({"uint8", "int32", "int64"})
#: The dtype of the two parts of a complex number.
PARTS = {"complex64": "float32", "complex128": "float64"}
#: What Python's numbers become where nothing else decides.
DEFAULTS = {builtins.bool: "bool", int: "int64", float: "float32", complex: "complex64"}


def _name_of(dtype: DTypeLike) -> str:
    if isinstance(dtype, type | np.dtype):
        return np.dtype(dtype).name
    return str(dtype).removeprefix("torch.")


def as_dtype(dtype: DTypeLike) -> DType:
    """Takes `glia.float32`, `np.float32`, "float32", or `float`, which is float64 as in NumPy."""
    name = dtype if isinstance(dtype, str) else _name_of(dtype)
    if name not in BY_NAME:
        raise TypeError(f"Glia has no dtype {name}; it has {', '.join(BY_NAME)}")
    return BY_NAME[name]


bool = DType.bool
uint8 = DType.uint8
int32 = DType.int32
int64 = DType.int64
bfloat16 = DType.bfloat16
float32 = DType.float32
float64 = DType.float64
complex64 = DType.complex64
complex128 = DType.complex128
