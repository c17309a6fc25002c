#pragma once

#include <glia/ops/creation.hpp>

#include <optional>

namespace glia::ir {

/// One element that repeats over the whole shape.
Tensor constant(Scalar value, const TensorType& type);
/// The number in a floating-point constant that has no history.
std::optional<double> constant_value(const Tensor& x);

}  // namespace glia::ir
