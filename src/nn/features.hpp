#pragma once

#include <glia/nn/module.hpp>

#include <vector>

namespace glia::nn {

/// Some columns of a network's input: these rows of `values`, or all. It is absent without values.
struct Feature {
  Tensor values = {};
  Tensor rows = {};
};

/// Runs the network on the features side by side.
Tensor apply_to_features(const Module& network, std::vector<Feature> features);

}  // namespace glia::nn
