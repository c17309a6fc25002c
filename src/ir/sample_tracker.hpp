#pragma once

#include "ir/value.hpp"

#include <optional>
#include <unordered_map>

namespace glia::ir {

/// Entry `i` of the axis belongs to the sample `i / run % count`.
struct SampleAxis {
  /// Empty if the samples come to lie along several axes.
  std::optional<SampleAxis> reshaped(const Shape& from, const Shape& to, std::int64_t count) const;
  friend bool operator==(const SampleAxis&, const SampleAxis&) = default;

  std::int64_t axis, run;
};

/// Follows the axis of the samples through a graph, to see that nothing acts along it.
class SampleTracker {
 public:
  /// The samples lie along the first axis of `starts`. With `by_gradients`, only what gradients
  /// pass through counts, so a sample may meet values that differ with its place in the batch.
  SampleTracker(const Tensors& starts, bool by_gradients);

  /// False if a node on the way to these may mix the samples.
  bool follow_all(const Tensors& results);
  /// The same for one node and these of its inputs. Nodes must come oldest first.
  bool follow(const Node& node, std::span<const Tensor> inputs);
  bool has_samples(const Tensor& x) const { return find(x) != nullptr; }
  bool has_row_per_sample(const Tensor& x) const;

 private:
  SampleTracker(std::int64_t count, bool by_gradients)
      : count_(count), by_gradients_(by_gradients) {}

  bool follow_loop(const Node& node);
  const SampleAxis* find(const Tensor& x) const;
  void note_if_repeated(const Tensor& x);
  bool line_up(std::span<const Tensor> inputs, const SampleAxis& at) const;
  std::optional<SampleAxis> through(const Node& node, std::span<const Tensor> inputs,
                                    std::size_t leader) const;

  std::int64_t count_;
  bool by_gradients_;
  std::unordered_map<const Value*, SampleAxis> axes_;
};

}  // namespace glia::ir
