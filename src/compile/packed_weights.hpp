#pragma once

#include "compile/plan.hpp"
#include "compile/tasks.hpp"

namespace glia::ir {

/// Spares products from packing the same right side again and again. One that is constant gets a
/// form that outlasts the call, and those are returned. One that several products share, as the
/// steps of a recurrent layer do, gets a task that packs it once in each call.
std::vector<PackedWeight> pack_weights(std::vector<Task>& tasks, Graph& graph, const Trace& trace,
                                       const Backend& backend, int threads);

}  // namespace glia::ir
