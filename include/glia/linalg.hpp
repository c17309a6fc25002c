#pragma once

#include <glia/tensor.hpp>

#pragma GCC visibility push(default)

// Matrices are the last two axes, and the axes before them broadcast. A matrix that is not finite,
// or for which there is no result, is an error that names its sample.
namespace glia::linalg {

// `b` is [batch..., rows, columns]. It holds vectors if it has one axis, or the shape of `a` less
// the last axis.

/// The `x` with `a x = b`.
Tensor solve(const Tensor& a, const Tensor& b);
/// The `x` that brings `a x` closest to `b`, and of several the shortest. `a` must have full rank.
Tensor lstsq(const Tensor& a, const Tensor& b);

struct TriangularOptions {
  /// The triangle that is read.
  bool upper = false;
  /// Otherwise it solves `x a = b`.
  bool left = true;
  /// Takes the diagonal for ones.
  bool unitriangular = false;
};

Tensor solve_triangular(const Tensor& a, const Tensor& b, const TriangularOptions& options);

/// The lower triangular `l` with `l l^T = a`, or its transpose. `a` is symmetric and positive
/// definite.
Tensor cholesky(const Tensor& a, bool upper = false);
/// `solve(a, b)`, given `cholesky(a, upper)`.
Tensor cholesky_solve(const Tensor& b, const Tensor& factor, bool upper = false);

Tensor inv(const Tensor& a);
/// Of any square matrix. One that is not finite gives NaN.
Tensor det(const Tensor& a);

struct SignedLog {
  Tensor sign;
  Tensor logabsdet;
};

SignedLog slogdet(const Tensor& a);

struct QR {
  Tensor q;
  /// Its diagonal is not negative.
  Tensor r;
};

/// With `complete`, `q` is square.
QR qr(const Tensor& a, bool complete = false);

struct Eigenpairs {
  /// Ascending.
  Tensor eigenvalues;
  /// Columns, each of whose greatest entry is positive.
  Tensor eigenvectors;
};

/// Of a symmetric matrix.
Eigenpairs eigh(const Tensor& a);
Tensor eigvalsh(const Tensor& a);

/// `a` is `u diag(s) vh`, and `s` descends.
struct SVD {
  Tensor u;
  Tensor s;
  Tensor vh;
};

/// With `full_matrices`, `u` and `vh` are both square.
SVD svd(const Tensor& a, bool full_matrices = true);
Tensor svdvals(const Tensor& a);

}  // namespace glia::linalg

#pragma GCC visibility pop
