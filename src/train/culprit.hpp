#pragma once

#include <glia/nn/module.hpp>

#include "train/batches.hpp"

namespace glia {

/// Runs a pass over the batch eagerly, and says where the first of its results that is not finite
/// got that from: "sqrt in module '2' (lambda) gave NaN for sample 5". Empty if all are finite, or
/// if it came from another rank.
std::string find_culprit(const nn::Module& model, const SizedBatch& share,
                         const std::function<std::vector<Tensor>()>& pass);

}  // namespace glia
