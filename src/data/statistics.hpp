#pragma once

#include <glia/data.hpp>
#include <glia/dist/communicator.hpp>
#include <glia/nn/module.hpp>

#include "data/law_check.hpp"
#include "data/moments.hpp"
#include "signature/codec.hpp"

namespace glia {

/// A field's moments at each position that has statistics of its own: those of its values, and
/// those of what is normalised.
struct Seen {
  std::vector<Moments> raw, mapped;
};

/// Gathers the statistics of a model's fields, a batch at a time, and puts them in its signature.
class Survey {
 public:
  /// The model has a signature.
  explicit Survey(const nn::Module& model);

  /// A tensor for each port, as `Codec::inputs_in` and `targets_in` give them. Either list may be
  /// empty. What is not finite is left out.
  void add(const std::vector<Tensor>& joined_inputs, const std::vector<Tensor>& joined_targets,
           std::int64_t first_sample = 0);
  /// Adds what the other ranks have seen.
  void merge(const dist::Communicator& ranks);

  /// Replaces the ranges, and gives a transform to each field that has none.
  void fit() const;
  /// Throws if the network's last layer cannot reach the targets under the present transforms, or
  /// the bounds or the laws keep it from them.
  void require_reachable() const;
  /// Extends the ranges. The transforms stay, but a constant that has begun to vary gets a scale.
  /// That changes predictions, so unless the model `learns` these samples, constants stay whole.
  void widen(bool learns = true) const;

 private:
  /// The moments of a port's values, and of what is normalised if that is something else.
  struct PortMoments {
    ElementMoments raw;
    std::optional<ElementMoments> mapped;
  };

  /// Settles `per`.
  static std::vector<Seen> by_field(const Side& side, std::vector<Field>& fields,
                                    const std::vector<PortMoments>& ports);
  /// Gives false if it changes nothing.
  bool note_indices(std::vector<Field>& inputs, bool is_first) const;

  nn::Module model_;
  std::shared_ptr<const Codec> codec_;
  /// One for each port.
  std::vector<PortMoments> inputs_, targets_;
  LawCheck laws_;
  /// For each input field, 1 at each index that has occurred.
  std::vector<std::vector<std::uint8_t>> indices_;
};

}  // namespace glia
