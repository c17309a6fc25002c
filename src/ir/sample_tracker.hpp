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
  enum class Counts : std::uint8_t {
    /// A sample's results must not even depend on its place in the batch.
    places,
    /// They may, but not on the values of other samples.
    values,
    /// As `values`, but only where gradients pass.
    gradients
  };

  /// The samples lie along the first axis of `starts`.
  SampleTracker(const Tensors& starts, Counts counts);

  /// False if a node on the way to these may mix the samples.
  bool follow_all(const Tensors& results);
  /// The same for one node and these of its inputs. Nodes must come oldest first.
  bool follow(const Node& node, std::span<const Tensor> inputs);
  bool has_samples(const Tensor& x) const { return find(x) != nullptr; }
  bool has_row_per_sample(const Tensor& x) const;

 private:
  SampleTracker(std::int64_t count, Counts counts) : count_(count), counts_(counts) {}

  bool follow_loop(const Node& node);
  const SampleAxis* find(const Tensor& x) const;
  void note_if_repeated(const Tensor& x);
  bool line_up(std::span<const Tensor> inputs, const SampleAxis& at) const;
  std::optional<SampleAxis> through(const Node& node, std::span<const Tensor> inputs,
                                    std::size_t leader) const;
  std::optional<SampleAxis> through_indices(const Node& node, std::span<const Tensor> inputs) const;

  std::int64_t count_;
  Counts counts_;
  /// Of a loop's body: older nodes belong to what is around it.
  std::uint64_t first_serial_ = 0;
  std::unordered_map<const Value*, SampleAxis> axes_;
};

}  // namespace glia::ir
