#include <glia/nn/norms.hpp>

#include "core/fail.hpp"
#include "core/spec.hpp"
#include "nn/builtin.hpp"
#include "nn/channel_norms.hpp"
#include "nn/weights.hpp"

namespace glia::nn {
namespace {

using Integer = std::int64_t;

constexpr double default_eps = 1e-5;
constexpr double default_momentum = 0.1;

struct Defaults {
  const char* affine_key;
  bool affine;
  /// Whether a gain brings a bias with it.
  bool bias;
  bool can_track = false;
};
constexpr Defaults layer_defaults{"elementwise_affine", true, true};
constexpr Defaults rms_defaults{"elementwise_affine", true, false};
constexpr Defaults batch_defaults{"affine", true, true, true};
constexpr Defaults group_defaults{"affine", true, true};
constexpr Defaults instance_defaults{"affine", false, true};

Spec with_options(Spec spec, const NormOptions& options, const Defaults& defaults) {
  if (options.eps) spec.non_negative("eps", *options.eps);
  const bool affine = options.affine.value_or(defaults.affine);
  spec.set(defaults.affine_key, affine).set("bias", options.bias.value_or(affine && defaults.bias));
  const bool tracks = options.track_running_stats.value_or(defaults.can_track);
  if (defaults.can_track) {
    return spec.fraction("momentum", options.momentum.value_or(default_momentum))
        .set("track_running_stats", tracks);
  }
  return spec.require(!tracks, "track_running_stats", "is for batch norm only")
      .require(!options.momentum, "momentum", "is for batch norm only");
}

NormOptions read_options(const Config& config) {
  NormOptions options;
  if (config.contains("eps")) options.eps = config.get<double>("eps");
  for (const char* key : {"affine", "elementwise_affine"}) {
    if (config.contains(key)) options.affine = config.get<bool>(key);
  }
  if (config.contains("bias")) options.bias = config.get<bool>("bias");
  if (config.contains("momentum")) options.momentum = config.get<double>("momentum");
  if (config.contains("track_running_stats")) {
    options.track_running_stats = config.get<bool>("track_running_stats");
  }
  return options;
}

/// The number of last axes, after checking their sizes.
Integer last_axes(const Tensor& x, const Shape& sizes) {
  const Shape& shape = x.shape();
  if (shape.size() < sizes.size() ||
      shape.range(shape.size() - sizes.size(), shape.size()) != sizes) {
    fail("the input's shape {} must end in {}", shape, sizes);
  }
  return std::ssize(sizes);
}

/// The number of points in space, after checking the channels.
Integer points_per_channel(const Tensor& x, Integer channels) {
  if (x.rank() < 2 || x.size(1) != channels) {
    fail("the input must be [batch, {}, ...], not {}", channels, x.shape());
  }
  return x.shape().range(2, x.rank()).numel();
}

ChannelAffine affine_of(const Norm& norm, const NormOptions& options) {
  return {if_any(norm.weight), if_any(norm.bias), options.eps.value_or(default_eps)};
}

Tensor tracked_batch_norm(const Norm& norm, const Tensor& x, const NormOptions& options) {
  const bool tracks = norm.running_mean.defined();
  const bool learns = tracks && norm.training() && !norm.frozen();
  const BatchNormResult result = batch_norm(
      x, tracks ? RunningMoments{norm.running_mean, norm.running_var} : RunningMoments{},
      affine_of(norm, options),
      learns ? std::optional(options.momentum.value_or(default_momentum)) : std::nullopt);
  if (learns) {
    norm.running_mean.assign(result.running.mean);
    norm.running_var.assign(result.running.variance);
    const Buffer& count = norm.num_batches_tracked;
    count.assign(result.has_values.defined() ? where(result.has_values, count + 1, count)
                                             : count + 1);
  }
  return result.values;
}

template <class OverLastAxes>
ModuleType last_axes_type(const char* name) {
  return {name, {"normalized_shape", "eps", "elementwise_affine", "bias"}, [](const Blueprint& b) {
            const char* key = "normalized_shape";
            return OverLastAxes(b.contains(key) ? b.get<Axes>(key) : b.input_size(key, -1),
                                read_options(b));
          }};
}

}  // namespace

Norm::Norm(const Config& config, const Shape& shape, Formula formula)
    : Layer(config), formula_(std::move(formula)) {
  const NormOptions options = read_options(config);
  if (options.affine.value()) weight = Parameter(ones(shape));
  if (options.bias.value()) bias = Parameter(zeros(shape));
}

void Norm::members(Members& members) {
  members.add("weight", weight);
  members.add("bias", bias);
  members.add("running_mean", running_mean);
  members.add("running_var", running_var);
  members.add("num_batches_tracked", num_batches_tracked);
}

LayerNorm::LayerNorm(const Axes& normalized_shape, const NormOptions& options)
    : Layer(with_options(Spec("layer_norm").each_at_least("normalized_shape", normalized_shape, 1),
                         options, layer_defaults),
            normalized_shape, [=](const Norm& norm, const Tensor& x) {
              return layer_norm(x, if_any(norm.weight), if_any(norm.bias),
                                options.eps.value_or(default_eps), last_axes(x, normalized_shape));
            }) {}

RMSNorm::RMSNorm(const Axes& normalized_shape, const NormOptions& options)
    : Layer(with_options(Spec("rms_norm").each_at_least("normalized_shape", normalized_shape, 1),
                         options, rms_defaults),
            normalized_shape, [=](const Norm& norm, const Tensor& x) {
              return rms_norm(x, if_any(norm.weight), if_any(norm.bias), options.eps,
                              last_axes(x, normalized_shape));
            }) {}

BatchNorm::BatchNorm(Integer num_features, const NormOptions& options)
    : Layer(with_options(Spec("batch_norm").at_least("num_features", num_features), options,
                         batch_defaults),
            {num_features}, [=](const Norm& norm, const Tensor& x) {
              points_per_channel(x, num_features);
              return tracked_batch_norm(norm, x, options);
            }) {
  if (!config().get<bool>("track_running_stats")) return;
  running_mean = Buffer(zeros({num_features}));
  running_var = Buffer(ones({num_features}));
  num_batches_tracked = Buffer(scalar(0, DType::int64));
}

void BatchNorm::declare(Traits& traits) const {
  traits.needs_several_samples = !running_mean.defined() || !frozen();
}

GroupNorm::GroupNorm(Integer num_groups, Integer num_channels, const NormOptions& options)
    : Layer(with_options(Spec("group_norm")
                             .at_least("num_groups", num_groups)
                             .at_least("num_channels", num_channels)
                             .divides("num_groups", "num_channels"),
                         options, group_defaults),
            {num_channels}, [=](const Norm& norm, const Tensor& x) {
              points_per_channel(x, num_channels);
              return group_norm(x, num_groups, affine_of(norm, options));
            }) {}

InstanceNorm::InstanceNorm(Integer num_features, const NormOptions& options)
    : Layer(with_options(Spec("instance_norm").at_least("num_features", num_features), options,
                         instance_defaults),
            {num_features}, [=](const Norm& norm, const Tensor& x) {
              if (x.rank() < 3) fail("the input {} has no axis of space", x.shape());
              if (points_per_channel(x, num_features) == 1)
                fail("it needs more than one point in space, and the input is {}", x.shape());
              return group_norm(x, num_features, affine_of(norm, options));
            }) {}

std::vector<ModuleType> norm_types() {
  return {
      last_axes_type<LayerNorm>("layer_norm"),
      last_axes_type<RMSNorm>("rms_norm"),
      {"batch_norm",
       {"num_features", "eps", "momentum", "affine", "bias", "track_running_stats"},
       [](const Blueprint& b) {
         return BatchNorm(b.input_size("num_features", 1), read_options(b));
       }},
      {"group_norm",
       {"num_groups", "num_channels", "eps", "affine", "bias"},
       [](const Blueprint& b) {
         return GroupNorm(b.get<Integer>("num_groups"), b.input_size("num_channels", 1),
                          read_options(b));
       }},
      {"instance_norm",
       {"num_features", "eps", "affine", "bias"},
       [](const Blueprint& b) {
         return InstanceNorm(b.input_size("num_features", 1), read_options(b));
       }},
  };
}

}  // namespace glia::nn
