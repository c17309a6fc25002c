#pragma once

#include <atomic>
#include <cstdint>

namespace glia::memory {

/// The bytes that a tier holds, the most that it has held, and the most that it may.
struct Meter {
  void add(std::int64_t change) {
    const std::int64_t now = bytes.fetch_add(change, std::memory_order_relaxed) + change;
    for (std::int64_t seen = peak; seen < now && !peak.compare_exchange_weak(seen, now);) {
    }
  }
  bool has_room(std::int64_t more) const { return budget == 0 || more <= budget - bytes; }

  std::atomic<std::int64_t> bytes = 0;
  std::atomic<std::int64_t> peak = 0;
  std::atomic<std::int64_t> budget = 0;
};

}  // namespace glia::memory
