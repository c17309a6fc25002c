#pragma once

#include <glia/nn/module.hpp>

#include "compile/literal_trace.hpp"
#include "onnx/graph.hpp"

namespace glia::onnx {

/// What a graph says of its inputs and outputs. Where it is vague, `function` runs it in a trace.
nn::Traits traits_of(const Graph& graph, const ir::LiteralTrace::Function& function);

}  // namespace glia::onnx
