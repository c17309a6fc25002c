#pragma once

#include <glia/compile.hpp>

#include "compile/fusion.hpp"

namespace glia::ir {

/// A kernel or host call, and the arrays that it runs on.
struct Task {
  KernelSpec spec = {};
  /// Those of the head's inputs and the loads.
  std::vector<int> reads = {};
  /// Those of the head's outputs and the stores.
  std::vector<int> writes = {};
  /// When the traced function did this work, as a place among the steps.
  int position = 0;
  KernelReport report = {};
  /// Null for a host call, and until the back end has prepared it.
  const Kernel* kernel = nullptr;
  /// Whether it does work again to save memory, and so should wait for its turn.
  bool is_repeat = false;

  const Primitive& head() const { return primitive(spec.head.op); }
};

/// A task for each group, which stores only the arrays that are needed outside it. The graph
/// loses its steps as they are used, since a long one would otherwise be in memory twice.
std::vector<Task> make_tasks(Graph& graph, const std::vector<Group>& groups);

/// For an operation that makes one array of another.
Task task_for(const Operation& operation, int from, int to);

}  // namespace glia::ir
