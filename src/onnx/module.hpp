#pragma once

#include <glia/nn/module.hpp>

#include "onnx/graph.hpp"

// The module that runs an imported graph. Its config has these keys:
// - "opset" and "graph", in which "parameters" and "buffers" list the cells;
// - "batch", if the graph takes only so many samples at a time;
// - "input_shapes", if its one input has rows that hold a sample of each of the graph's inputs;
// - "joins_outputs", for the same with its outputs.
namespace glia::onnx {

constexpr std::string_view module_type = "onnx";

inline bool is_imported(const nn::Module& model) { return model.type() == module_type; }

/// Those of the graph in a module's config.
std::vector<Port> inputs_of(const Config& architecture);
std::vector<Port> outputs_of(const Config& architecture);

/// The type of layer whose inputs are most like the graph's: "embedding", "conv" or "linear".
std::string likest_layer(const Config& architecture);

/// Whether the model takes samples of these types apart, as `ir::keeps_samples_apart`.
bool takes_samples(const nn::Module& model, const std::vector<TensorType>& samples);

/// Gives a graph that has a fixed number of samples a dynamic one, if it keeps them apart.
Config with_dynamic_batch(Config architecture);

}  // namespace glia::onnx
