#pragma once

#include <cstdint>

namespace glia {

constexpr std::int64_t ceil_divide(std::int64_t value, std::int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr std::int64_t round_up(std::int64_t value, std::int64_t multiple) {
  return ceil_divide(value, multiple) * multiple;
}

/// A cache line, and the widest vector.
constexpr std::int64_t memory_alignment = 64;

}  // namespace glia
