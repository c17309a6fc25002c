#pragma once

#include <cstdint>
#include <string_view>

// `take` picks rows of [outer, size, inner] by a vector of checked indices, and `scatter_add` sums
// rows into that shape; its attribute is the `size`. Their inputs are row-major.
namespace glia::ir {

/// The attributes of `check_indices`, which copies int64 indices that are all in [0, size).
struct IndexRange {
  /// A literal, for the error.
  std::string_view operation;
  std::int64_t size;

  friend bool operator==(const IndexRange&, const IndexRange&) = default;
};

}  // namespace glia::ir
