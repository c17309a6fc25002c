"""Discrete Fourier transforms of any length, with the conventions of `torch.fft`."""

from __future__ import annotations

from typing import Any, Literal, Protocol, TypeVar

from glia._complex import ComplexTensor
from glia._dispatch import apply
from glia._dtypes import DTypeLike, as_dtype, float32
from glia._promotion import as_sizes, floating, named, operation, partwise
from glia._tensor import Axes, Integer, Number, Shape, Tensor, TensorLike

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "ifft", "ifft2", "ifftn", "ifftshift", "irfft",
    "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

_Norm = Literal["backward", "forward", "ortho"]
_Result_co = TypeVar("_Result_co", covariant=True)


class _OverOneAxis(Protocol[_Result_co]):
    def __call__(
        self,
        x: TensorLike | ComplexTensor,
        length: Integer | None = None,
        axis: int = -1,
        norm: _Norm = "backward",
    ) -> _Result_co: ...


class _OverAxes(Protocol[_Result_co]):
    def __call__(
        self,
        x: TensorLike | ComplexTensor,
        lengths: Shape | None = None,
        axes: Axes | None = None,
        norm: _Norm = "backward",
    ) -> _Result_co: ...


def _transform(row: str, x: Any, lengths: Any, axes: Any, norm: str) -> Any:
    x = floating(x)
    signal = [x.real, x.imag] if isinstance(x, ComplexTensor) else x
    if row == "rfftn" and signal is not x:
        raise TypeError("rfft takes real numbers; use fft for complex ones")
    result = apply(row, signal, *(() if n is None else as_sizes(n) for n in (lengths, axes)), norm)
    return result if isinstance(result, Tensor) else ComplexTensor(*result)


def _over_one_axis(name: str, doc: str) -> Any:
    def function(
        x: Any, length: Integer | None = None, axis: int = -1, norm: _Norm = "backward"
    ) -> Any:
        return _transform(f"{name}n", x, length, axis, norm)

    return named(function, name, doc)


def _over_axes(name: str, doc: str) -> Any:
    def function(
        x: Any, lengths: Shape | None = None, axes: Axes | None = None, norm: _Norm = "backward"
    ) -> Any:
        if name.endswith("2") and axes is None:
            axes = (-2, -1)
        return _transform(f"{name[:-1]}n", x, lengths, axes, norm)

    return named(function, name, doc)


fft: _OverOneAxis[ComplexTensor] = _over_one_axis("fft", "The spectrum along one axis.")
ifft: _OverOneAxis[ComplexTensor] = _over_one_axis("ifft", "The inverse of `fft`.")
rfft: _OverOneAxis[ComplexTensor] = _over_one_axis("rfft", "Half the spectrum of a real signal.")
irfft: _OverOneAxis[Tensor] = _over_one_axis("irfft", "The real signal, by default of even length.")

fft2: _OverAxes[ComplexTensor] = _over_axes("fft2", "`fft` over the last two axes.")
ifft2: _OverAxes[ComplexTensor] = _over_axes("ifft2", "The inverse of `fft2`.")
rfft2: _OverAxes[ComplexTensor] = _over_axes("rfft2", "`fft2`, which halves the last axis.")
irfft2: _OverAxes[Tensor] = _over_axes("irfft2", "The inverse of `rfft2`.")

fftn: _OverAxes[ComplexTensor] = _over_axes("fftn", "`fft` over several axes, by default all.")
ifftn: _OverAxes[ComplexTensor] = _over_axes("ifftn", "The inverse of `fftn`.")
rfftn: _OverAxes[ComplexTensor] = _over_axes("rfftn", "`fftn`, which halves the last of its axes.")
irfftn: _OverAxes[Tensor] = _over_axes("irfftn", "The inverse of `rfftn`.")


def fftfreq(
    length: Integer, spacing: Number = 1, dtype: DTypeLike = float32, device: str | None = None
) -> Tensor:
    """The frequency of each entry of `fft`, in cycles for each unit of `spacing`."""
    frequencies = operation("fftfreq", length, spacing, as_dtype(dtype))
    return frequencies if device is None else frequencies.to(device)


def rfftfreq(
    length: Integer, spacing: Number = 1, dtype: DTypeLike = float32, device: str | None = None
) -> Tensor:
    """The frequency of each entry of `rfft`, in cycles for each unit of `spacing`."""
    frequencies = operation("rfftfreq", length, spacing, as_dtype(dtype))
    return frequencies if device is None else frequencies.to(device)


@partwise
def fftshift(x: Tensor, axes: Axes | None = None) -> Tensor:
    """Moves the frequency 0 to the middle of these axes, by default of all."""
    return operation("fftshift", x, () if axes is None else as_sizes(axes))


@partwise
def ifftshift(x: Tensor, axes: Axes | None = None) -> Tensor:
    """The inverse of `fftshift`."""
    return operation("ifftshift", x, () if axes is None else as_sizes(axes))
