#pragma once

#include "compile/literal_trace.hpp"
#include "onnx/graph.hpp"

namespace glia::onnx {

/// Traces of a function at the inputs' shapes, and at other sizes of their named axes. They have
/// the same nodes, in the same order; it throws if the function does not allow that.
std::vector<ir::LiteralTrace> probe(const ir::LiteralTrace::Function& function,
                                    const std::vector<TensorType>& examples,
                                    const std::vector<ValueInfo>& inputs);

}  // namespace glia::onnx
