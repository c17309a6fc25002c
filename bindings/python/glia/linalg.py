"""Linear algebra. Matrices are the last two axes, and the axes before them broadcast."""

from __future__ import annotations

from typing import NamedTuple

from glia._dispatch import apply
from glia._promotion import floating, operation, tensors
from glia._tensor import Tensor, TensorLike

__all__ = [
    "QR", "SVD", "Eigenpairs", "SignedLog", "cholesky", "cholesky_solve", "det", "eigh", "eigvalsh",
    "inv", "lstsq", "qr", "slogdet", "solve", "solve_triangular", "svd", "svdvals",
]  # fmt: skip


class SignedLog(NamedTuple):
    """A determinant as its sign and the logarithm of its absolute value."""

    sign: Tensor
    logabsdet: Tensor


class QR(NamedTuple):
    """The diagonal of `r` is not negative."""

    q: Tensor
    r: Tensor


class Eigenpairs(NamedTuple):
    """The eigenvalues ascend, and the eigenvectors are columns."""

    eigenvalues: Tensor
    eigenvectors: Tensor


class SVD(NamedTuple):
    """The matrix is `u @ diag(s) @ vh`, and `s` descends."""

    u: Tensor
    s: Tensor
    vh: Tensor


def solve(a: TensorLike, b: TensorLike) -> Tensor:
    """The `x` with `a @ x = b`."""
    return operation("solve", *tensors(a, b, least="float32"))


def lstsq(a: TensorLike, b: TensorLike) -> Tensor:
    """The `x` that brings `a @ x` closest to `b`. `a` must have full rank."""
    return operation("lstsq", *tensors(a, b, least="float32"))


def solve_triangular(
    a: TensorLike, b: TensorLike, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """`solve` for one triangle of `a`. Without `left`, it solves `x @ a = b`."""
    return operation(
        "solve_triangular", *tensors(a, b, least="float32"), upper, left, unitriangular
    )


def cholesky(a: TensorLike, upper: bool = False) -> Tensor:
    """The lower triangular `l` with `l @ l.mT = a`, or its transpose."""
    return operation("cholesky", floating(a), upper)


def cholesky_solve(b: TensorLike, factor: TensorLike, upper: bool = False) -> Tensor:
    """`solve(a, b)`, given `cholesky(a, upper)`."""
    return operation("cholesky_solve", *tensors(b, factor, least="float32"), upper)


def inv(a: TensorLike) -> Tensor:
    """The inverse."""
    return operation("inv", floating(a))


def det(a: TensorLike) -> Tensor:
    """The determinant."""
    return operation("det", floating(a))


def slogdet(a: TensorLike) -> SignedLog:
    """The determinant, in a form that does not overflow."""
    return SignedLog(*apply("slogdet", floating(a)))


def qr(a: TensorLike, complete: bool = False) -> QR:
    """An orthogonal and an upper triangular factor. With `complete`, `q` is square."""
    return QR(*apply("qr", floating(a), complete))


def eigh(a: TensorLike) -> Eigenpairs:
    """The eigenvalues and the eigenvectors of a symmetric matrix."""
    return Eigenpairs(*apply("eigh", floating(a)))


def eigvalsh(a: TensorLike) -> Tensor:
    """The eigenvalues of a symmetric matrix, in ascending order."""
    return operation("eigvalsh", floating(a))


def svd(a: TensorLike, full_matrices: bool = True) -> SVD:
    """The singular value decomposition. With `full_matrices`, `u` and `vh` are square."""
    return SVD(*apply("svd", floating(a), full_matrices))


def svdvals(a: TensorLike) -> Tensor:
    """The singular values, in descending order."""
    return operation("svdvals", floating(a))
