#pragma once

#include <glia/nn/module.hpp>

#include "onnx/program.hpp"

namespace glia::onnx {

/// What a graph says of its inputs and outputs.
nn::Traits traits_of(const Graph& graph);
/// Where an imported one is vague, it is run in a trace.
nn::Traits traits_of(const Program& program);

}  // namespace glia::onnx
