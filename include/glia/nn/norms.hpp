#pragma once

#include <glia/nn/module.hpp>

#include <optional>

#pragma GCC visibility push(default)

namespace glia::nn {

/// An option that is left out has PyTorch's default for that kind of norm.
struct NormOptions {
  /// 1e-5; for `RMSNorm` the machine epsilon of the input's dtype.
  std::optional<double> eps = {};
  /// Whether there is a gain, `weight`: true except for `InstanceNorm`.
  std::optional<bool> affine = {};
  /// As `affine`; false for `RMSNorm`.
  std::optional<bool> bias = {};
  /// The share of each batch in the running statistics: 0.1. Only `BatchNorm` takes it.
  std::optional<double> momentum = {};
  /// True for `BatchNorm`. The others keep no statistics, and refuse true.
  std::optional<bool> track_running_stats = {};
};

/// What the norms below have in common.
class Norm : public Layer<Norm> {
 public:
  Parameter weight;
  Parameter bias;
  /// These belong to `BatchNorm`.
  Buffer running_mean;
  Buffer running_var;
  Buffer num_batches_tracked;

 protected:
  using Formula = std::function<Tensor(const Norm&, const Tensor&)>;
  Norm(const Config& config, const Shape& shape, Formula formula);

  Tensor forward(const Tensor& x) const override { return formula_(*this, x); }
  void members(Members& members) override;

 private:
  Formula formula_;
};

/// Over the last axes, which have `normalized_shape`.
struct LayerNorm : Layer<LayerNorm, Norm> {
  explicit LayerNorm(const Axes& normalized_shape, const NormOptions& options = {});
};

struct RMSNorm : Layer<RMSNorm, Norm> {
  explicit RMSNorm(const Axes& normalized_shape, const NormOptions& options = {});
};

// These take [batch, channels, space...], with any number of axes of space.

/// Per channel, over the batch and space. In evaluation mode, and while it is frozen, it uses
/// the running statistics and leaves them as they are.
struct BatchNorm : Layer<BatchNorm, Norm> {
  explicit BatchNorm(std::int64_t num_features, const NormOptions& options = {});

 protected:
  void declare(Traits& traits) const override;
};

/// Per sample and group of channels.
struct GroupNorm : Layer<GroupNorm, Norm> {
  GroupNorm(std::int64_t num_groups, std::int64_t num_channels, const NormOptions& options = {});
};

/// Per sample and channel, over space.
struct InstanceNorm : Layer<InstanceNorm, Norm> {
  explicit InstanceNorm(std::int64_t num_features, const NormOptions& options = {});
};

}  // namespace glia::nn

#pragma GCC visibility pop
