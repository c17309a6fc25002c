#pragma once

// LU and Cholesky factorisations of one row-major matrix, and solves with them. Both back ends
// compile this, so it allocates nothing. `By` supplies the steps whose cost is cubic.

#ifndef GLIA_DEVICE
#include <cmath>
#define GLIA_DEVICE
#endif

namespace glia::elimination {

using Index = long long;

enum class Factoring : Index { lu, det, slogdet, cholesky, qr, eigh, svd };

/// What keeps a matrix from being factored.
enum Flaw : unsigned char { no_flaw, not_finite, not_symmetric, degenerate };

struct ByHand {
  static constexpr Index most_rows = 16;

  /// Turns `a` into L and U, whose row `i` comes from its row `order[i]`. Gives that order's sign.
  GLIA_DEVICE static double eliminate(Index n, double* a, double* order) {
    double sign = 1;
    for (Index k = 0; k < n; ++k) {
      Index best = k;
      for (Index i = k + 1; i < n; ++i)
        best = fabs(a[i * n + k]) > fabs(a[best * n + k]) ? i : best;
      sign = best == k ? sign : -sign;
      exchange(order[k], order[best]);
      for (Index j = 0; j < n; ++j) exchange(a[k * n + j], a[best * n + j]);
      const double pivot = a[k * n + k];
      for (Index i = k + 1; i < n && pivot != 0; ++i) {
        const double multiple = a[i * n + k] /= pivot;
        for (Index j = k + 1; j < n; ++j) a[i * n + j] -= multiple * a[k * n + j];
      }
    }
    return sign;
  }

  /// Gives whether all pivots were positive. `lower` may be `a`.
  GLIA_DEVICE static bool cholesky(Index n, const double* a, double* lower) {
    bool is_definite = true;
    for (Index i = 0; i < n; ++i) {
      for (Index j = 0; j <= i; ++j) {
        double rest = a[i * n + j];
        for (Index k = 0; k < j; ++k) rest -= lower[i * n + k] * lower[j * n + k];
        is_definite = is_definite && (j < i || rest > 0);
        lower[i * n + j] = j < i ? rest / lower[j * n + j] : ::sqrt(fabs(rest));
      }
      for (Index j = i + 1; j < n; ++j) lower[i * n + j] = 0;
    }
    return is_definite;
  }

  /// Solves with one triangle of `a`, in place, for `count` vectors that follow each other.
  template <bool is_upper, bool has_unit_diagonal = false>
  GLIA_DEVICE static void substitute(Index n, const double* a, bool transposed, double* x,
                                     Index count = 1) {
    for (Index step = 0; step < n; ++step) {
      const Index i = is_upper == transposed ? step : n - 1 - step;
      const Index first = is_upper ? i + 1 : 0, end = is_upper ? n : i;
      const double* const row = a + i * n;
      for (double* each = x; each < x + count * n; each += n) {
        double rest = each[i];
        for (Index j = first; j < end && !transposed; ++j) rest -= row[j] * each[j];
        const double found = each[i] = has_unit_diagonal ? rest : rest / row[i];
        for (Index j = first; j < end && transposed; ++j) each[j] -= row[j] * found;
      }
    }
  }

  GLIA_DEVICE static void exchange(double& a, double& b) {
    const double old = a;
    a = b;
    b = old;
  }
};

/// Scaling by powers of two is exact. These keep to the range of normal numbers.
GLIA_DEVICE inline Index within_range(Index exponent) {
  return exponent < -1022 ? -1022 : exponent > 1022 ? 1022 : exponent;
}
GLIA_DEVICE inline Index exponent_of(double x) {
  return within_range((__builtin_bit_cast(Index, x) >> 52 & 0x7ff) - 1023);
}
GLIA_DEVICE inline double power_of_two(Index exponent) {
  return __builtin_bit_cast(double, (within_range(exponent) + 1023) << 52);
}

GLIA_DEVICE inline double greatest_size(const double* x, Index count, Index stride = 1) {
  double greatest = 0;
  for (Index i = 0; i < count * stride; i += stride)
    greatest = fabs(x[i]) > greatest ? fabs(x[i]) : greatest;
  return greatest;
}

/// 0 if all are finite, and otherwise NaN.
GLIA_DEVICE inline double taint_of(const double* x, Index count) {
  double taint = 0;
  for (Index i = 0; i < count; ++i) taint += 0 * x[i];
  return taint;
}

/// Gives numbers in [-1, 1) that follow no pattern of a matrix, and are the same on every run.
struct Irregular {
  GLIA_DEVICE double operator()() { return (state = state * 2891336453U + 1) * 0x1p-31 - 1; }

  unsigned state = 1;
};

/// Writes the mean of `a` and its transpose. Rounding leaves many a product slightly asymmetric, so
/// only a difference of 0.1% of the greatest entries in both rows is a flaw. `x` gets n numbers.
GLIA_DEVICE inline Flaw symmetrize(Index n, const double* a, double* mean, double* x) {
  for (Index i = 0; i < n; ++i) {
    for (Index j = 0; j < n; ++j) mean[i * n + j] = a[i * n + j] / 2 + a[j * n + i] / 2;
    x[i] = greatest_size(mean + i * n, n);
  }
  if (taint_of(a, n * n) != 0) return not_finite;
  const double least = 1e-3 * greatest_size(x, n);  // A row may hold nothing but rounding.
  for (Index i = 0; i < n; ++i) {
    x[i] = ::sqrt(x[i] + least);
    for (Index j = 0; j < i; ++j) {
      if (fabs(a[i * n + j] - a[j * n + i]) > 1e-3 * x[i] * x[j]) return not_symmetric;
    }
  }
  return no_flaw;
}

/// Whether a matrix's least singular value exceeds `noise`. One round of inverse iteration tells,
/// since a value so small stands out. It leaves `x` along the vector that the matrix shrinks most.
template <class Solve>
GLIA_DEVICE bool is_clear_of(double noise, Index n, double* x, Solve solve) {
  Irregular irregular;
  for (Index i = 0; i < n; ++i) x[i] = irregular();
  double before = 0, after = 0;
  solve(/*transposed=*/true);
  for (Index i = 0; i < n; ++i) before += x[i] * x[i];
  solve(/*transposed=*/false);
  for (Index i = 0; i < n; ++i) after += x[i] * x[i];
  return n == 0 || before > noise * noise * after;
}

/// Solves with L U, or with its transpose.
template <class By>
GLIA_DEVICE void substitute_both(Index n, const double* lu, bool transposed, double* x,
                                 Index count = 1) {
  if (transposed) By::template substitute<true>(n, lu, true, x, count);
  By::template substitute<false, true>(n, lu, transposed, x, count);
  if (!transposed) By::template substitute<true>(n, lu, false, x, count);
}

/// The LU factors of a matrix whose rows and columns were scaled to a greatest entry of about 1.
/// Three more rows follow them.
template <class Number>
struct ScaledLU {
  static constexpr Index more_rows = 3;

  GLIA_DEVICE ScaledLU(Index size, Number* factors)
      : n(size),
        lu(factors),
        row_scales(lu + n * n),
        column_scales(row_scales + n),
        order(column_scales + n) {}

  /// The scaled matrix must be further than `noise` from a singular one, unless that is 0. `sign`
  /// gets that of `order`, or NaN, and `x` gets n numbers.
  template <class By>
  GLIA_DEVICE Flaw factor(const double* a, double noise, double* x, double& sign) const {
    const double taint = sign = taint_of(a, n * n);
    for (Index i = 0; i < n; ++i) row_scales[i] = column_scales[i] = 1;
    Irregular irregular;
    bool has_grown = false;
    for (int attempt = 0; attempt < 3; ++attempt) {
      for (Index i = 0; i < n; ++i) {
        order[i] = static_cast<double>(i);
        for (Index j = 0; j < n; ++j)
          lu[i * n + j] = a[i * n + j] * row_scales[i] * column_scales[j] + taint;
      }
      if (taint != 0) return not_finite;
      for (Index i = 0; i < n; ++i) {
        const auto exponent = static_cast<Index>(has_grown ? 2 + 2 * irregular() : 0);
        row_scales[i] *= rescale(lu + i * n, 1, -exponent);
      }
      for (Index j = 0; j < n; ++j) column_scales[j] *= rescale(lu + j, n, 0);
      sign = By::eliminate(n, lu, order);
      // A few orderly matrices double their entries at each step. Uneven rows give other pivots.
      if (n > 8 && !(greatest_size(lu, n * n) < 64 * static_cast<double>(n))) {
        has_grown = true;
        continue;
      }
      const auto solve = [&](bool transposed) { substitute_both<ByHand>(n, lu, transposed, x); };
      if (noise == 0 || is_clear_of(noise, n, x, solve)) return no_flaw;
      if (attempt == 2 || taint_of(x, n) != 0) break;
      // Zeros can hide a matrix's scales from its greatest entries. The sizes in `x` show them.
      const Index top = exponent_of(greatest_size(x, n));
      for (Index j = 0; j < n; ++j) {
        const Index drop = top - exponent_of(x[j]);
        column_scales[j] *= power_of_two(drop < 128 ? -drop : -128);
      }
    }
    return degenerate;
  }

  /// Gives a line's greatest entry this exponent, and returns the scale.
  GLIA_DEVICE double rescale(double* line, Index stride, Index exponent) const {
    const double scale = power_of_two(exponent - exponent_of(greatest_size(line, n, stride)));
    for (Index i = 0; i < n; ++i) line[i * stride] *= scale;
    return scale;
  }

  /// Multiplies `product` by the determinant, but for a power of two whose exponent it gives.
  GLIA_DEVICE Index multiply_pivots(double& product) const {
    Index exponent = 0;
    for (Index i = 0; i < n; ++i) {
      product *= lu[i * n + i];
      const Index own = exponent_of(product);
      product *= power_of_two(-own);
      exponent += own - exponent_of(row_scales[i]) - exponent_of(column_scales[i]);
    }
    return exponent;
  }

  Index n;
  Number *lu, *row_scales, *column_scales, *order;
};

/// The operands of a `factor` of the first four kinds.
struct Factorizations {
  /// `x` has room for 2 n numbers.
  template <class By>
  GLIA_DEVICE void run(Index item, double* x) const {
    const double* const a = matrices + item * n * n;
    if (kind == Factoring::cholesky) {
      flaws[item] = cholesky<By>(a, factors + item * n * n, x);
      return;
    }
    const ScaledLU<double> lu(n, factors + item * n * (n + ScaledLU<double>::more_rows));
    double product = 1;
    flaws[item] = lu.factor<By>(a, kind == Factoring::det ? 0 : noise, x, product);
    if (kind == Factoring::lu) return;
    const Index exponent = lu.multiply_pivots(product);
    if (kind == Factoring::det) {
      values[item] = product * power_of_two(exponent / 2) * power_of_two(exponent - exponent / 2);
    } else {
      values[item] = ::log(fabs(product)) + static_cast<double>(exponent) * 0.6931471805599453;
      signs[item] = product < 0 ? -1 : 1;
    }
  }

  /// Judges the matrix as scaled to a diagonal of ones. Rounding moves an eigenvalue of that less
  /// than a singular value of others, which leaves room for the jitter of a Gaussian process.
  template <class By>
  GLIA_DEVICE Flaw cholesky(const double* a, double* lower, double* x) const {
    if (const Flaw flaw = symmetrize(n, a, lower, x); flaw != no_flaw) return flaw;
    if (!By::cholesky(n, lower, lower)) return degenerate;
    double* const roots = x + n;
    for (Index i = 0; i < n; ++i) roots[i] = ::sqrt(a[i * n + i]);
    const auto solve = [&](bool /*transposed*/) {
      for (Index i = 0; i < n; ++i) x[i] *= roots[i];
      ByHand::substitute<false>(n, lower, false, x);
      ByHand::substitute<false>(n, lower, true, x);
      for (Index i = 0; i < n; ++i) x[i] *= roots[i];
    };
    return is_clear_of(noise / 4, n, x, solve) ? no_flaw : degenerate;
  }

  Factoring kind;
  Index n;
  double noise;
  const double* matrices;
  Flaw* flaws;
  double *factors, *values, *signs;
};

/// The operands of a `solve`.
struct Solves {
  /// For `count` columns from `first` on. `x` has room for them.
  template <class By>
  GLIA_DEVICE void run(Index item, Index first, Index count, double* x) const {
    const double* const b = right_sides + item * n * columns + first;
    double* const out = solutions + item * n * columns + first;
    if (is_lu == 0) {
      for (Index i = 0; i < n; ++i) load(b + i * columns, 1, x + i, count);
      By::template substitute<false>(n, factors + item * n * n, transposed != 0, x, count);
      for (Index i = 0; i < n; ++i) store(x + i, 1, out + i * columns, count);
      return;
    }
    const ScaledLU<const double> lu(n, factors + item * n * (n + ScaledLU<double>::more_rows));
    for (Index i = 0; i < n; ++i) {
      const Index row = transposed != 0 ? i : static_cast<Index>(lu.order[i]);
      load(b + row * columns, (transposed != 0 ? lu.column_scales : lu.row_scales)[row], x + i,
           count);
    }
    substitute_both<By>(n, lu.lu, transposed != 0, x, count);
    for (Index i = 0; i < n; ++i) {
      const Index row = transposed != 0 ? static_cast<Index>(lu.order[i]) : i;
      store(x + i, (transposed != 0 ? lu.row_scales : lu.column_scales)[row], out + row * columns,
            count);
    }
  }

  GLIA_DEVICE void load(const double* row, double scale, double* x, Index count) const {
    for (Index j = 0; j < count; ++j) x[j * n] = row[j] * scale;
  }
  GLIA_DEVICE void store(const double* x, double scale, double* row, Index count) const {
    for (Index j = 0; j < count; ++j) row[j] = x[j * n] * scale;
  }

  Index is_lu, transposed, n, columns;
  const double *factors, *right_sides;
  double* solutions;
};

}  // namespace glia::elimination
