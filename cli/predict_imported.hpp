#pragma once

#include <glia/nn/module.hpp>

#include "commands.hpp"

namespace glia::cli {

/// An ONNX model's outputs, by name and with at least one axis. It gets a file for each input, or
/// one file that names them. A model of one input runs on each file in turn.
TensorMap predict_imported(const nn::Module& model, const PredictArguments& arguments);

}  // namespace glia::cli
