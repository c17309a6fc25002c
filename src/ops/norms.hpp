#pragma once

#include <glia/tensor.hpp>

namespace glia::ir {

/// The widths of the rows that suit the kernel. It holds one in the first-level cache, and gives it
/// to one thread.
constexpr std::int64_t least_normalized = 16, most_normalized = 4096;

/// The attributes of `normalize`, which takes row-major x [rows, width], a weight and a bias, and
/// of `normalize_backward`, which takes x, the weight and the result's gradient, and gives all
/// three gradients.
struct Normalize {
  double eps;
  /// Whether each row's mean is taken off first.
  bool centres;

  friend bool operator==(const Normalize&, const Normalize&) = default;
};

/// The statistics of each channel of [batch, channels, space...]. They have the rank of `x`.
struct ChannelMoments {
  Tensor mean;
  /// `x - mean`
  Tensor centred;
  Tensor variance;
};

/// Over all axes but the channels'.
ChannelMoments batch_moments(const Tensor& x);

/// Each sample's groups of channels, with mean 0 and variance 1, times `gain` for each channel if
/// that is defined. It keeps the order of `x` in memory.
Tensor group_norm(const Tensor& x, std::int64_t groups, const Tensor& gain, double eps);

}  // namespace glia::ir
