"""Linear layers and convolutions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import glia
from glia import ComplexTensor, Tensor
from glia._torch.aten.moving import Count, Counts, require_floating
from glia._torch.aten.registry import converts

Layer = Callable[[Tensor, Tensor, Tensor | None], Tensor]


def _applied(layer: Layer, x: Any, weight: Any, bias: Any) -> Tensor | ComplexTensor:
    if not isinstance(x, ComplexTensor):
        require_floating(x)
        return layer(x, weight, bias)
    real, imag = (None, None) if bias is None else (bias.real, bias.imag)
    return ComplexTensor(
        layer(x.real, weight.real, real) - layer(x.imag, weight.imag, None),
        layer(x.real, weight.imag, imag) + layer(x.imag, weight.real, None),
    )


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if weight.ndim == 2 and (bias is None or bias.shape == weight.shape[:1]):
        return glia.linear(x, weight, bias)
    product = glia.linear(x, weight) if weight.ndim == 2 else glia.matmul(x, weight)
    return product if bias is None else product + bias


@converts("linear", complex=True)
def linear(x: Any, weight: Any, bias: Any) -> Tensor | ComplexTensor:
    return _applied(_linear, x, weight, bias)


@converts("bilinear")
def bilinear(a: Tensor, b: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    product: Tensor = glia.einsum("...i,oij,...j->...o", a, weight, b)
    return product if bias is None else product + bias


@converts("convolution", complex=True)
def convolution(
    x: Any,
    weight: Any,
    bias: Any,
    stride: Counts,
    padding: Counts,
    dilation: Counts,
    transposed: bool,
    output_padding: Counts,
    groups: Count,
) -> Tensor | ComplexTensor:
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}

    def layer(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if transposed:
            return glia.conv_transpose(x, weight, bias, output_padding=output_padding, **options)
        return glia.conv(x, weight, bias, **options)

    return _applied(layer, x, weight, bias)
