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
  /// The weighted mean of what was added since the last call, or zeros. A parameter counts as
  /// unused if no batch used it.
  std::vector<Tensor> take() const;

 private:
  struct Sum {
    TensorType type;
    Buffer total;
    Flag is_used;
  };

  std::vector<Sum> sums_;
  Buffer total_weight_;
  /// By parameter. They are counted only if it takes a replay to tell which are used.
  Buffer uses_;
  Flag has_counted_uses_;
};

}  // namespace glia::optim

#pragma GCC visibility pop
