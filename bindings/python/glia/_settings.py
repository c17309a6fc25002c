"""Settings that hold within a `with` block, for the present thread or task alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from glia import _native


@contextmanager
def override(**changes: object) -> Iterator[None]:
    outer = _native.overrides.get()
    overrides = _native.Overrides() if outer is None else _native.Overrides(outer)
    for name, value in changes.items():
        setattr(overrides, name, value)
    token = _native.overrides.set(overrides)
    try:
        yield
    finally:
        _native.overrides.reset(token)


@contextmanager
def no_grad() -> Iterator[None]:
    """Operations in this block record no history. It also decorates a function."""
    with override(records_history=False):
        yield


@contextmanager
def enable_grad() -> Iterator[None]:
    """Operations record their history again, within `no_grad`."""
    with override(records_history=True):
        yield


def precision_named(name: str) -> _native.Precision:
    choices = _native.Precision.__members__
    if name not in choices:
        raise ValueError(f"the precision must be one of {', '.join(choices)}, not {name!r}")
    return choices[name]


@contextmanager
def precision(name: Literal["full", "bfloat16", "tf32"]) -> Iterator[None]:
    """Sets how matrix products and convolutions of float32 tensors multiply."""
    with override(precision=precision_named(name)):
        yield


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Operations in this block use so many threads."""
    if count < 1:
        raise ValueError(f"the count of threads must be 1 or more, not {count}")
    with override(threads=count):
        yield
