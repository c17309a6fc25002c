#pragma once

#include <glia/onnx.hpp>

#include "onnx/file.hpp"

namespace glia::onnx {

/// As `export_onnx`. `weights` gives parameters their names, and `notes` become the metadata.
void write_model(const std::function<TensorMap(const TensorMap&)>& function,
                 const TensorMap& examples, const std::string& path, const OnnxOptions& options,
                 const nn::Named<Parameter>& weights = {}, const Notes& notes = {});

}  // namespace glia::onnx
