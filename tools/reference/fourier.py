"""Complex numbers and Fourier transforms. A complex input is two real ones."""

from collections.abc import Callable
from functools import partial

import torch
from recorder import Recorder, normal
from torch import Tensor, fft, nn


class SpectralConv(nn.Module):
    """Of 3 by 2 modes, for a grid that has more of both."""

    def __init__(self) -> None:
        super().__init__()
        self.weight_real = nn.Parameter(torch.zeros(3, 2, 2, 1))
        self.weight_imag = nn.Parameter(torch.zeros(3, 2, 2, 1))

    def forward(self, x: Tensor) -> Tensor:
        rows, weight = [0, 1, -1], torch.complex(self.weight_real, self.weight_imag)
        mapped = torch.zeros(len(x), 1, x.shape[2], 2, dtype=weight.dtype)
        mapped[:, :, rows] = torch.einsum("biyx,yxio->boyx", fft.rfft2(x)[:, :, rows, :2], weight)
        return fft.irfft2(mapped, x.shape[2:])


def record_all(record: Recorder) -> None:
    def add(case: str, function: Callable[..., Tensor], *shapes: tuple[int, ...]) -> None:
        def on_parts(*parts: Tensor) -> Tensor:
            y = function(*map(torch.complex, parts[::2], parts[1::2]))
            return torch.view_as_real(y.resolve_conj()) if y.is_complex() else y

        record.function(case, on_parts, *(normal(*shape) for shape in shapes for _ in range(2)))

    def add_real(case: str, function: Callable[..., Tensor], *shape: int) -> None:
        record.function(case, lambda x: torch.view_as_real(function(x)), normal(*shape))

    add("arithmetic", lambda a, b: (a * b - a.conj()) / (b + 2j) + a.real / b, (2, 3), (3,))
    add("polar", lambda a: torch.polar(a.abs().sqrt(), a.angle() / 2) + a.exp(), (5,))
    add("matmul", lambda a, b: (a @ b).sum(0), (2, 2, 3), (3, 2))
    add("fft", fft.fft, (2, 6))
    add("ifft", partial(fft.ifft, n=7, dim=0, norm="forward"), (5, 2))
    add("irfft", fft.irfft, (2, 4))
    add("irfft.odd", partial(fft.irfft, n=5, norm="ortho"), (2, 4))
    add("fftn", partial(fft.fftn, s=(2, 5), norm="forward"), (2, 3, 3))
    add("ifft2", fft.ifft2, (2, 3, 2))
    add("irfftn", partial(fft.irfftn, s=(3, -1, 5), dim=(2, 0, 1)), (2, 2, 4))
    add("shifts", lambda a: fft.fftshift(a) * fft.ifftshift(a, 1), (2, 5))
    add("frequencies", lambda a: a * fft.fftfreq(4, 0.5) + fft.rfftfreq(7), (4,))
    add_real("fft.real", fft.fft, 2, 6)
    add_real("rfft", partial(fft.rfft, n=4, dim=0, norm="ortho"), 5, 2)
    add_real("rfftn", fft.rfftn, 2, 3, 5)
    record.layer("spectral_conv", SpectralConv(), normal(2, 2, 5, 4))
