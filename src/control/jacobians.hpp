#pragma once

#include <glia/tensor.hpp>

namespace glia::ir {

/// The Jacobian of each sample as [samples, outputs, inputs], by forward mode. The caller knows
/// that the samples keep apart.
Tensor jacobian_matrices(const Tensor& y, const Tensor& x);

}  // namespace glia::ir
