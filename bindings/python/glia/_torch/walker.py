"""Runs a program's steps through the converters, while a recorder writes down what they do."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import sympy
import torch

import glia
from glia._complex import ComplexTensor
from glia._dispatch import apply
from glia._recording import Recorder
from glia._sizes import Size
from glia._torch.aten.registry import Converter, Result, Unsupported, find_converter
from glia._torch.errors import Problem, without_folders
from glia._torch.program import operator_named
from glia._torch.steps import Body, Ref, Step, TensorType
from glia._torch.symbols import FROM_DATA, Symbols
from glia._torch.values import part_dtype

#: Stands for what a refused step would have given, where not even its shape is known.
UNKNOWN = object()
_IGNORED_KEYWORDS = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking"}


def _flat(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _flat(item)
    else:
        yield value


def _each_part(x: Any, function: Any) -> Any:
    return x.map(function) if isinstance(x, ComplexTensor) else function(x)


def _bind(step: Step, converter: Converter, schema: Any) -> tuple[list[Any], dict[str, Any]]:
    """The step's arguments with the schema's defaults, as the converter takes them."""
    args, kwargs = [], {}
    for position, formal in enumerate(schema.arguments):
        default = formal.default_value if formal.has_default_value() else None
        if isinstance(default, int) and "ScalarType" in str(formal.real_type):
            default = None
        value = (
            step.args[position]
            if position < len(step.args)
            else step.kwargs.get(formal.name, default)
        )
        if not formal.kwarg_only:
            args.append(value)
        elif formal.name in converter.keywords:
            kwargs[formal.name] = value
        elif formal.name not in _IGNORED_KEYWORDS and value != default:
            raise Unsupported(f"its argument '{formal.name}' is not converted")
    return args, kwargs


class Walker:
    def __init__(
        self,
        recorder: Recorder,
        symbols: Symbols,
        examples: Symbols,
        axis_names: Mapping[Any, str],
        problems: list[Problem],
    ) -> None:
        self._recorder = recorder
        self._symbols = symbols
        #: The same symbols, with the numbers that they have in the recording.
        self._examples = examples
        self._axis_names = axis_names
        self._problems = problems
        self._values: dict[str, Any] = {}
        self._watched: set[Ref] = set()

    def run(self, body: Body, inputs: Sequence[Any]) -> list[Any]:
        derivatives = (step for step in body.steps if step.operator == "glia.vjp.default")
        self._watched = {x for step in derivatives for x in step.args[1]}
        for name, value in zip(body.inputs, inputs, strict=True):
            self._define(name, value)
        for step in body.steps:
            self._recorder.source = without_folders(f"the code at {step.where}")
            try:
                value = self._convert(step)
            except Exception as error:
                is_refusal = isinstance(error, Unsupported)
                why = str(error) if is_refusal else f"{type(error).__name__}: {error}"
                what = step.operator.removesuffix(".default")
                self._problems.append(Problem(what, why, step.where, None if is_refusal else error))
                value = self._stand_in(step.result)
            self._define(step.name, value)
        return [self._value(output) for output in body.outputs]

    def _define(self, name: str, value: Any) -> None:
        is_watched = Ref(name) in self._watched and isinstance(value, glia.Tensor)
        self._values[name] = apply("watch", value) if is_watched else value

    def _value(self, argument: Any) -> Any:
        if isinstance(argument, list):
            return [self._value(item) for item in argument]
        if isinstance(argument, Ref):
            return self._values[argument.name]
        return self._symbols(argument) if self._symbols.can_tell(argument) else UNKNOWN

    def _convert(self, step: Step) -> Any:
        own = self._OWN.get(step.operator)
        converter = None
        if own is None:
            if "." not in step.operator:
                raise Unsupported("Glia has no such operator")
            operator = operator_named(step.operator)
            converter = find_converter(operator)
        if any(x is UNKNOWN for x in _flat(self._value([*step.args, *step.kwargs.values()]))):
            if own is None and converter is None and not isinstance(step.result, sympy.Basic):
                raise Unsupported("Glia has no such operator")
            return self._stand_in(step.result)
        for result in _flat(step.result):
            sizes = result.shape if isinstance(result, TensorType) else [result]
            if not all(map(self._symbols.can_tell, sizes)):
                raise Unsupported(FROM_DATA)
        if own is not None:
            return self._conform(own(self, step, *self._value(step.args)), step.result)
        if converter is None:
            raise Unsupported("Glia has no such operator")

        given, keywords = _bind(step, converter, operator._schema)
        args, kwargs = self._value(given), {key: self._value(x) for key, x in keywords.items()}
        arguments = list(_flat([args, list(kwargs.values())]))
        if not converter.takes_complex and any(
            isinstance(x, ComplexTensor | complex) for x in arguments
        ):
            raise Unsupported("it is not converted for complex numbers")
        if any(isinstance(x, torch.layout) and x != torch.strided for x in step.kwargs.values()):
            raise Unsupported("Glia has only dense tensors")
        if "result" in converter.keywords:
            kwargs["result"] = self._described(step.result)
        if "strides" in converter.keywords:
            kwargs["strides"] = self._value(step.strides)
        return self._conform(converter.function(*args, **kwargs), step.result)

    def _described(self, result: Any) -> Any:
        if not isinstance(result, TensorType):
            return tuple(map(self._described, result)) if isinstance(result, list) else result
        return Result(
            part_dtype(result.dtype),
            result.dtype.is_complex,
            lambda: (*map(self._symbols, result.shape),),
        )

    def _conform(self, value: Any, expected: Any) -> Any:
        """The converter's result in PyTorch's dtype, if it has PyTorch's shape."""
        if value is None or expected is None:
            return None
        if isinstance(expected, list):
            return [self._conform(*pair) for pair in zip(value, expected, strict=True)]
        if isinstance(value, ComplexTensor) != expected.dtype.is_complex:
            if not expected.dtype.is_complex:
                raise TypeError("the result is complex, and PyTorch's is real")
            value = ComplexTensor(value, glia.zeros_like(value))
        dtype, shape = part_dtype(expected.dtype), tuple(map(self._examples, expected.shape))
        axes = [n if isinstance(n, int) else self._axis_names.get(n, "") for n in expected.shape]

        def conformed(part: glia.Tensor) -> glia.Tensor:
            if part._shape != shape:
                raise ValueError(f"the result has the shape {part._shape}, and PyTorch's {shape}")
            part = part if part._dtype == dtype else apply("to_dtype", part, dtype)
            self._recorder.declare(part, axes)
            return part

        return _each_part(value, conformed)

    def _stand_in(self, result: Any) -> Any:
        """Lets the steps after a refused one run, so that their problems are found too."""
        if isinstance(result, list):
            return [self._stand_in(each) for each in result]
        try:
            shape = [self._symbols(size) for size in result.shape]
            return self._conform(apply("full", shape, 0, part_dtype(result.dtype)), result)
        except (AttributeError, Unsupported):
            return UNKNOWN

    def _item(self, step: Step, results: list[Any], index: int) -> Any:
        if results[index] is None:
            raise Unsupported(f"result {index + 1} of this line's operator is not converted")
        return results[index]

    def _detach(self, step: Step, x: Any) -> Any:
        return _each_part(x, lambda part: apply("detach", part))

    def _vjp(self, step: Step, ys: list[Any], xs: list[Any], cotangents: list[Any]) -> Any:
        return apply("vjp", ys, xs, cotangents)

    def _nested(self) -> Walker:
        symbols = self._symbols.nested()
        return Walker(self._recorder, symbols, self._examples, self._axis_names, self._problems)

    def _rule(self, step: Step, xs: list[Any], ys: list[Any], rule: Body, outer: list[Any]) -> Any:
        return self._recorder.attach_rule(
            xs, ys, lambda own: self._nested().run(rule, [own, *outer])
        )

    def _cond(
        self, step: Step, test: Any, if_true: Body, if_false: Body, operands: list[Any]
    ) -> Any:
        if any(each.dtype.is_complex for each in step.result):
            raise Unsupported("it is not converted for complex numbers")
        if isinstance(test, Size | bool):
            test = apply("full", [], test, glia.bool)

        def branch(body: Body) -> Any:
            inner = self._nested()
            return lambda _: inner.run(body, operands)

        return apply("cond", apply("reshape", test != 0, []), branch(if_true), branch(if_false))

    _OWN: Mapping[str, Any] = {
        "getitem": _item,
        "cond": _cond,
        "aten.detach.default": _detach,
        "glia.vjp.default": _vjp,
        "glia.end_rule.default": _rule,
    }
