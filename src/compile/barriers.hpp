#pragma once

#include "core/backend.hpp"

#include <vector>

namespace glia::ir {

/// Something that a launch reads or writes, as a range in one space of all such things.
struct Touch {
  std::int64_t begin;
  std::int64_t end;
  bool writes;
  /// See `Kernel::cuts`.
  std::vector<std::int64_t> cuts = {};
};

/// Decides, launch by launch, where threads must meet. Launches that share nothing need no barrier
/// between them. Nor do those in which each thread follows only its own work: small ones that one
/// thread runs, and chains over the same shares of rows.
class Barriers {
 public:
  explicit Barriers(int threads) : loads_(threads) {}

  /// Sets the launch's `waits` and `thread`.
  void place(Launch& launch, const std::vector<Touch>& touches);

 private:
  struct Open {
    Touch touch;
    /// Those of its launch.
    int thread;
    int parts;
  };

  int idlest(int parts) const;

  /// Since the last barrier: what was touched, and each thread's parts.
  std::vector<Open> open_;
  std::vector<int> loads_;
};

}  // namespace glia::ir
