#pragma once

#include <glia/cell.hpp>
#include <glia/ops.hpp>
#include <glia/random.hpp>

#include "core/settings.hpp"

#include <cmath>

// What many layers do with their weights.
namespace glia::nn {

/// Standard normal weights. Unlike draws for samples, they are the same on all ranks.
inline Tensor normal_weights(const Shape& shape) {
  const Setting alone(&Settings::replicas, nullptr);
  return randn(shape);
}

/// Uniform within one over the square root of `fan_in`: PyTorch's default for weights and biases.
inline Parameter uniform_parameter(const Shape& shape, std::int64_t fan_in) {
  const Setting alone(&Settings::replicas, nullptr);
  const double bound = 1 / std::sqrt(static_cast<double>(fan_in));
  return Parameter(rand(shape) * (2 * bound) - bound);
}

/// The cell's value, or an undefined tensor for an undefined cell.
inline Tensor if_any(const Cell& cell) { return cell.defined() ? cell.value() : Tensor(); }

/// A vector, shaped to broadcast along one axis of a tensor of this rank.
inline Tensor along(const Tensor& vector, std::int64_t axis, std::int64_t rank) {
  Shape shape = Shape::filled(axis < 0 ? -axis : rank - axis, 1);
  shape[0] = vector.numel();
  return reshape(vector, shape);
}

/// `x * weight + bias` for vectors along one axis. Either may be undefined.
inline Tensor scale_shift(Tensor x, const Cell& weight, const Cell& bias, std::int64_t axis) {
  if (weight.defined()) x *= along(weight, axis, x.rank());
  if (bias.defined()) x += along(bias, axis, x.rank());
  return x;
}

}  // namespace glia::nn
