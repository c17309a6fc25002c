#pragma once

#include "compile/plan.hpp"
#include "compile/rematerialize.hpp"

namespace glia::ir {

struct AssemblyOptions {
  int threads = 1;
  /// The most that a stage pins outside the arena, unless one task needs more.
  std::int64_t stage_bytes = INT64_MAX;
  /// Whether an array may take the place of one that is done with.
  bool reuses_memory = true;
};

/// Turns actions into launches and stages, and gives each array its offset for as long as it is
/// needed. Fills in the report's kernels, arena and spill.
Executable assemble(const Timeline& timeline, const AssemblyOptions& options, PlanReport& report);

}  // namespace glia::ir
