#pragma once

#include <glia/onnx.hpp>

#include "onnx/file.hpp"

namespace glia::onnx {

/// What `export_onnx` writes of a function. `weights` gives parameters their names.
File translate(const std::function<TensorMap(const TensorMap&)>& function,
               const TensorMap& examples, const OnnxOptions& options,
               const nn::Named<Parameter>& weights);

/// Writes the file that `make` gives. Its errors name the path.
void write_model(const std::string& path, const std::function<File()>& make);

}  // namespace glia::onnx
