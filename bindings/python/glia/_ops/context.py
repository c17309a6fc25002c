"""What the machine offers."""

from __future__ import annotations

from glia import _native

__all__ = ["cuda_device_count", "is_tracing", "set_thread_count", "thread_count"]


def thread_count() -> int:
    """The number of threads that operations use."""
    return _native.thread_count()


def set_thread_count(threads: int) -> None:
    """Sets that number for the whole process. 0 restores the default."""
    _native.set_thread_count(threads)


def cuda_device_count() -> int:
    """The GPUs that this process can see: 0 without a driver, or in a build without CUDA."""
    return _native.cuda_device_count()


def is_tracing() -> bool:
    """Whether a function is being traced, so that its tensors have no elements."""
    return _native.is_tracing()
