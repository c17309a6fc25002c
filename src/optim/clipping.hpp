#pragma once

#include <glia/tensor.hpp>

#include <vector>

namespace glia::optim {

/// `clip_grad_norm` for gradients that are part of a whole whose norm is known.
std::vector<Tensor> clip_to(std::vector<Tensor> gradients, const Tensor& norm, double max_norm);

}  // namespace glia::optim
