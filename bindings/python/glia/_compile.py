"""`glia.compile`, and what tells it to trace again."""

from __future__ import annotations

import dis
import functools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, Generic, ParamSpec, TypeVar

from glia import _native
from glia._dispatch import recorder
from glia._trees import Statics, flatten, unflatten

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
#: A variable that a trace has read: the dict or the closure's cell that holds it, and its key.
Variable = tuple[dict[str, Any] | CellType, str]

_read_variables: ContextVar[list[Variable] | None] = ContextVar("glia.variables", default=None)


def note_capture(holder: dict[str, Any], key: str) -> None:
    """Makes the function that is being traced trace again once `holder[key]` is another object."""
    variables = _read_variables.get()
    if variables is not None:
        variables.append((holder, key))


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _global_names(inner)


def _value_of(variable: Variable) -> Any:
    """Raises KeyError or ValueError if it has none."""
    holder, key = variable
    return holder.cell_contents if isinstance(holder, CellType) else holder[key]


def _variables_of(function: object, seen: set[int]) -> Iterator[tuple[Variable, Any]]:
    """The outer variables of a function, and of those from its own file that it names."""
    while isinstance(function, MethodType | functools.partial):
        function = function.__func__ if isinstance(function, MethodType) else function.func
    if not isinstance(function, FunctionType) or id(function) in seen:
        return
    seen.add(id(function))
    variables: list[Variable] = [(cell, "") for cell in function.__closure__ or ()]
    variables += [(function.__globals__, name) for name in _global_names(function.__code__)]
    for variable in variables:
        try:
            value = _value_of(variable)
        except (KeyError, ValueError):
            continue
        if not isinstance(value, ModuleType):
            yield variable, value
        is_own = getattr(value, "__globals__", None) is function.__globals__
        if is_own or variable[1] == "":
            yield from _variables_of(value, seen)


class Compiled(Generic[Parameters, Result]):
    """A function that is traced once for each set of argument types, and then replayed."""

    def __init__(self, function: Callable[Parameters, Result]) -> None:
        if not callable(function):
            raise TypeError(f"compile takes a function, not a {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._forget()

    def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if _read_variables.get() is not None or recorder.get() is not None:
            # It becomes part of the outer trace, with the variables that it reads.
            tensors, structure = flatten((args, kwargs))
            return self._call_noting(unflatten(structure, tensors))
        plans, statics, captures = self._state
        if not _native.are_unchanged(captures):
            plans, statics, _ = self._forget()
        result: Result = plans.call(self._trace, statics, (args, kwargs))
        return result

    def build(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> _native.PlanReport:
        """Traces and plans for such arguments, and runs nothing."""
        return self._report(0, args, kwargs)

    def profile(self, repeats: int, *args: Any, **kwargs: Any) -> _native.PlanReport:
        """Calls the function so many times, with its assignments, and times each kernel."""
        return self._report(max(repeats, 1), args, kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """As a method, it has plans for each instance, which go when that does."""
        if instance is None:
            return self
        bound = Compiled(MethodType(self._function, instance))
        name = getattr(self, "_attribute", None)
        is_own = name is not None and getattr(type(instance), name, None) is self
        return vars(instance).setdefault(name, bound) if is_own else bound

    def __set_name__(self, owner: type, name: str) -> None:
        self._attribute = name

    def __reduce__(self) -> str | tuple[Any, ...]:
        function = self._function
        if isinstance(function, MethodType) and hasattr(function.__self__, function.__name__):
            return getattr, (function.__self__, function.__name__)
        # A decorated function's name stands for this object.
        scope, name = getattr(function, "__globals__", {}), getattr(function, "__name__", "")
        return name if scope.get(name) is self else (Compiled, (function,))

    def __repr__(self) -> str:
        return f"<compiled {getattr(self._function, '__qualname__', self._function)}>"

    def _forget(self) -> tuple[_native.Plans, Statics, list[tuple[Any, str, Any]]]:
        state: tuple[_native.Plans, Statics, list[tuple[Any, str, Any]]]
        self._state = state = _native.Plans(), Statics(), []
        return state

    def _report(self, repeats: int, args: Any, kwargs: Any) -> _native.PlanReport:
        plans, statics, _ = self._state if _native.are_unchanged(self._state[2]) else self._forget()
        return plans.report(self._trace, statics, (args, kwargs), repeats)

    def _trace(self, arguments: tuple[Any, Any]) -> Result:
        captures = self._state[2]
        variables: list[Variable] = []
        token = _read_variables.set(variables)
        try:
            result = self._call_noting(arguments)
        finally:
            _read_variables.reset(token)
        # What the function itself has changed, such as a count of its calls, is noted as it is now.
        known = {(id(holder), key): (holder, key) for holder, key, _ in captures}
        known.update({(id(holder), key): (holder, key) for holder, key in variables})
        captures[:] = [(*variable, _value_of(variable)) for variable in known.values()]
        return result

    def _call_noting(self, arguments: tuple[Any, Any]) -> Result:
        args, kwargs = arguments
        result = self._function(*args, **kwargs)
        variables = _read_variables.get()
        if variables is not None:
            variables += (variable for variable, _ in _variables_of(self._function, set()))
        return result


def compile(function: Callable[Parameters, Result]) -> Compiled[Parameters, Result]:
    """Traces a function once for each set of argument types, and replays its plan afterwards.

    Arguments and results are tensors or arrays, in any nesting of lists, tuples and dicts. Each
    value of another argument, such as a number, gets a plan of its own.
    """
    return Compiled(function)
