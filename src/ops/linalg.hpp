#pragma once

#include "core/private_api.hpp"
#include "ir/elimination.hpp"
#include "ir/primitive.hpp"

#include <cfloat>
#include <cmath>

// The primitives of linear algebra work in float64 alone, and never throw for bad values.
namespace glia::ir {

using elimination::Factoring;
using elimination::Flaw;

/// The attributes of `factor`, which takes [items, m, n] with m >= n. Its first output has each
/// matrix's `Flaw`. The others mean nothing for a flawed one, but for `det` and a `degenerate` QR.
///
/// | Kind     | `degenerate` means | The other outputs                 |
/// | lu       | singular           | an `elimination::ScaledLU`        |
/// | det      |                    | that, and the determinant         |
/// | slogdet  | singular           | that, its logarithm, and its sign |
/// | cholesky | not definite       | L                                 |
/// | qr       | not of full rank   | Q, and R of [n, n]                |
/// | eigh     | not converged      | the vectors, and the values       |
/// | svd      | not converged      | U, the values, and V              |
struct Factor {
  Factoring kind;
  /// The dtype that the matrices came in.
  DType precision;
  /// Whether Q or U is square.
  bool is_full = false;

  bool is_elimination() const { return kind < Factoring::qr; }
  /// How far rounding, of the entries and during the work, moves a singular value of a matrix whose
  /// entries are about 1.
  double noise(std::int64_t m, std::int64_t n) const {
    return 8 * (precision == DType::float64 ? DBL_EPSILON : FLT_EPSILON) +
           2 * DBL_EPSILON * std::sqrt(static_cast<double>(m) * static_cast<double>(n));
  }
  friend bool operator==(const Factor&, const Factor&) = default;
};

/// The attributes of `solve`, which takes the matrices, right sides of [items, n, k], and the
/// matrices' factors. Its kernel reads only the factors, and gradients go only to the matrices.
struct Solve {
  /// Otherwise the matrices are lower triangular, and are their own factors.
  bool is_lu;
  bool transposed = false;

  friend bool operator==(const Solve&, const Solve&) = default;
};

/// Whether each of a `factor`'s first output is this one.
Tensor has_flaw(const Tensor& flaws, Flaw flaw);

// These two take any batch axes in place of the items.

Tensors factored(const Tensor& a, const Factor& factor);
/// The batch axes broadcast.
Tensor solved(const Tensor& a, const Tensor& b, const Tensor& factors, const Solve& solve);

/// One factorisation of [batch..., n, n] in any floating-point dtype, for several solves.
class GLIA_PRIVATE_API LU {
 public:
  explicit LU(const Tensor& a);

  /// For `b` of [batch..., n, k], in its dtype. The batch axes broadcast. The result means nothing
  /// for a matrix that is not regular.
  Tensor solve(const Tensor& b, bool transposed = false) const;

  /// A bool for each matrix: whether it is finite, and not singular to the precision of its dtype.
  Tensor is_regular;

 private:
  Tensor matrix_;
  Tensor factors_;
};

}  // namespace glia::ir
