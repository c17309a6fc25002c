#pragma once

#include "ir/lowering.hpp"
#include "ir/primitive.hpp"

namespace glia::ir {

/// What to divide `x` by, so that its squares neither overflow nor vanish: its greatest size over
/// the axes, or 1 if that is ordinary. It has no history.
Tensor unit_for_squares(const Tensor& x, const Axes& axes);

/// How far `x` is from its mean over the axes, which all three keep with size 1.
struct Deviations {
  Deviations(const Tensor& x, const Axes& axes);

  Tensor mean;
  Tensor unit;
  /// `(x - mean) / unit`
  Tensor scaled;
};

}  // namespace glia::ir
