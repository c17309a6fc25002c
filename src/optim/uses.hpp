#pragma once

#include <glia/ops.hpp>

#include "ir/usage.hpp"

namespace glia::optim {

inline bool may_be_unused(const Tensor& gradient) { return ir::condition_of(gradient).defined(); }

/// An int64 vector of 1 for each gradient whose parameter was used, and 0 for the others.
inline Tensor count_uses(const std::vector<Tensor>& gradients, Device device) {
  const Tensor one = scalar(1, DType::int64, device);
  std::vector<Tensor> uses;
  uses.reserve(gradients.size());
  for (const Tensor& gradient : gradients) {
    uses.push_back(may_be_unused(gradient) ? ir::condition_of(gradient).to(DType::int64).to(device)
                                           : one);
  }
  return stack(uses);
}

}  // namespace glia::optim
