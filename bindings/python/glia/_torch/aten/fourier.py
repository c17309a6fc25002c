"""The three Fourier transforms to which PyTorch reduces those of `torch.fft`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from glia import ComplexTensor, Tensor, fft
from glia._torch.aten.registry import Result, converts

#: ATen's normalisations divide by 1, by the root of the length, and by the length.
_FORWARD: Any = ("backward", "ortho", "forward")
_INVERSE: Any = ("forward", "ortho", "backward")


@converts("_fft_r2c")
def from_real(x: Tensor, axes: Sequence[int], norm: int, onesided: bool) -> ComplexTensor:
    return (fft.rfftn if onesided else fft.fftn)(x, axes=axes, norm=_FORWARD[norm])


@converts("_fft_c2r", complex=True)
def to_real(z: ComplexTensor, axes: Sequence[int], norm: int, length: int) -> Tensor:
    return fft.irfftn(z, lengths=[*[-1] * (len(axes) - 1), length], axes=axes, norm=_INVERSE[norm])


@converts("_fft_c2c", complex=True)
def of_complex(z: ComplexTensor, axes: Sequence[int], norm: int, forward: bool) -> ComplexTensor:
    if not axes:
        return z
    if forward:
        return fft.fftn(z, axes=axes, norm=_FORWARD[norm])
    return fft.ifftn(z, axes=axes, norm=_INVERSE[norm])


@converts("fft_fftfreq")
def frequencies(length: Any, spacing: float, *, result: Result) -> Tensor:
    return fft.fftfreq(length, spacing, dtype=result.dtype)


@converts("fft_rfftfreq")
def real_frequencies(length: Any, spacing: float, *, result: Result) -> Tensor:
    return fft.rfftfreq(length, spacing, dtype=result.dtype)
