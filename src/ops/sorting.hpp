#pragma once

#include <cstdint>

namespace glia::ir {

/// The attributes of `sort`, which takes [rows, length] of float32, float64, int32 or int64 to
/// [rows, count]. It is stable, NaN is the greatest value, and -0 equals 0.
struct Sort {
  std::int64_t count;
  bool is_descending;
  /// As int64, in place of the values.
  bool gives_positions;

  friend bool operator==(const Sort&, const Sort&) = default;
};

}  // namespace glia::ir
