"""Products of matrices and sums of products."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import glia
from glia._torch.aten.elementwise import scaled
from glia._torch.aten.operands import Operand, cast, is_number
from glia._torch.aten.registry import Result, converts

converts("matmul", "mm.default", "bmm.default", "mv", "dot", complex=True)(glia.matmul)
converts("vdot", complex=True)(lambda a, b: glia.matmul(glia.conj(a), b))
converts("linalg_cross", complex=True)(lambda a, b, *, dim: glia.cross(a, b, dim))


def _register_with_addend(*names: str, product: Callable[[Any, Any], Any]) -> None:
    @converts(*names, complex=True)
    def convert(
        addend: Operand, a: Operand, b: Operand, *, beta: Operand, alpha: Operand, result: Result
    ) -> Any:
        total = scaled(product(cast(a, result.dtype), cast(b, result.dtype)), alpha, result.dtype)
        # With a factor of 0, not even NaN in the addend counts.
        return total if is_number(beta, 0) else total + scaled(addend, beta, result.dtype)


_register_with_addend("addmm.default", "addmv", "baddbmm.default", product=glia.matmul)
_register_with_addend("addbmm", product=partial(glia.einsum, "bij,bjk->ik"))
_register_with_addend("addr", product=lambda a, b: a.unsqueeze(-1) * b)

converts("einsum.default", complex=True)(
    lambda equation, parts, *, path: glia.einsum(equation, *parts)
)
