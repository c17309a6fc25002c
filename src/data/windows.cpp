#include "data/windows.hpp"

#include <glia/ops/shaping.hpp>

#include "core/arithmetic.hpp"
#include "signature/rollout.hpp"

#include <algorithm>

namespace glia::io {
namespace {

std::string key_at_step(std::int64_t step, const std::string& name) {
  return step == 1 ? name : "step" + std::to_string(step) + '.' + name;
}

}  // namespace

Windows::Windows(const Timeline& timeline, std::int64_t length, const std::optional<Runs>& kept)
    : stretches_(std::make_shared<const std::vector<Stretch>>(timeline.stretches())),
      length_(length) {
  std::int64_t samples = 0;
  for (const Stretch& stretch : *stretches_) samples += stretch.trajectories * stretch.length();
  std::vector<bool> is_kept(samples, !kept);
  if (kept)
    kept->visit([&](const Run& run) { std::fill_n(is_kept.begin() + run.first, run.size, true); });
  for (const Stretch& stretch : *stretches_) {
    for (std::int64_t trajectory = 0; trajectory < stretch.trajectories; ++trajectory) {
      for (std::int64_t start = 0, end = 0; start < stretch.length(); start = ++end) {
        while (end < stretch.length() && is_kept[stretch.sample(trajectory, end)]) ++end;
        longest_run_ = std::max(longest_run_, end - start);
        if (end - start < length) continue;
        firsts_.push_back({&stretch, trajectory, start});
        starts_.push_back(starts_.back() + end - start - length + 1);
      }
    }
  }
}

Windows::Window Windows::operator[](std::int64_t index) const {
  const auto run = std::ranges::upper_bound(starts_, index) - starts_.begin() - 1;
  Window window = firsts_[run];
  window.start += index - starts_[run];
  return window;
}

std::vector<std::int64_t> Windows::samples(Dataset::Indices indices, const Run& offsets) const {
  std::vector<std::int64_t> all(indices.size() * offsets.size);
  for (std::size_t row = 0; row < indices.size(); ++row) {
    const Window window = (*this)[indices[row]];
    for (std::int64_t i = 0; i < offsets.size; ++i)
      all[i * indices.size() + row] = window.sample(offsets.first + i);
  }
  return all;
}

Tensor as_history(const Tensor& times, std::int64_t history) {
  if (history == 1) return times;
  return transpose(unflatten(times, 0, {history, times.size(0) / history}), 0, 1);
}

Dataset window_batches(const Dataset& times, const Windows& windows, const Signature& signature,
                       std::shared_ptr<const WindowCut> cut) {
  const std::int64_t history = rollout_of(signature).history, most = windows.length() - history;
  if (!cut) cut = std::make_shared<const WindowCut>(WindowCut{most});
  const Names inputs = names_of(signature.inputs), targets = names_of(targets_of(signature));
  const auto load = [=, list = std::make_shared<const Windows>(windows)](Dataset::Indices indices) {
    const std::int64_t rows = std::ssize(indices), steps = cut->steps;
    // Time by time, so that each step's tensors are slices. A file gives a repeated sample once.
    std::vector<std::int64_t> samples(rows * (history + steps));
    for (std::int64_t row = 0; row < rows; ++row) {
      const Windows::Window window = (*list)[indices[row]];
      const std::int64_t skipped = (cut->turn + window.trajectory) % (most - steps + 1);
      for (std::int64_t i = 0; i < history + steps; ++i)
        samples[i * rows + row] = window.sample(skipped + i);
    }
    Batch batch;
    for (const TensorMap::Entry& variable : times.batch(samples)) {
      const std::string& name = variable.first;
      const auto from = [&](std::int64_t first, std::int64_t count) {
        return slice(variable.second, 0, first * rows, (first + count) * rows);
      };
      const bool is_input = std::ranges::count(inputs, name) > 0;
      const bool is_forcing = is_input && std::ranges::count(targets, name) == 0;
      if (is_input && !is_forcing) batch.set(name, as_history(from(0, history), history));
      for (std::int64_t step = 1; step <= steps; ++step) {
        batch.set(key_at_step(step, is_input && !is_forcing ? "target." + name : name),
                  from(history + step - (is_forcing ? 2 : 1), 1));
      }
    }
    return batch;
  };
  return {windows.size(), load};
}

std::vector<Batch> steps_of(const Batch& window) {
  std::vector<Batch> steps(1);
  for (const auto& [key, values] : window) {
    // A variable comes at each step before it comes at the next.
    std::int64_t step = std::ssize(steps) + 1;
    while (!key.starts_with(key_at_step(step, ""))) --step;
    if (step > std::ssize(steps)) steps.emplace_back();
    steps[step - 1].set(key.substr(key_at_step(step, "").size()), values);
  }
  return steps;
}

Streaming streaming_of_windows(const Streaming& times, std::int64_t length) {
  constexpr std::int64_t least_blocks = 4;
  const std::int64_t window = ceil_divide(times.window, length);
  return {std::min(std::max(times.block, length), ceil_divide(window, least_blocks)), window};
}

}  // namespace glia::io
