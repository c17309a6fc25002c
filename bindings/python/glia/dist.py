"""Data parallelism on mpi4py's communicators."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Protocol, TypeAlias

from glia import _native

if TYPE_CHECKING:
    from glia.nn import Module

__all__ = ["Communicator", "alone", "data_parallel"]

#: Has `rank`, `size` and `barrier()`, and `sum`, `mean`, `min`, `max` and `all_gather` of tensors.
Communicator: TypeAlias = _native.Communicator


class Comm(Protocol):
    """What Glia needs of an `mpi4py.MPI.Comm`."""

    def py2f(self) -> int: ...


# MPI could hand the messages that a failure has left to a new communicator in the place of one of
# these, so they are never freed.
_failed: set[Communicator] = set()


def _join(comm: Comm) -> Communicator:
    """A duplicate for each use, so that one failure does not spoil the next call."""
    if not hasattr(comm, "py2f"):
        raise TypeError(f"comm must be a communicator of mpi4py, not {type(comm).__name__}")
    return Communicator.from_mpi_handle(comm.py2f())


@contextmanager
def _together(comm: Comm | None) -> Iterator[Communicator | None]:
    """If the block fails on one rank, the others raise the cause instead of waiting."""
    ranks = None if comm is None else _join(comm)
    try:
        yield ranks
    except BaseException as error:
        # Training that was interrupted has left off on all ranks alike.
        is_shared = getattr(getattr(error, "history", None), "interrupted", False)
        if ranks is not None and not is_shared:
            _failed.add(ranks)
            ranks.announce_failure(_describe(error))
        raise


def _describe(error: BaseException) -> str:
    text = str(error) if isinstance(error, _native.Error) else f"{type(error).__name__}: {error}"
    return text.encode(errors="replace").decode()


@contextmanager
def data_parallel(model: "Module", comm: Comm) -> Iterator[Communicator]:
    """Gives all ranks the root's weights, and makes this thread's batches shares of one.

    In the block, losses, gradients, batch norm and dropout give what one process would on the
    samples of all ranks. So all ranks must make those calls, in one order.
    """
    with _together(comm) as ranks:
        if ranks is None:
            raise TypeError("comm must be a communicator of mpi4py, not None")
        with closing(_native.RankScope(model._handle(), ranks)):
            yield ranks


@contextmanager
def alone() -> Iterator[None]:
    """Suspends `data_parallel`, for work that one rank does by itself."""
    with closing(_native.RankScope()):
        yield
