#include "ops/linalg.hpp"

#include <glia/float_mode.hpp>

#include "cpu/eigen/by_eigen.hpp"
#include "cpu/kernels.hpp"

namespace glia::cpu {
namespace {

using elimination::ByHand;
using elimination::Flaw;
using ir::Factoring;

/// A QR, an eigenvalue or a singular value decomposition. `x` has room for 2 n numbers.
Flaw decompose_by_eigen(const ir::Operation& head, const Frame& frame, std::int64_t item,
                        double* x) {
  const auto& factor = head.attributes.as<ir::Factor>();
  const std::int64_t m = head.inputs[0].layout.shape[1], n = head.inputs[0].layout.shape[2];
  const std::int64_t width = factor.is_full ? m : n;
  const double* const a = input<double>(frame, head, 0) + item * m * n;
  const auto result = [&](std::size_t i) {
    const Shape& shape = head.outputs[i].layout.shape;
    return output<double>(frame, head, i) + item * (shape.numel() / shape[0]);
  };
  const auto unless = [](bool holds) { return holds ? Flaw::no_flaw : Flaw::degenerate; };
  double *const basis = result(1), *const second = result(2);
  if (n == 0) {
    for (std::int64_t i = 0; i < m * width; ++i) basis[i] = i % (m + 1) == 0 ? 1 : 0;
    return Flaw::no_flaw;
  }
  const FloatMode as_eigen_expects(/*flush_denormals=*/false);
  if (factor.kind == Factoring::eigh) {
    const Flaw flaw = elimination::symmetrize(n, a, basis, x);
    return flaw != Flaw::no_flaw ? flaw : unless(ByEigen::eigh(n, basis, second, basis));
  }
  if (elimination::taint_of(a, m * n) != 0) return Flaw::not_finite;
  if (factor.kind == Factoring::svd)
    return unless(ByEigen::svd(m, n, width, a, basis, second, result(3)));
  double* const lengths = x + n;
  ByEigen::qr(m, n, width, a, basis, second, lengths);
  // The rank is that of the columns as scaled to length 1.
  return unless(elimination::is_clear_of(factor.noise(m, n), n, x, [&](bool transposed) {
    for (std::int64_t i = 0; i < n && transposed; ++i) x[i] *= lengths[i];
    ByHand::substitute<true>(n, second, transposed, x);
    for (std::int64_t i = 0; i < n && !transposed; ++i) x[i] *= lengths[i];
  }));
}

void factor_matrices(const ir::Operation& head, Range items, const Frame& frame) {
  const auto& factor = head.attributes.as<ir::Factor>();
  const std::int64_t n = head.inputs[0].layout.shape[2];
  auto* const x = reinterpret_cast<double*>(frame.local);
  Flaw* const flaws = output<Flaw>(frame, head);
  const auto result = [&](std::size_t i) {
    return i < head.outputs.size() ? output<double>(frame, head, i) : nullptr;
  };
  const elimination::Factorizations all{
      factor.kind, n,         factor.noise(n, n), input<double>(frame, head, 0),
      flaws,       result(1), result(2),          result(3)};
  for (std::int64_t item = items.begin; item < items.end; ++item) {
    if (!factor.is_elimination()) {
      flaws[item] = decompose_by_eigen(head, frame, item, x);
    } else if (n > ByHand::most_rows) {
      all.run<ByEigen>(item, x);
    } else {
      all.run<ByHand>(item, x);
    }
  }
}

}  // namespace

std::unique_ptr<Kernel> prepare_factor(const KernelSpec& spec) {
  const Shape& shape = spec.head.inputs[0].layout.shape;
  auto kernel = kernel_over(
      shape[0], parts_for(spec, shape.numel() * (shape[2] + 32)),
      [head = spec.head](Range items, const Frame& frame) { factor_matrices(head, items, frame); });
  kernel->local_bytes = bytes_of(2 * shape[2], DType::float64);
  return kernel;
}

/// Deals out blocks of columns, whose size does not depend on the count of threads.
std::unique_ptr<Kernel> prepare_solve(const KernelSpec& spec) {
  const Shape& shape = spec.head.outputs[0].layout.shape;
  const std::int64_t n = shape[1], columns = shape[2];
  const std::int64_t block = even_block(columns, 96), blocks = ceil_divide(columns, block);
  // Eigen packs the triangle, which a few columns do not repay.
  const bool is_by_hand = n <= ByHand::most_rows || columns < 4;
  const auto solve_blocks = [=, head = spec.head](Range range, const Frame& frame) {
    const auto [is_lu, transposed] = head.attributes.as<ir::Solve>();
    const elimination::Solves all{is_lu,
                                  transposed,
                                  n,
                                  columns,
                                  input<double>(frame, head, 2),
                                  input<double>(frame, head, 1),
                                  output<double>(frame, head)};
    auto* const x = reinterpret_cast<double*>(frame.local);
    std::int64_t item = range.begin / blocks, first = range.begin % blocks * block;
    for (std::int64_t left = range.size(); left > 0; --left) {
      const std::int64_t count = std::min(block, columns - first);
      is_by_hand ? all.run<ByHand>(item, first, count, x) : all.run<ByEigen>(item, first, count, x);
      first = first + count < columns ? first + count : 0;
      item += first == 0 ? 1 : 0;
    }
  };
  auto kernel =
      kernel_over(shape[0] * blocks, parts_for(spec, shape.numel() * (n + 16)), solve_blocks);
  kernel->local_bytes = bytes_of(n * block, DType::float64);
  return kernel;
}

}  // namespace glia::cpu
