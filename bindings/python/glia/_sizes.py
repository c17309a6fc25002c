"""Numbers that a recorded graph works out anew in each call, such as the size of a batch."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from glia._dispatch import apply, recorder

# fmt: off
_OPERATORS: dict[Any, Callable[..., Any]] = {
    np.add: operator.add, np.subtract: operator.sub, np.multiply: operator.mul,
    np.divide: operator.truediv, np.floor_divide: operator.floordiv, np.mod: operator.mod,
    np.power: operator.pow, np.less: operator.lt, np.less_equal: operator.le,
    np.greater: operator.gt, np.greater_equal: operator.ge, np.equal: operator.eq,
    np.not_equal: operator.ne, np.sqrt: lambda size: size**0.5,
}
# fmt: on


def _arithmetic(symbol: str, *, swapped: bool = False) -> Callable[[Size, Any], Any]:
    def operate(self: Size, other: Any) -> Any:
        if not isinstance(other, Size | int | float):
            if getattr(other, "shape", None) != () or type(other).__module__ != "numpy":
                return NotImplemented
            other = other.item()
        return apply("arithmetic", symbol, *((other, self) if swapped else (self, other)))

    return operate


def _negated(operate: Callable[[Size, Any], Any]) -> Callable[[Size, Any], Any]:
    def opposite(self: Size, other: Any) -> Any:
        result = operate(self, other)
        return result if result is NotImplemented else result == 0

    return opposite


class Size:
    """A number in a recording. To branch on it or convert it pins the graph to the same answer."""

    __slots__ = ("example", "name")

    def __init__(self, name: str, example: Any) -> None:
        self.name = name
        #: What it is for the inputs that are being recorded.
        self.example = example

    __add__ = __radd__ = _arithmetic("+")
    __mul__ = __rmul__ = _arithmetic("*")
    __sub__, __rsub__ = _arithmetic("-"), _arithmetic("-", swapped=True)
    __truediv__, __rtruediv__ = _arithmetic("/"), _arithmetic("/", swapped=True)
    __floordiv__, __rfloordiv__ = _arithmetic("//"), _arithmetic("//", swapped=True)
    __mod__, __rmod__ = _arithmetic("%"), _arithmetic("%", swapped=True)
    __pow__, __rpow__ = _arithmetic("**"), _arithmetic("**", swapped=True)
    __lt__, __gt__ = _arithmetic("<"), _arithmetic("<", swapped=True)
    __ge__, __le__ = _negated(__lt__), _negated(__gt__)

    def __eq__(self, other: object) -> Any:
        return True if other is self else _equal(self, other)

    def __ne__(self, other: object) -> Any:
        return False if other is self else _negated(_equal)(self, other)

    def __and__(self, other: Size | bool) -> Any:
        return smaller(self, other) == 1

    def __or__(self, other: Size | bool) -> Any:
        return larger(self, other) == 1

    __rand__, __ror__ = __and__, __or__

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return larger(self, -self)

    def __floor__(self) -> Any:
        return apply("floor_to_integer", self)

    def __ceil__(self) -> Any:
        return -(-self).__floor__()

    def __trunc__(self) -> Any:
        return abs(self).__floor__() * (1 - 2 * (self < 0))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """NumPy's arithmetic on numbers keeps it variable, and all else pins it."""
        values = [
            x.item() if isinstance(x, np.generic | np.ndarray) and not x.ndim else x for x in inputs
        ]
        is_plain = method == "__call__" and not options and ufunc in _OPERATORS
        if is_plain and not any(isinstance(x, np.ndarray | list | tuple) for x in values):
            return _OPERATORS[ufunc](*values)
        pinned = [x._pinned() if isinstance(x, Size) else x for x in inputs]
        return getattr(ufunc, method)(*pinned, **options)

    def __bool__(self) -> bool:
        truth = bool(self.example)
        require(self != 0 if truth else self == 0, f"{_caller()} takes another branch at this size")
        return truth

    def _pinned(self) -> Any:
        require(self == self.example, f"{_caller()} has fixed a size at {self.example}")
        return self.example

    def __index__(self) -> int:
        return int(self._pinned().__index__())

    def __int__(self) -> int:
        return int(self._pinned())

    def __float__(self) -> float:
        return float(self._pinned())

    def __hash__(self) -> int:
        return hash(self._pinned())

    def __repr__(self) -> str:
        return repr(self.example)


_equal = _arithmetic("==")


def _caller() -> str:
    watching = recorder.get()
    return watching.place() if watching is not None else "the code"


def smaller(a: Any, b: Any) -> Any:
    """As `min`, which would pin a size."""
    return apply("arithmetic", "min", a, b) if Size in (type(a), type(b)) else min(a, b)


def larger(a: Any, b: Any) -> Any:
    """As `max`, which would pin a size."""
    return apply("arithmetic", "max", a, b) if Size in (type(a), type(b)) else max(a, b)


def require(condition: Size | bool, complaint: str) -> None:
    """Makes the graph refuse the inputs for which a condition on their sizes does not hold."""
    if condition is not True:
        apply("require", condition, complaint)
