#pragma once

#include <glia/nn/module.hpp>

#include <map>

namespace glia::nn {

/// The shapes that a model and its descendants give when they are first called, by their paths.
/// It traces the model, and runs nothing.
std::map<std::string, std::vector<Shape>> layer_outputs(const Module& model,
                                                        const std::vector<TensorType>& inputs);

/// Each call of a module ends with this.
void note_layer_outputs(const Module& module, const std::vector<Tensor>& outputs);

}  // namespace glia::nn
