#pragma once

#include <glia/nn/module.hpp>
#include <glia/optim/optimizers.hpp>

#include <string>

#pragma GCC visibility push(default)

// Models as safetensors files, with PyTorch's names for the weights. A tied parameter is stored
// once, and every file has a checksum. A load that fails lists all that does not fit, and changes
// nothing.
namespace glia {

/// The weights, the architecture and any signature.
void save(const nn::Module& model, const std::string& path);
/// The optimizer's options, schedule and state as well, so that training can go on exactly.
void save(const nn::Module& model, const optim::Optimizer& optimizer, const std::string& path);
/// No architecture, so that they load into any model that has their names and shapes.
void save_weights(const nn::Module& model, const std::string& path);

/// Assigns the weights by name, from any of these files or from one that PyTorch wrote. The
/// model's signature becomes the file's. It refuses a stored architecture that would evaluate
/// differently, a signature of other fields or units, and a normalisation that only one side has,
/// unless the file holds weights alone.
void load(const nn::Module& model, const std::string& path);
/// The optimizer gets the file's options, groups, schedule and state. A schedule that was your own
/// code is not in the file, so the optimizer refuses to step until `set_schedule` gives it one.
void load(const nn::Module& model, const optim::Optimizer& optimizer, const std::string& path);
/// Rebuilds the saved model with its signature, in evaluation mode. It also takes an ONNX file, a
/// run's folder, and the folder of a GPT-2 from Hugging Face.
nn::Module load_model(const std::string& path);

}  // namespace glia

#pragma GCC visibility pop
