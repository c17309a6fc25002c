#pragma once

#include <glia/tensor.hpp>

#include <optional>

// The norms of [batch, channels, space...], as functions of tensors.
namespace glia::nn {

struct ChannelAffine {
  /// Each has a value for each channel, or is undefined.
  Tensor weight;
  Tensor bias;
  double eps;
};

/// Both are undefined if none are kept.
struct RunningMoments {
  Tensor mean;
  Tensor variance;
};

struct BatchNormResult {
  Tensor values;
  RunningMoments running;
  /// Whether the batch had any values, if that depends on the data or on other ranks.
  Tensor has_values = {};
};

Tensor group_norm(const Tensor& x, std::int64_t groups, const ChannelAffine& affine);

/// With a `momentum`, it uses the batch's own moments, and moves the running ones that far towards
/// them. Without one, it uses the running moments if there are any.
BatchNormResult batch_norm(const Tensor& x, const RunningMoments& running,
                           const ChannelAffine& affine, std::optional<double> momentum);

}  // namespace glia::nn
