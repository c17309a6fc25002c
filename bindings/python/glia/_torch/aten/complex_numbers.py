"""Making complex tensors and taking them apart."""

from __future__ import annotations

import math

import glia
from glia import ComplexTensor, Tensor
from glia._torch.aten.comparisons import has_sign_bit
from glia._torch.aten.elementwise import elementwise
from glia._torch.aten.operands import Operand
from glia._torch.aten.registry import converts

converts("complex")(ComplexTensor)
converts("polar")(glia.polar)
converts("view_as_real", "view_as_real_copy", complex=True)(glia.to_interleaved)
converts("view_as_complex", "view_as_complex_copy")(glia.from_interleaved)
converts("_conj", "_conj_copy", "_conj_physical", complex=True)(glia.conj)
converts("_neg_view", "_neg_view_copy", complex=True)(glia.negative)


@elementwise("angle", complex=True)
def angle(z: Operand) -> Tensor:
    if isinstance(z, ComplexTensor):
        return glia.angle(z)
    return glia.where(glia.isnan(z), math.nan, has_sign_bit(z).to(z.dtype) * math.pi)
