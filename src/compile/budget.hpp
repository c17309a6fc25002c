#pragma once

#include "compile/assemble.hpp"

namespace glia::ir {

/// Gives the plan an executable whose arena and pins never take more than `plan.budget`. The arena
/// shrinks first, and then the cells take turns in memory. Throws if one kernel needs more.
void fit_to_budget(Plan& plan, const std::vector<Task>& tasks, const std::vector<Array>& arrays);

}  // namespace glia::ir
