#include <glia/linalg.hpp>

#include "ops/cases.hpp"

#include <cmath>

namespace glia::test {
namespace {

// Both move a matrix with small entries well away from singular ones.

Tensor shifted(const Tensor& a) {
  const Tensor ones = eye(std::max(a.size(-2), a.size(-1)), a.dtype(), a.device());
  return a + 2 * slice(slice(ones, 0, 0, a.size(-2)), 1, 0, a.size(-1));
}

Array shifted(const Array& a) {
  return reference::tabulate(a.shape, [&](Shape at) { return a[at] + (at[-1] == at[-2] ? 2 : 0); });
}

Tensor with_transpose(const Tensor& a) { return a + transpose(a); }

Array with_transpose(const Array& a) {
  return reference::map({a, reference::transposed(a)},
                        [](const Numbers& v) { return v[0] + v[1]; });
}

Shape at_entry(Shape index, std::int64_t row, std::int64_t column) {
  index[-2] = row;
  index[-1] = column;
  return index;
}

/// Jacobi's iteration, which converges since the diagonals dominate.
Array solution_of(const Array& a, const Array& b) {
  Array x(reference::matmul(a, b).shape);
  for (int round = 0; round < 300; ++round) {
    const Array product = reference::matmul(a, x);
    x = reference::tabulate(x.shape, [&](Shape at) {
      return x[at] + (b[at] - product[at]) / a[at_entry(at, at[-2], at[-2])];
    });
  }
  return x;
}

/// By expansion along each row from `row` on. The bits of `taken` are the earlier rows' columns.
double minor_of(const Array& a, std::int64_t item, std::int64_t row = 0, unsigned taken = 0) {
  if (row == a.shape[1]) return 1;
  double total = 0, sign = 1;
  for (std::int64_t column = 0; column < a.shape[1]; ++column) {
    if ((taken >> column & 1) != 0) continue;
    total += sign * a[{item, row, column}] * minor_of(a, item, row + 1, taken | 1U << column);
    sign = -sign;
  }
  return total;
}

Array determinants_of(const Arrays& x) {
  return reference::tabulate({x[0].shape[0]}, [&](Shape at) { return minor_of(x[0], at[0]); });
}

Array cholesky_of(const Array& a) {
  Array lower(a.shape);
  reference::for_each_index(a.shape, [&](const Shape& at) {
    const std::int64_t i = at[-2], j = at[-1];
    if (j > i) return;
    double rest = a[at];
    for (std::int64_t k = 0; k < j; ++k)
      rest -= lower[at_entry(at, i, k)] * lower[at_entry(at, j, k)];
    lower[at] = i == j ? std::sqrt(rest) : rest / lower[at_entry(at, j, j)];
  });
  return lower;
}

Array gram_of(const Array& a) { return reference::matmul(reference::transposed(a), a); }

Input small(const Shape& shape) {
  const double bound = 1.0 / static_cast<double>(shape[-1]);
  return {shape, -bound, bound};
}

}  // namespace

/// ONNX cannot hold the rows whose names start with "linalg".
Cases linalg_cases() {
  const auto solve = [](const Tensors& x) { return linalg::solve(shifted(x[0]), x[1]); };
  const auto solutions = [](const Arrays& x) { return solution_of(shifted(x[0]), x[1]); };
  const auto det = [](const Tensors& x) { return linalg::det(x[0]); };
  return {{"linalg solve", {small({2, 3, 3}), {{2, 2, 3, 1}}}, solve, solutions},
          {"linalg solve", {small({17, 17}), {{17, 4}}}, solve, solutions, 1},
          {"det", {{{2, 3, 3}}}, det, determinants_of},
          {"det", {{{2, 5, 5}, -1, 1}}, det, determinants_of, 0},
          {"linalg slogdet",
           {{{2, 2, 2}}},
           [](const Tensors& x) {
             const auto [sign, logarithm] = linalg::slogdet(x[0]);
             return sign * exp(logarithm);
           },
           determinants_of},
          {"linalg cholesky",
           {small({2, 3, 3})},
           [](const Tensors& x) { return linalg::cholesky(with_transpose(shifted(x[0]))); },
           [](const Arrays& x) { return cholesky_of(with_transpose(shifted(x[0]))); }},
          {"linalg lstsq",
           {{{2, 3, 2}, -0.3, 0.3}, {{2, 3, 2}}},
           [](const Tensors& x) { return linalg::lstsq(shifted(x[0]), x[1]); },
           [](const Arrays& x) {
             const Array a = shifted(x[0]);
             return solution_of(gram_of(a), reference::matmul(reference::transposed(a), x[1]));
           }},
          {"linalg eigh",
           {small({2, 3, 3})},
           [](const Tensors& x) {
             const auto [values, vectors] = linalg::eigh(with_transpose(x[0]));
             return matmul(vectors * unsqueeze(square(values), 1), transpose(vectors));
           },
           [](const Arrays& x) { return gram_of(with_transpose(x[0])); }},
          {"linalg svd",
           {{{2, 3, 2}, -1, 1}},
           [](const Tensors& x) {
             const auto [u, s, vh] = linalg::svd(x[0], false);
             return matmul(u * unsqueeze(s * s * s, 1), vh);
           },
           [](const Arrays& x) { return reference::matmul(x[0], gram_of(x[0])); }}};
}

}  // namespace glia::test
