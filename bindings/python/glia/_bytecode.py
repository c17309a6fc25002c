"""The names that a function's code uses."""

from __future__ import annotations

import dis
import functools
import itertools
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")
_NAME_LOADS = ("LOAD_GLOBAL", "LOAD_DEREF", *_ATTRIBUTE_LOADS)


class Names(NamedTuple):
    globals: frozenset[str]
    attributes: frozenset[str]
    #: The outer variables and the attributes in statements such as `calls += 1`, and in all others.
    tallied: frozenset[str]
    read: frozenset[str]


def _statements(code: CodeType) -> Iterator[list[dis.Instruction]]:
    """Those of the functions within it too. A statement ends where it stores or drops a value."""
    statement: list[dis.Instruction] = []
    for step in dis.get_instructions(code):
        statement.append(step)
        if step.opname.startswith(("STORE_", "POP_", "RETURN_")):
            yield statement
            statement = []
    yield statement
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _statements(inner)


def _is_tally(statement: list[dis.Instruction]) -> bool:
    adds_constant = any(
        before.opname in ("LOAD_CONST", "LOAD_SMALL_INT")
        and (step.opname == "INPLACE_ADD" or step.argrepr == "+=")
        for before, step in itertools.pairwise(statement)
    )
    return adds_constant and not any(step.opname.startswith("CALL") for step in statement)


@functools.lru_cache(maxsize=1024)
def names_in(code: CodeType) -> Names:
    statements = list(_statements(code))

    def loaded(opnames: tuple[str, ...], among: list[list[dis.Instruction]]) -> frozenset[str]:
        return frozenset(step.argval for each in among for step in each if step.opname in opnames)

    variables = loaded(("LOAD_GLOBAL",), statements)
    return Names(
        variables,
        loaded(_ATTRIBUTE_LOADS, statements) | ({"__next__"} if "next" in variables else set()),
        loaded(_NAME_LOADS, [each for each in statements if _is_tally(each)]),
        loaded(_NAME_LOADS, [each for each in statements if not _is_tally(each)]),
    )
