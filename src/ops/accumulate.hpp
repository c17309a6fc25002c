#pragma once

#include "ir/primitive.hpp"

namespace glia::ir {

/// The attributes of `accumulate`, which combines each entry of [outer, length, inner] with those
/// before it on the middle axis. The dtype is float32, float64 or int64.
struct Accumulate {
  /// `add` or `multiply`.
  Op combine;
  /// With those after it instead.
  bool is_reversed = false;

  friend bool operator==(const Accumulate&, const Accumulate&) = default;
};

/// `cumprod` by multiplications alone, so that all derivatives are exact at zeros. If `restarts` is
/// defined, it has a bool for each entry on the axis, and a product begins anew where that is true.
Tensor running_product(const Tensor& x, std::int64_t axis, const Tensor& restarts = {});

}  // namespace glia::ir
