#pragma once

#include "compile/tasks.hpp"

namespace glia::ir {

/// Orders the tasks as the function did their work, but so that a cell is overwritten only after
/// all reads of its old contents and all tasks that may fail. Where no order allows that, the new
/// contents move to the arena, and a last task copies them.
std::vector<Task> schedule(std::vector<Task> tasks, std::vector<Array>& arrays);

}  // namespace glia::ir
