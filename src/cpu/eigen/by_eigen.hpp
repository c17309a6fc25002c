#pragma once

// All that Glia asks of Eigen. Matrices are row-major and not empty. Unlike other kernels, these
// allocate.
namespace glia::cpu {

struct ByEigen {
  using Index = long long;

  // As in `elimination::ByHand`.
  static double eliminate(Index n, double* a, double* order);
  static bool cholesky(Index n, const double* a, double* lower);
  template <bool is_upper, bool has_unit_diagonal = false>
  static void substitute(Index n, const double* a, bool transposed, double* x, Index count);

  // These take finite matrices of [m, n], with m >= n. `q` and `u` get `width` columns: n or m.

  /// Also gives the lengths of the columns.
  static void qr(Index m, Index n, Index width, const double* a, double* q, double* r,
                 double* lengths);
  /// Both give whether they converged.
  static bool eigh(Index n, const double* a, double* values, double* vectors);
  static bool svd(Index m, Index n, Index width, const double* a, double* u, double* values,
                  double* v);
};

}  // namespace glia::cpu
