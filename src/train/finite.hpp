#pragma once

#include <glia/nn/module.hpp>

#include <string>
#include <vector>

namespace glia {

/// All ranks throw this from a step whose loss or gradient is not finite, in place of the update.
struct NotFinite {
  /// "the loss is NaN at step 3: sqrt in module '2' gave NaN for sample 5"
  std::string describe(std::string_view what, std::string_view when) const;

  /// Finite if only a gradient is not.
  double loss = 0;
  /// Empty if it is not known.
  std::string cause = {};
};

/// Throws `NotFinite` unless the loss and the gradients of the trainable parameters are finite. In
/// a plan it does so before any cell has changed.
void require_finite(const Tensor& loss, const std::vector<Parameter>& parameters,
                    const std::vector<Tensor>& gradients);

/// An update can spoil the weights without its loss or its gradients showing it.
void require_finite_weights(const nn::Module& model, std::int64_t step);

}  // namespace glia
