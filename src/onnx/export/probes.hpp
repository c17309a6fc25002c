#pragma once

#include "compile/literal_trace.hpp"
#include "onnx/graph.hpp"

namespace glia::onnx {

/// A size of one axis at which the function does other operations, or may have other numbers.
/// That is often harmless, since operations skip axes of size 1.
struct OddSize {
  std::string axis;
  Integer size;
  /// The next larger size at which the function was traced, if the example's is larger. Or 0.
  Integer next;
  ir::LiteralTrace trace;
};

struct Probes {
  /// These have the same nodes, in the same order.
  std::vector<ir::LiteralTrace> traces;
  /// Each axis' in falling order.
  std::vector<OddSize> odd_sizes;
};

/// Traces a function at the inputs' shapes, and at other sizes of their named axes. It throws if
/// the operations depend on those sizes.
Probes probe(const ir::LiteralTrace::Function& function, const std::vector<TensorType>& examples,
             const std::vector<ValueInfo>& inputs);

}  // namespace glia::onnx
