#pragma once

#include "ir/primitive.hpp"

#include <optional>
#include <string>

namespace glia::ir {

struct Node;

/// The attributes of `check_indices`, which copies int64 values that are all in [first, end).
struct GLIA_PRIVATE_API IndexRange {
  std::int64_t first;
  std::int64_t end;
  /// The error for any other value, which takes the place of a "{}". Its position takes that of a
  /// "{sample}".
  std::string complaint;

  /// Whether only one value passes, as in `requiring`.
  bool is_requirement() const { return end == first + 1; }
  [[noreturn]] void refuse(std::int64_t value, std::int64_t position, const Shape& shape) const;
  friend bool operator==(const IndexRange&, const IndexRange&) = default;
};

/// The least and the greatest value that each element can have, in row-major order.
struct IndexBounds {
  std::vector<std::int64_t> least, most;
};

/// Follows sums, products and views of int64 constants and of checked indices, which is how
/// `gather` and `vmap` make flat positions. Empty for anything else.
std::optional<IndexBounds> bounds_of(const Tensor& indices);

/// The integers or bools `x`, with the promise that each sample's results would be the same with
/// `stand_in`, of the same type. So a loop may ask whether any sample goes on, and still count as
/// keeping the samples apart.
Tensor as_good_as(const Tensor& stand_in, const Tensor& x);
/// The stand-in if the node is such a promise, or else null.
const Tensor* stand_in_of(const Node& node);

}  // namespace glia::ir
