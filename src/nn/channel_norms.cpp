#include "nn/channel_norms.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "nn/weights.hpp"
#include "ops/dtypes.hpp"
#include "ops/indexing.hpp"
#include "ops/norms.hpp"
#include "ops/padded_rows.hpp"
#include "ops/replicas.hpp"

namespace glia::nn {
namespace {

using Integer = std::int64_t;

void require_channels(const Tensor& x) {
  if (x.rank() < 2) fail("the input must be [batch, channels, ...], not {}", x.shape());
}

/// As float32 if it is bfloat16, and shaped to broadcast over the channels of `x`.
Tensor per_channel(const Tensor& values, const Tensor& x) {
  if (values.shape() != Shape{x.size(1)})
    fail("an input of {} needs {} values for its channels, not {}", x.shape(), x.size(1),
         values.shape());
  return along(ir::widened(values), 1, x.rank());
}

/// Applies the bias, and gives the dtype of `x`.
Tensor finish_norm(const ChannelAffine& affine, const Tensor& scaled, const Tensor& x) {
  return (affine.bias.defined() ? scaled + per_channel(affine.bias, x) : scaled).to(x.dtype());
}

struct Moments {
  Tensor mean;
  Tensor centered;
  Tensor variance;
  /// What turns that variance into the unbiased one.
  Operand correction;
  /// Whether there were any values, if that depends on the data or on other ranks.
  Tensor has_values = {};
};

/// Over all axes but the channels'.
Moments batch_moments(const Tensor& x, Integer own_count) {
  Axes axes = 0;
  for (Integer axis = 2; axis < x.rank(); ++axis) axes.push_back(axis);
  const std::string too_few = "the statistics of a batch need more than one value per channel";
  const ir::Ranks& ranks = ir::replicas();
  const Tensor is_real = ir::real_entries(x, axes);
  if (!ranks && !is_real.defined()) {
    if (own_count == 1) fail("{}, and the input is {}", too_few, x.shape());
    const auto [batch_mean, centered, variance] = ir::batch_moments(x);
    return {batch_mean, centered, variance, own_count / (own_count - 1.0)};
  }
  const auto total_of = [&](const Tensor& own) { return ranks ? ir::all_reduce(ranks, own) : own; };
  Tensor count = total_of(is_real.defined() ? sum(is_real) * (own_count / is_real.numel())
                                            : scalar(own_count, DType::int64));
  if (own_count < 2 || is_real.defined())
    count = ir::requiring(count, count != 1, "batch_norm: " + too_few);
  const Tensor total = count.to(x.dtype());
  const auto mean_of_all = [&](const Tensor& values) {
    return total_of(sum(values, axes, true)) / maximum(total, 1);
  };
  const Tensor batch_mean = mean_of_all(x);
  const Tensor centered = x - batch_mean;
  return {batch_mean, centered, mean_of_all(square(centered)), total / maximum(total - 1, 1),
          own_count == 0 || is_real.defined() ? count > 0 : Tensor()};
}

RunningMoments moved_towards(const Moments& moments, const RunningMoments& running,
                             double momentum) {
  const NoGrad no_grad;
  const auto moved = [&](const Tensor& old, const Tensor& target) {
    const Tensor value = lerp(ir::widened(old), flatten(target), momentum).to(old.dtype());
    return detach(moments.has_values.defined() ? where(moments.has_values, value, old) : value);
  };
  return {moved(running.mean, moments.mean),
          moved(running.variance, moments.variance * moments.correction)};
}

}  // namespace

Tensor group_norm(const Tensor& x, Integer groups, const ChannelAffine& affine) {
  require_channels(x);
  if (groups < 1 || x.size(1) % groups != 0)
    fail("group_norm: the channels of {} do not make {} equal groups", x.shape(), groups);
  if (!(affine.eps >= 0)) fail("group_norm: eps must not be negative, but is {}", affine.eps);
  const Tensor gain = affine.weight.defined() ? per_channel(affine.weight, x) : Tensor();
  return finish_norm(affine, ir::group_norm(ir::widened(x), groups, gain, affine.eps), x);
}

BatchNormResult batch_norm(const Tensor& x, const RunningMoments& running,
                           const ChannelAffine& affine, std::optional<double> momentum) {
  require_channels(x);
  const Integer count = x.size(0) * x.shape().range(2, x.rank()).numel();
  const auto normalize = [&](const Tensor& centered, const Tensor& variance) {
    Tensor scale = rsqrt(variance + affine.eps);
    if (affine.weight.defined()) scale *= per_channel(affine.weight, x);
    return finish_norm(affine, centered * scale, x);
  };
  const bool tracks = running.mean.defined();
  if (tracks && (!momentum || (!ir::replicas() && count == 0))) {
    return {
        normalize(ir::widened(x) - per_channel(running.mean, x), per_channel(running.variance, x)),
        running, momentum ? scalar(false, DType::boolean, x.device()) : Tensor()};
  }
  const Moments moments = batch_moments(ir::widened(x), count);
  const RunningMoments after =
      tracks && momentum ? moved_towards(moments, running, *momentum) : running;
  return {normalize(moments.centered, moments.variance), after, moments.has_values};
}

}  // namespace glia::nn
