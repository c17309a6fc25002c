#pragma once

#include "compile/tasks.hpp"

namespace glia::ir {

/// One thing that a replay does: a task, or else a move of one array to or from the disk.
struct Action {
  const Task* task = nullptr;
  std::vector<int> reads = {};
  std::vector<int> writes = {};
  /// Whether the task has run before.
  bool is_repeat = false;
  /// Of a move: where the array lies in the plan's space on disk.
  std::int64_t spilled_at = 0;
};

struct Timeline {
  /// An array that leaves the arena and comes back is a new one each time.
  std::vector<Array> arrays;
  std::vector<Action> actions = {};
  std::int64_t spill_bytes = 0;
};

/// Each task once.
Timeline plain_timeline(const std::vector<Task>& tasks, std::vector<Array> arrays);

/// The same results with no more than `limit` bytes in the arena at once, as far as single tasks
/// allow. The arrays that are needed latest make way. They are computed again where that is cheap
/// and allowed, and are spilled otherwise.
Timeline rematerialize(const std::vector<Task>& tasks, std::vector<Array> arrays,
                       std::int64_t limit, bool may_recompute);

}  // namespace glia::ir
