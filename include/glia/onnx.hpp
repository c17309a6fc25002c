#pragma once

#include <glia/nn/module.hpp>
#include <glia/tensor_map.hpp>

#include <functional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

// Writing ONNX files. `load_model` reads them.
namespace glia {

struct OnnxOptions {
  /// For some inputs, names for their leading axes. An axis with a name may have any size, and axes
  /// of one name have the same; "" leaves an axis fixed. `{{"x", {"batch", "", "time"}}}`
  nn::Named<std::vector<std::string>> dynamic_axes = {};
};

/// Writes what a function computes, gradients included, with its cells' present values. The
/// examples give the inputs' names and types, and may be placeholders. As for `compile`, the
/// function is traced; with dynamic axes, many times, at other sizes.
void export_onnx(const std::function<TensorMap(const TensorMap&)>& function,
                 const TensorMap& examples, const std::string& path,
                 const OnnxOptions& options = {});

/// A module in evaluation mode, with its weights' names. The outputs are "output", "output_1", ...
/// One that has a signature works in the data's units, and the file keeps the signature.
void export_onnx(const nn::Module& model, const TensorMap& examples, const std::string& path,
                 const OnnxOptions& options = {});

struct OnnxModelOptions {
  /// The shape of a sample, for a model that has no signature and does not say what it takes.
  Shape shape = {};
  /// Makes all real inputs and outputs float64. Otherwise only those are, whose values lie too far
  /// from 0 for float32 to resolve their spread.
  bool float64 = false;
  /// Gives each field an input or an output of its own, even if the network takes them joined.
  bool by_field = false;
};

/// A model as a `Predictor` runs it: in the data's own units, on any number of samples, and with
/// probabilities from a classifier. The file keeps the signature, which `load_model` reads again.
void export_onnx(const nn::Module& model, const std::string& path,
                 const OnnxModelOptions& options = {});

}  // namespace glia

#pragma GCC visibility pop
