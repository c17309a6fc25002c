#pragma once

#include <glia/memory.hpp>

#include "core/private_api.hpp"

namespace glia::memory {

/// Under a budget, waits until `bytes` fit beside what other threads' turns have claimed. A thread
/// claims all that it will pin before it pins any, so no two wait for each other's memory.
/// A turn within another of the same thread, or of no bytes, starts at once.
class GLIA_PRIVATE_API Turn {
 public:
  Turn(Tier tier, std::int64_t bytes);
  ~Turn();
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  /// Whether this thread has one.
  static bool is_taken();

 private:
  Tier tier_;
  /// -1 if this turn has no effect.
  std::int64_t claim_ = -1;
};

}  // namespace glia::memory
