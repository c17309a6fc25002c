"""Data parallelism on mpi4py's communicators."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, Protocol

from glia import _native
from glia._tensor import Tensor, tensor

if TYPE_CHECKING:
    from glia.nn import Module

__all__ = ["Communicator", "alone", "data_parallel"]


def _tensor(x: Any) -> Tensor:
    return x if isinstance(x, Tensor) else tensor(x)


class Communicator:
    """The ranks that work together. All make each call, with tensors, arrays or numbers."""

    def __init__(self, native: _native.Communicator) -> None:
        self._native = native

    @property
    def rank(self) -> int:
        """This process's number, from 0 for the root."""
        return self._native.rank

    @property
    def size(self) -> int:
        """The number of ranks."""
        return self._native.size

    def barrier(self) -> None:
        """Waits until all ranks have come here."""
        self._native.barrier()

    def sum(self, x: Any) -> Tensor:
        """Each element's sum over the ranks."""
        return self._native.sum(_tensor(x))

    def mean(self, x: Any) -> Tensor:
        """Each element's mean over the ranks."""
        return self._native.mean(_tensor(x))

    def min(self, x: Any) -> Tensor:
        """Each element's least value over the ranks."""
        return self._native.min(_tensor(x))

    def max(self, x: Any) -> Tensor:
        """Each element's greatest value over the ranks."""
        return self._native.max(_tensor(x))

    def all_gather(self, x: Any, axis: int = 0) -> Tensor:
        """The tensors of all ranks, joined along an axis in the order of the ranks."""
        return self._native.all_gather(_tensor(x), axis)

    def __repr__(self) -> str:
        return f"<Communicator: rank {self.rank} of {self.size}>"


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
    return Communicator(_native.Communicator.from_mpi_handle(comm.py2f()))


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
            ranks._native.announce_failure(_describe(error))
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
        with closing(_native.RankScope(model._handle(), ranks._native)):
            yield ranks


@contextmanager
def alone() -> Iterator[None]:
    """Suspends `data_parallel`, for work that one rank does by itself."""
    with closing(_native.RankScope()):
        yield
