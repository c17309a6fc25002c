#pragma once

#include <glia/nn/module.hpp>

#include <cmath>

// What the end of a network allows its outputs to be, whatever the weights and the inputs are.
namespace glia::nn {

/// The least and the greatest value that each element of a sample takes, along a first axis of two.
/// It runs the operations after the last products on extreme values, so it knows a user's own
/// layers and imported ones as well as Glia's. Empty if it has no bounds, or cannot be traced.
std::vector<Tensor> output_extremes(const Module& network, const std::vector<TensorType>& inputs);

/// What some of those extremes have in common.
struct Bounds {
  Bounds() = default;
  explicit Bounds(const Tensor& extremes);

  bool is_free() const;
  /// Whether only the sign is fixed, which any scale keeps.
  bool is_sign() const;
  bool are_probabilities() const { return least >= 0 && least < 0.01 && most > 0.99 && most <= 1; }

  /// Infinite where there is none.
  double least = -INFINITY, most = INFINITY;
  /// Otherwise only some of the elements have them.
  bool hold_everywhere = true;
};

/// For a loss on logits, after a softmax or a sigmoid.
[[noreturn]] void fail_on_probabilities(const std::string& loss);

}  // namespace glia::nn
