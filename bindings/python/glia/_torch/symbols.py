"""Works out PyTorch's expressions of sizes in a recording."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import sympy

from glia._sizes import larger, smaller
from glia._torch.aten.registry import Unsupported

FROM_DATA = "its size or value comes from a tensor's elements, which a graph does not have"


def _fold(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda *operands: functools.reduce(function, operands)


def _round_half_even(x: Any) -> Any:
    nearest = math.floor(x + 0.5)
    return nearest - (nearest - x == 0.5) * (nearest % 2)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": _fold(operator.add),
    "Mul": _fold(operator.mul),
    "Max": _fold(larger),
    "Min": _fold(smaller),
    "And": _fold(operator.and_),
    "Or": _fold(operator.or_),
    "Not": lambda x: x == 0,
    "Abs": abs,
    "Identity": lambda x: x,
    "ToFloat": lambda x: x * 1.0,
    "OpaqueUnaryFn_sqrt": lambda x: x**0.5,
    "RoundToInt": _round_half_even,
    "CeilDiv": lambda a, b: -(-a // b),
    "ModularIndexing": lambda a, b, c: a // b % c,
    "Where": lambda condition, a, b: condition * a + (1 - condition) * b,
    "Equality": operator.eq,
    "Unequality": operator.ne,
    "StrictLessThan": operator.lt,
    "LessThan": operator.le,
    "StrictGreaterThan": operator.gt,
    "GreaterThan": operator.ge,
    **dict.fromkeys(("Pow", "PowByNatural", "FloatPow"), operator.pow),
    **dict.fromkeys(("FloorDiv", "CleanDiv"), operator.floordiv),
    **dict.fromkeys(("Mod", "PythonMod"), operator.mod),
    **dict.fromkeys(("IntTrueDiv", "FloatTrueDiv"), operator.truediv),
    **dict.fromkeys(("floor", "FloorToInt"), math.floor),
    **dict.fromkeys(("ceiling", "CeilToInt"), math.ceil),
    **dict.fromkeys(("TruncToInt", "TruncToFloat"), math.trunc),
}


class Symbols:
    def __init__(self, values: Mapping[sympy.Basic, Any]) -> None:
        self._values: dict[sympy.Basic, Any] = dict(values)

    def nested(self) -> Symbols:
        """For a branch, whose sizes the code after it cannot use."""
        return Symbols(self._values)

    def can_tell(self, expression: Any) -> bool:
        return all(symbol in self._values for symbol in getattr(expression, "free_symbols", ()))

    def __call__(self, expression: Any) -> Any:
        if not isinstance(expression, sympy.Basic):
            return expression
        if expression not in self._values:
            self._values[expression] = self._compute(expression)
        return self._values[expression]

    def _compute(self, expression: sympy.Basic) -> Any:
        if expression.is_Symbol:
            raise Unsupported(FROM_DATA)
        if expression.is_Atom:
            kind = int if expression.is_Integer else float if expression.is_number else bool
            return kind(expression)
        name = type(expression).__name__
        if name == "Piecewise":
            value = self(expression.args[-1].expr)
            for piece in reversed(expression.args[:-1]):
                value = _FUNCTIONS["Where"](self(piece.cond), self(piece.expr), value)
            return value
        if name not in _FUNCTIONS:
            raise Unsupported(
                f"Glia cannot compute {expression} from a dynamic size; fix that axis"
            )
        return _FUNCTIONS[name](*map(self, expression.args))
