"""NumPy's functions on tensors, which must not lose a gradient on the way."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import glia
from glia._complex import ComplexTensor
from glia._tensor import Tensor

# fmt: off
_SAME_NAME = (
    "add", "subtract", "multiply", "divide", "floor_divide", "matmul", "negative", "equal",
    "not_equal", "less", "less_equal", "greater", "greater_equal", "bitwise_and", "bitwise_or",
    "bitwise_xor", "logical_and", "logical_or", "logical_xor", "logical_not", "minimum", "maximum",
    "isnan", "isfinite", "sign", "ceil", "floor", "square", "sqrt", "exp", "expm1", "log", "log1p",
    "sin", "cos", "tan", "sinh", "cosh", "tanh", "abs", "mod", "conj", "bitwise_not",
)
_UFUNCS = {getattr(np, name): name for name in _SAME_NAME} | {
    np.power: "pow", np.rint: "round", np.arcsin: "asin", np.arccos: "acos", np.arctan: "atan",
    np.arctan2: "atan2", np.arcsinh: "asinh", np.arccosh: "acosh", np.arctanh: "atanh",
}
# fmt: on
_REDUCTIONS = {getattr(np, name): name for name in ("sum", "mean", "prod", "min", "max")}


def call(function: Callable[..., Any], inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Glia's own function if it has the same one, and otherwise NumPy's on the elements."""
    if function in _UFUNCS and not options:
        return getattr(glia, _UFUNCS[function])(*inputs)
    if function in _REDUCTIONS and len(inputs) in (1, 2) and options.keys() <= {"axis", "keepdims"}:
        axes = inputs[1] if len(inputs) == 2 else options.get("axis")
        return getattr(glia, _REDUCTIONS[function])(inputs[0], axes, options.get("keepdims", False))

    def unwrap(value: Any) -> Any:
        if isinstance(value, Tensor | ComplexTensor):
            has_history.append(glia.has_history(value))
            return value.numpy()
        return type(value)(map(unwrap, value)) if type(value) in (list, tuple) else value

    has_history: list[bool] = []
    inputs, options = unwrap(inputs), {name: unwrap(value) for name, value in options.items()}
    if not has_history:
        return NotImplemented
    # An array that is written to must stay as it is if the call is refused.
    if any(has_history) and options.get("out") is not None:
        raise _lost_gradient(function)
    result = function(*inputs, **options)
    if any(has_history) and _holds_fractions(result):
        raise _lost_gradient(function)
    return result


def _holds_fractions(result: Any) -> bool:
    if isinstance(result, list | tuple):
        return any(map(_holds_fractions, result))
    return isinstance(result, np.ndarray | np.generic) and result.dtype.kind in "fc"


def _lost_gradient(function: Callable[..., Any]) -> TypeError:
    return TypeError(
        f"NumPy's `{function.__name__}` would lose this tensor's gradient: use Glia's operations, "
        "or pass `x.numpy()` if no gradient is needed"
    )
