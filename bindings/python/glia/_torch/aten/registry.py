"""The table of converters, each of which computes one ATen operator with Glia's operations."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from inspect import Parameter, signature
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from glia import DType
    from glia._sizes import Size

Function = TypeVar("Function", bound=Callable[..., Any])


class Unsupported(NotImplementedError):
    """Refuses a use of an operator. The message says what about it cannot be converted."""


@dataclass
class Result:
    """What PyTorch says of an operator's result. A complex result has the dtype of its parts."""

    dtype: DType
    is_complex: bool
    find_shape: Callable[[], tuple[int | Size, ...]]

    @cached_property
    def shape(self) -> tuple[int | Size, ...]:
        return self.find_shape()


@dataclass
class Converter:
    function: Callable[..., Any]
    takes_complex: bool

    @cached_property
    def keywords(self) -> frozenset[str]:
        """The names under which the function takes arguments."""
        variadic = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
        parameters = signature(self.function).parameters.values()
        return frozenset(each.name for each in parameters if each.kind not in variadic)


converters: dict[str, Converter] = {}
decomposed: set[str] = set()


def converts(*names: str, complex: bool = False) -> Callable[[Function], Function]:
    """Registers a function that takes the arguments of the named operators' schemas.

    A name is an overload, such as "add.Tensor", or stands for all functional overloads, such as
    "relu". Operators outside ATen carry their namespace, as in "prims.digamma". Keyword-only
    arguments, and `result`, are passed only if the function names them.
    """

    def register(function: Function) -> Function:
        for name in names:
            if name in converters:
                raise ValueError(f"{name} has two converters")
            converters[name] = Converter(function, complex)
        return function

    return register


def decompose(*names: str) -> None:
    """Has PyTorch rewrite the named operators, which its core decompositions leave whole."""
    decomposed.update(names)


def names_of(operator: Any) -> tuple[str, str]:
    """The names of an overload and of its packet, as `converts` spells them."""
    overload = str(operator).removeprefix("aten.")
    return overload, overload.rpartition(".")[0]


def find_converter(operator: Any) -> Converter | None:
    """The converter of a `torch._ops.OpOverload`, if it has one."""
    overload, packet = names_of(operator)
    if overload in converters or operator._schema.is_mutable:
        return converters.get(overload)
    return converters.get(packet)
