#pragma once

#include <glia/nn/module.hpp>
#include <glia/optim/optimizers.hpp>

#include <string>

#pragma GCC visibility push(default)

// Models as safetensors files, with PyTorch's names for the weights. A tied parameter is stored
// once. A load that fails lists all that does not fit, and changes nothing.
namespace glia {

/// The weights and the architecture.
void save(const nn::Module& model, const std::string& path);
/// The optimizer's state as well, so that training can go on exactly.
void save(const nn::Module& model, const optim::Optimizer& optimizer, const std::string& path);
void save_weights(const nn::Module& model, const std::string& path);

/// Assigns the weights by name, from any of these files or from one that PyTorch wrote.
void load(const nn::Module& model, const std::string& path);
void load(const nn::Module& model, const optim::Optimizer& optimizer, const std::string& path);
/// Rebuilds the saved model, in evaluation mode.
nn::Module load_model(const std::string& path);

}  // namespace glia

#pragma GCC visibility pop
