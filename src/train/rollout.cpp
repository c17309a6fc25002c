#include <glia/ops.hpp>
#include <glia/rollout.hpp>

#include "core/fail.hpp"
#include "core/settings.hpp"
#include "data/windows.hpp"
#include "nn/signed.hpp"
#include "signature/rollout.hpp"
#include "signature/transform.hpp"

#include <cmath>

namespace glia {
namespace {

/// The noise goes where the normalisation does, so that a logarithm still gets positive values.
Tensor with_noise(const Field& field, Tensor state, double noise) {
  const Transform transform(field);
  if (!is_floating(state.dtype()) || transform.is_monotonic()) state = state.to(DType::float64);
  Tensor draws = noise * randn(state.shape()).to(state.device()).to(state.dtype());
  if (!field.scale.empty())
    draws *= tensor(field.scale, statistics_shape(field)).to(state.dtype()).to(state.device());
  return transform.invert(transform.apply(state) + draws);
}

}  // namespace

Dataset windows(const nn::Module& model, const Dataset& times, std::int64_t steps,
                const std::vector<std::int64_t>& lengths) {
  const Signature& signature = nn::codec_of(model).signature;
  if (steps < 1) fail<InputError>("windows: there must be at least 1 step, not {}", steps);
  std::vector<io::FileTimes> trajectories;
  std::int64_t total = 0;
  for (const std::int64_t length : lengths.empty() ? std::vector{times.size()} : lengths) {
    if (length < 0) fail<InputError>("windows: a trajectory has the length {}", length);
    trajectories.push_back({.count = length});
    total += length;
  }
  if (total != times.size())
    fail<InputError>("windows: the lengths add up to {}, but there are {} times", total,
                     times.size());
  const io::Windows all(io::Timeline(trajectories), rollout_of(signature).history + steps);
  if (all.size() == 0) {
    fail<InputError>("windows: each needs {} times, but the longest trajectory has {}",
                     all.length(), all.longest_run());
  }
  const Dataset data = io::window_batches(times, all, signature);
  const std::optional<Streaming>& streaming = times.streaming();
  return streaming ? data.streamed(io::streaming_of_windows(*streaming, all.length())) : data;
}

Objective rollout_objective(const nn::Module& model, double noise) {
  rollout_of(nn::codec_of(model).signature);
  if (!(noise >= 0 && std::isfinite(noise)))
    fail<InputError>("the noise must be at least 0, not {}", noise);
  return [model, noise](const Batch& window) {
    const Signature& signature = nn::codec_of(model).signature;
    const bool is_noisy = noise > 0 && !Settings::current().evaluates;
    TensorMap state, totals;
    for (const Field& field : signature.inputs) {
      if (!is_state(signature, field)) continue;
      state.set(field.name,
                is_noisy ? with_noise(field, window[field.name], noise) : window[field.name]);
    }
    std::vector<Batch> steps = io::steps_of(window);
    for (Batch& batch : steps) {
      for (const auto& [name, values] : state) batch.set(name, values);
      TensorMap predictions;
      for (const auto& [name, term] : loss_terms(model, batch, &predictions))
        totals.set(name, totals.contains(name) ? totals[name] + term : term);
      state = advanced(signature, state, predictions);
    }
    TensorMap means;
    for (const auto& [name, total] : totals) means.set(name, total / std::ssize(steps));
    return means;
  };
}

}  // namespace glia
