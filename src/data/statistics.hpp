#pragma once

#include <glia/data.hpp>
#include <glia/dist/communicator.hpp>
#include <glia/nn/module.hpp>

#include "data/moments.hpp"
#include "signature/codec.hpp"

namespace glia {

/// Gathers the statistics of a model's fields, a batch at a time, and puts them in its signature.
class Survey {
 public:
  /// The model has a signature.
  explicit Survey(const nn::Module& model);

  /// A tensor for each port, as `Codec::inputs_in` and `targets_in` give them. Either list may be
  /// empty. What is not finite is left out.
  void add(const std::vector<Tensor>& joined_inputs, const std::vector<Tensor>& joined_targets);
  /// Adds what the other ranks have seen.
  void merge(const dist::Communicator& ranks);

  /// Replaces the ranges, and gives a transform to each field that has none.
  void fit() const;
  /// Throws if the network's last layer cannot reach the targets under the present transforms.
  void require_reachable() const;
  /// Extends the ranges. The transforms stay, but a constant that has begun to vary gets a scale.
  /// That changes predictions, so unless the model `learns` these samples, constants stay whole.
  void widen(bool learns = true) const;

 private:
  /// Gives false if it changes nothing.
  bool note_indices(std::vector<Field>& inputs, bool is_first) const;

  nn::Module model_;
  std::shared_ptr<const Codec> codec_;
  /// One for each port.
  std::vector<ElementMoments> inputs_, targets_;
  /// For each input field, 1 at each index that has occurred.
  std::vector<std::vector<std::uint8_t>> indices_;
};

}  // namespace glia
