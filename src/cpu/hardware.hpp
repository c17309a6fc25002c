#pragma once

#include <cstdint>

namespace glia::cpu {

/// What kernels and barriers are fitted to. No sum's order depends on it, so neither does a result.
struct Hardware {
  /// A core's second-level cache.
  std::int64_t cache_bytes = 512 * 1024;
  /// The cores that share a last-level cache, and so hear from each other soonest.
  int neighbours = 8;
};

/// The first call takes milliseconds.
const Hardware& hardware();

}  // namespace glia::cpu
