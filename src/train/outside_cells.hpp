#pragma once

#include "train/criterion.hpp"

namespace glia {

/// The cells that training uses beside the model's: the optimizer's other parameters, and whatever
/// the loss of a batch reads or assigns, such as a `Buffer`, a teacher's weights or a `Generator`.
/// They have no names, so they go by the order of their first use. All ranks make each call.
class OutsideCells {
 public:
  /// Keeps references to the first four.
  OutsideCells(const Role& role, const Criterion& criterion, const optim::Optimizer& optimizer,
               const TrainOptions& options, const Dataset& data);

  /// The root gets its own values, and those of each rank that has others.
  TensorMap gather() const;
  /// Takes all that `gather` gave on so many ranks. Throws unless it fits.
  void restore(const TensorMap& gathered, std::int64_t ranks) const;

 private:
  std::vector<Parameter> find() const;
  void compute_loss() const;

  const Role& role_;
  const Criterion& criterion_;
  const optim::Optimizer& optimizer_;
  const TrainOptions& options_;
  /// Empty where the loss is Glia's own code, or is spread over stages.
  Batch batch_;
};

}  // namespace glia
