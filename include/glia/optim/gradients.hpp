#pragma once

#include <glia/cell.hpp>
#include <glia/ops/elementwise.hpp>

#include <vector>

#pragma GCC visibility push(default)

namespace glia::optim {

/// The Euclidean norm of all the gradients together.
Tensor grad_norm(const std::vector<Tensor>& gradients);

/// The gradients, scaled down together if their norm is above `max_norm`.
[[nodiscard]] std::vector<Tensor> clip_grad_norm(const std::vector<Tensor>& gradients,
                                                 double max_norm);

/// Averages the gradients of several batches for one step. It keeps its sums in cells, so both
/// calls can be compiled.
class GradientAccumulator {
 public:
  explicit GradientAccumulator(const std::vector<Parameter>& parameters);

  /// For batches of unequal size, give each its size as its weight.
  void add(const std::vector<Tensor>& gradients, const Operand& weight = 1) const;
  /// The weighted mean of what was added since the last call, or zeros.
  std::vector<Tensor> take() const;

 private:
  std::vector<Buffer> sums_;
  Buffer total_weight_;
};

}  // namespace glia::optim

#pragma GCC visibility pop
