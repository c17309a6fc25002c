"""Dense linear algebra. A matrix for which there is no result is an error when the model runs."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NoReturn

import glia
from glia import DType, Tensor, linalg, transpose
from glia._sizes import larger, smaller
from glia._torch.aten.operands import (
    Operand,
    as_tensor,
    cast,
    is_number,
    positions_along,
    with_gradient_of,
)
from glia._torch.aten.registry import Result, Unsupported, converts


def _with_status(function: Callable[..., Tensor], a: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
    """The status is always 0, since Glia throws in place of any other."""
    return function(a, *others), glia.zeros(a.shape[:-2], DType.int32)


def _symmetric(a: Tensor, upper: bool = False) -> Tensor:
    """PyTorch reads one triangle, but gives the gradient of a symmetric matrix."""
    half = transpose(a) if upper else a
    mirrored = glia.tril(half) + transpose(glia.tril(half, -1))
    return with_gradient_of((a + transpose(a)) / 2, mirrored)


def _as_matrices(b: Tensor, a: Tensor) -> Tensor:
    """Glia would take a `b` with one axis less than `a` for vectors."""
    return glia.unsqueeze(b, 0) if b.ndim == a.ndim - 1 else b


converts("linalg_det")(lambda a: linalg.det(a))
converts("linalg_slogdet")(lambda a: tuple(linalg.slogdet(a)))
converts("linalg_inv")(lambda a: linalg.inv(a))
converts("linalg_inv_ex")(lambda a, *, check_errors: _with_status(linalg.inv, a))
converts("linalg_svdvals")(lambda a: linalg.svdvals(a))
converts("linalg_svd")(lambda a, is_full: tuple(linalg.svd(a, full_matrices=is_full)))
converts("linalg_eigh")(lambda a, half: tuple(linalg.eigh(_symmetric(a, half in "Uu"))))
converts("linalg_eigvalsh")(lambda a, half: linalg.eigvalsh(_symmetric(a, half in "Uu")))


@converts("linalg_tensorinv")
def tensorinv(a: Tensor, split: int, *, result: Result) -> Tensor:
    rows = math.prod(a.shape[:split])
    return glia.reshape(linalg.inv(glia.reshape(a, (rows, rows))), result.shape)


@converts("linalg_cholesky")
def cholesky(a: Tensor, *, upper: bool) -> Tensor:
    return linalg.cholesky(_symmetric(a, upper), upper=upper)


@converts("linalg_cholesky_ex")
def cholesky_with_status(a: Tensor, *, upper: bool, check_errors: bool) -> tuple[Tensor, Tensor]:
    return _with_status(lambda a: cholesky(a, upper=upper), a)


@converts("linalg_solve")
def solve(a: Tensor, b: Tensor, *, left: bool) -> Tensor:
    if left:
        return linalg.solve(a, b)
    return transpose(linalg.solve(transpose(a), _as_matrices(transpose(b), a)))


@converts("linalg_solve_ex")
def solve_with_status(
    a: Tensor, b: Tensor, *, left: bool, check_errors: bool
) -> tuple[Tensor, Tensor]:
    return _with_status(lambda a: solve(a, b, left=left), a)


@converts("linalg_solve_triangular")
def solve_triangular(a: Tensor, b: Tensor, *, upper: bool, left: bool, unitriangular: bool) -> Any:
    b = _as_matrices(b, a)
    return linalg.solve_triangular(a, b, upper=upper, left=left, unitriangular=unitriangular)


@converts("triangular_solve")
def triangular_solve(
    b: Tensor, a: Tensor, upper: bool, transposed: bool, unitriangular: bool, *, result: Any
) -> tuple[Tensor, Tensor]:
    matrix = transpose(a) if transposed else a
    x = solve_triangular(
        matrix, b, upper=upper != transposed, left=True, unitriangular=unitriangular
    )
    return x, glia.broadcast_to(a, result[1].shape)


@converts("cholesky_solve")
def cholesky_solve(b: Tensor, factor: Tensor, upper: bool) -> Tensor:
    return linalg.cholesky_solve(_as_matrices(b, factor), factor, upper=upper)


@converts("cholesky_inverse")
def cholesky_inverse(factor: Tensor, upper: bool) -> Any:
    """PyTorch reads one triangle, but gives the gradient of a full matrix."""
    lower = transpose(factor) if upper else factor
    inverse = linalg.inv(with_gradient_of(lower, glia.tril(lower)))
    return transpose(inverse) @ inverse


def _householder_signs(q: Tensor, count: Any) -> Any:
    """The signs that LAPACK gives to the first columns of `q`, by replaying its reflections."""
    rows = positions_along(q, -2)

    def reflect(rest: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
        k = glia.reshape(k, (1,))
        row, column = glia.index_select(rest, -2, k), glia.index_select(rest, -1, k)
        corner, below = glia.index_select(row, -1, k), glia.where(rows > k, column, 0)
        away = glia.where(corner < 0, 1, -glia.ones_like(corner))
        # A column with only zeros below the diagonal is not reflected.
        sign = glia.where(glia.any(below != 0, -2, keep_dims=True), away, -away)
        return rest - below * row / (corner - away), sign[..., 0]

    _, signs = glia.scan(reflect, glia.detach(q), glia.arange(count))
    return glia.move_axis(signs, 0, -1)


@converts("linalg_qr")
def qr(a: Tensor, mode: str, *, result: Any) -> tuple[Tensor, Tensor]:
    """The signs are free, but a trained model has come to rely on PyTorch's."""
    q, r = linalg.qr(a, complete=mode == "complete")
    count = smaller(*a.shape[-2:])
    if not is_number(count, 0):
        signs = _householder_signs(q, count)
        signs = glia.pad(signs, -1, 0, result[1].shape[-2] - count, value=1)
        q, r = q * signs, r * transpose(signs)
    return glia.zeros((0,), a.dtype) if mode == "r" else q, r


@converts("linalg_lu_factor", "linalg_ldl_factor")
def packed_factors(*_: Any, pivot: bool = True, hermitian: bool = False) -> NoReturn:
    raise Unsupported("Glia gives no packed factors; use torch.linalg.solve or cholesky")


@converts("_linalg_svd")
def svd(a: Tensor, is_full: bool, has_vectors: bool) -> tuple[Tensor, ...]:
    if has_vectors:
        return tuple(linalg.svd(a, full_matrices=is_full))
    return glia.zeros((0,), a.dtype), linalg.svdvals(a), glia.zeros((0,), a.dtype)


@converts("linalg_matrix_exp")
def matrix_exp(a: Tensor) -> Tensor:
    """Taylor's series of `a`, halved until its norm is below 1, and then squared as often."""
    a = cast(a, DType.float64)
    size = glia.norm(glia.detach(a), axes=(-2, -1), keep_dims=True)
    halvings = glia.relu(glia.ceil(glia.log(size) / math.log(2)))
    halvings = glia.where(glia.isfinite(size), halvings, 0)
    small, identity = a / glia.pow(2, halvings), glia.eye(a.shape[-1], DType.float64)
    total = identity
    for power in range(18, 0, -1):
        total = identity + small @ total / power

    def square(state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        total, left = state
        due = glia.where(left > 0, total, 0)
        return glia.where(left > 0, due @ due, total), left - 1

    return glia.while_loop(lambda state: glia.any(state[1] > 0), square, (total, halvings))[0]


@converts("linalg_pinv.atol_rtol_tensor", "linalg_pinv.atol_rtol_float")
def pinv(a: Tensor, *, atol: Operand, rtol: Operand, hermitian: bool) -> Any:
    if hermitian:
        raise Unsupported("leave out hermitian=True, which changes nothing for a symmetric matrix")
    if any(is_number(size, 0) for size in a.shape):
        return transpose(a)
    rounding = (2.0**-52 if a.dtype == DType.float64 else 2.0**-23) * larger(*a.shape[-2:])
    atol = as_tensor(0 if atol is None else atol, DType.float64)
    if rtol is None:
        rtol = glia.where(atol > 0, 0, as_tensor(rounding, DType.float64))
    a = cast(a, DType.float64)
    u, values, vh = linalg.svd(glia.detach(a), full_matrices=False)
    floor = glia.maximum(glia.select(values, -1, 0) * cast(rtol, DType.float64), atol)
    is_kept = values > glia.unsqueeze(floor, -1)
    # The bases of the two ranges follow `a` while its rank stays, so the formula has derivatives
    # of any order. Those of the singular vectors do not exist where values repeat.
    weights = glia.unsqueeze(glia.where(is_kept, glia.pow(values, -1.5), 0), -2)
    columns, rows = a @ (transpose(vh) * weights), transpose(a) @ (u * weights)
    core = transpose(columns) @ a @ rows + glia.diag_embed((~is_kept).to(DType.float64))
    return rows @ linalg.solve(core, transpose(columns))
