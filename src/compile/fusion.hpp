#pragma once

#include "compile/graph.hpp"

#include <optional>

namespace glia::ir {

/// Steps that run as one kernel: elementwise work over the same positions, with at most one product
/// before it, or reductions of one shape after it. Any other step is a group by itself. A cheap
/// step may be in several groups.
struct Group {
  /// In the graph's order.
  std::vector<int> steps;
  /// The last step that is not elementwise, or -1.
  int head = -1;
  /// What the elementwise work computes in, unless it has only bools.
  std::optional<DType> dtype = {};
};

/// The groups are in an order that computes each array before its uses.
std::vector<Group> fuse(const Graph& graph);

}  // namespace glia::ir
