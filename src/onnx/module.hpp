#pragma once

#include <glia/nn/module.hpp>

#include "onnx/graph.hpp"

// The module that runs an imported graph. Its config has these keys:
// - "opset" and "graph", in which "parameters" and "buffers" list the cells, and "merged" names any
//   parameters that cannot be trained;
// - "batch", if the graph takes only so many samples at a time.
namespace glia::onnx {

constexpr std::string_view module_type = "onnx";

/// Null unless the module is an imported one.
const Graph* graph_of(const nn::Module& model);

/// Whether two configs are imports of one graph. Releases differ in which tensors they make cells.
bool are_from_one_file(const Config& a, const Config& b);

/// Gives a graph that has a fixed number of samples a dynamic one, if it keeps them apart.
Config with_dynamic_batch(Config architecture);

}  // namespace glia::onnx
