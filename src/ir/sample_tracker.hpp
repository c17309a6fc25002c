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
  /// The samples lie along the first axis of `starts`. With `allows_positions`, a sample may meet
  /// values that differ with its place in the batch, if they come from no other sample.
  SampleTracker(const Tensors& starts, bool allows_positions);

  /// False if the node may mix the samples in these inputs. Nodes must come oldest first.
  bool follow(const Node& node, std::span<const Tensor> inputs);
  bool has_samples(const Tensor& x) const { return find(x) != nullptr; }
  bool has_row_per_sample(const Tensor& x) const;

 private:
  const SampleAxis* find(const Tensor& x) const;
  void note_if_repeated(const Tensor& x);
  bool line_up(std::span<const Tensor> inputs, const SampleAxis& at) const;
  std::optional<SampleAxis> through(const Node& node, std::span<const Tensor> inputs,
                                    std::size_t leader) const;

  std::int64_t count_;
  bool allows_positions_;
  std::unordered_map<const Value*, SampleAxis> axes_;
};

}  // namespace glia::ir
