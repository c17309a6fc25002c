#pragma once

#include "ir/primitive.hpp"

namespace glia::ir {

/// The attributes of `reduce`, which takes [outer, length, inner] to [outer, 1, inner].
struct Reduce {
  /// `add`, `minimum` or `maximum`.
  Op combine;
  std::int64_t length;

  friend bool operator==(const Reduce&, const Reduce&) = default;
};

}  // namespace glia::ir
