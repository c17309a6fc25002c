#pragma once

#include "ir/primitive.hpp"
#include "onnx/export/writer.hpp"

namespace glia::onnx {

/// An elementwise primitive as ONNX nodes, from the formula that the back ends compile. The
/// operands have these dtypes, and the result has `dtype`.
std::string write_formula(Writer& writer, ir::Op op, const Names& operands,
                          const std::vector<DType>& dtypes, DType dtype);

}  // namespace glia::onnx
