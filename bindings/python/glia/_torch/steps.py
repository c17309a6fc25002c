"""The parts of an exported graph, as plain data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import sympy
import torch


@dataclass(frozen=True)
class Ref:
    """An input, a cell or a step's result."""

    name: str


@dataclass(frozen=True)
class TensorType:
    dtype: torch.dtype
    shape: tuple[int | sympy.Expr, ...]


@dataclass
class Step:
    name: str
    operator: str
    args: list[Any]
    kwargs: dict[str, Any]
    #: A `TensorType`, a number's expression, or a list of these.
    result: Any
    where: str
    #: The strides and the offset of the first argument, for a converter that asks for them.
    strides: Any = None


@dataclass
class Body:
    inputs: list[str]
    steps: list[Step]
    outputs: list[Any]
