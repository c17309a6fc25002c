"""`glia.compile`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import MethodType
from typing import Any, Generic, ParamSpec, TypeVar

from glia import _native
from glia._captures import Captures, Effects, note_function, searching, tracing
from glia._dispatch import recorder
from glia._trees import Statics, Structure, flatten, unflatten

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def _leaves(structure: Structure) -> list[Any]:
    return [*structure.leaf, *(leaf for child in structure.children for leaf in _leaves(child))]


def _call_noting(function: Callable[..., Result], arguments: tuple[Any, Any]) -> Result:
    note_function(function, _leaves(flatten(arguments)[1]))
    args, kwargs = arguments
    return function(*args, **kwargs)


class _Traces:
    """A function's plans, for as long as all that it captures stays the same."""

    def __init__(self, function: Callable[..., Any], effects: Effects) -> None:
        self.function = function
        self.effects = effects
        self.plans = _native.Plans()
        self.statics = Statics()
        self.captures = Captures()
        self.is_spent = False

    def __call__(self, arguments: tuple[Any, Any]) -> Any:
        tensors, structure = flatten(arguments)
        with searching() as search:
            result = _call_noting(self.function, arguments)
        now, form = flatten(arguments)
        if form != structure or any(a is not b for a, b in zip(now, tensors, strict=True)):
            raise _native.Error(
                "a compiled function has changed a list, a dict or a dataclass among its "
                "arguments, which its caller would not see. Return a changed copy"
            )
        after = search.repeated()
        self.captures.add(after)
        types = structure, [(x._dtype, x._shape) for x in tensors]
        self.is_spent |= self.effects.forbid_replay(search.influences(), after, types)
        return result


class Compiled(Generic[Parameters, Result]):
    """A function that is traced once for each set of argument types, and then replayed."""

    def __init__(self, function: Callable[Parameters, Result]) -> None:
        if not callable(function):
            raise TypeError(f"compile takes a function, not a {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self._traces = _Traces(function, Effects())
        self._attribute: str | None = None

    def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if tracing.get() is not None or recorder.get() is not None:
            # It becomes part of the outer trace, with all that it captures.
            tensors, structure = flatten((args, kwargs))
            inner: Result = _call_noting(self._traces.function, unflatten(structure, tensors))
            return inner
        traces = self._valid_traces()
        result: Result = traces.plans.call(traces, traces.statics, (args, kwargs))
        return result

    def build(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> _native.PlanReport:
        """Traces and plans for such arguments, and runs nothing."""
        return self._report(0, (args, kwargs))

    def profile(self, repeats: int, *args: Any, **kwargs: Any) -> _native.PlanReport:
        """Calls the function so many times, with its assignments, and times each kernel."""
        return self._report(max(repeats, 1), (args, kwargs))

    def _report(self, repeats: int, arguments: tuple[Any, Any]) -> _native.PlanReport:
        traces = self._valid_traces()
        return traces.plans.report(traces, traces.statics, arguments, repeats)

    def _valid_traces(self) -> _Traces:
        traces = self._traces
        if traces.is_spent or not traces.captures.are_unchanged():
            traces = self._traces = _Traces(traces.function, traces.effects)
        return traces

    def __set_name__(self, owner: type, name: str) -> None:
        self._attribute = name

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """As a method, it has plans for each instance, which go when that does."""
        if instance is None:
            return self
        own = getattr(instance, "__dict__", None)
        name = self._attribute
        # One that a subclass overrides must not hide the override.
        if own is None or name is None or getattr(type(instance), name, None) is not self:
            return MethodType(self, instance)
        return own.setdefault(name, Compiled(MethodType(self._traces.function, instance)))

    def __reduce__(self) -> str | tuple[Any, ...]:
        function = self._traces.function
        name = getattr(function, "__name__", "")
        owner = getattr(function, "__self__", None)
        if isinstance(getattr(type(owner), name, None), Compiled):
            return getattr, (owner, name)
        # The name of a decorated function stands for this object.
        is_decorated = getattr(function, "__globals__", {}).get(name) is self
        return name if is_decorated else (Compiled, (function,))

    def __repr__(self) -> str:
        function = self._traces.function
        return f"<compiled {getattr(function, '__qualname__', function)}>"


def compile(function: Callable[Parameters, Result]) -> Compiled[Parameters, Result]:
    """Traces a function once for each set of argument types, and replays its plan afterwards.

    Arguments and results are tensors or arrays, in any nesting of lists, tuples and dicts. Each
    value of another argument, such as a number, gets a plan of its own.
    """
    return Compiled(function)
