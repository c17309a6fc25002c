#pragma once

#include "core/backend.hpp"

#include <vector>

namespace glia::ir {

/// Something that a launch reads or writes, as a range in one space of all such things.
struct Touch {
  std::int64_t begin;
  std::int64_t end;
  bool writes;
};

/// Decides, launch by launch, where threads must meet. Launches that share nothing need no barrier
/// between them, and nor do small ones that the same thread runs.
class Barriers {
 public:
  explicit Barriers(int threads) : loads_(threads) {}

  /// Sets the launch's `waits` and `thread`.
  void place(Launch& launch, const std::vector<Touch>& touches);

 private:
  static constexpr int all_threads = -1;

  /// Since the last barrier: what was touched and by which thread, and each one's small launches.
  std::vector<std::pair<Touch, int>> open_;
  std::vector<int> loads_;
};

}  // namespace glia::ir
