"""Comparisons, choices, and operations on truth values and bits."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import glia
from glia import DType, Tensor
from glia._torch.aten.operands import (
    Operand,
    as_tensor,
    cast,
    common_dtype,
)
from glia._torch.aten.registry import Result, converts

Binary = Callable[[Any, Any], Any]


def compare(relation: Binary, a: Operand, b: Operand) -> Any:
    dtype = common_dtype(a, b)
    return relation(as_tensor(a, dtype), cast(b, dtype))


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    converts(f"{_name}.Tensor", f"{_name}.Scalar", complex=_name in ("eq", "ne"))(
        partial(compare, getattr(operator, _name))
    )


@converts("where.self", complex=True)
def where(condition: Tensor, a: Operand, b: Operand, *, result: Result) -> Any:
    return glia.where(
        cast(condition, DType.bool), as_tensor(a, result.dtype), cast(b, result.dtype)
    )


converts("isnan", complex=True)(glia.isnan)
converts("isinf")(lambda x: ~(glia.isfinite(x) | glia.isnan(x)))


@converts("signbit")
def has_sign_bit(x: Tensor) -> Tensor:
    if not x.dtype.is_floating:
        return x < 0
    return (x < 0) | (1 / x == -math.inf) & (x == 0)


def _bitwise(connective: Binary, a: Operand, b: Operand, *, result: Result) -> Any:
    return connective(as_tensor(a, result.dtype), as_tensor(b, result.dtype))


for _name in ("and", "or", "xor"):
    converts(f"logical_{_name}", complex=True)(getattr(glia, f"logical_{_name}"))
    converts(f"bitwise_{_name}")(partial(_bitwise, getattr(glia, f"bitwise_{_name}")))

converts("logical_not", complex=True)(glia.logical_not)
converts("bitwise_not")(glia.bitwise_not)


def _power_of_two(exponent: Operand) -> Any:
    """An exponent outside 0 to 62 is an index out of range."""
    table = glia.tensor([2**bit for bit in range(63)], dtype=DType.int64)
    return glia.index_select(table, 0, as_tensor(exponent, DType.int64))


@converts("bitwise_left_shift", "__lshift__")
def shift_left(x: Operand, places: Operand) -> Any:
    return cast(x, DType.int64) * _power_of_two(places)


@converts("bitwise_right_shift", "__rshift__")
def shift_right(x: Operand, places: Operand) -> Any:
    return cast(x, DType.int64) // _power_of_two(places)
