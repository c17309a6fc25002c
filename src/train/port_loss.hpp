#pragma once

#include <glia/nn/losses.hpp>
#include <glia/nn/module.hpp>

#include "signature/codec.hpp"

namespace glia {

/// What stands for an objective where a loss is recorded.
constexpr const char* objective_name = "an objective";

/// What one of a network's outputs costs, when each of its fields has a loss and a weight.
class PortLoss {
 public:
  /// With one loss for all fields, or else with those that they name.
  PortLoss(const PortCodec& port, const std::optional<nn::Loss>& for_all);

  /// One loss, or a table by target.
  Config describe(const PortCodec& port) const;
  /// Of the first field.
  const Config& config() const { return losses_[0].config(); }
  /// For the port's gathered output and its encoded targets.
  nn::LossTerm term(const PortCodec& port, const Tensor& output, const Tensor& targets,
                    const LossOptions& options) const;

 private:
  /// The loss of each element of joined samples. `counts` is what each counts for.
  Tensor losses_by_field(const PortCodec& port, const Tensor& prediction, const Tensor& targets,
                         const Tensor& counts) const;

  /// One for each field.
  std::vector<nn::Loss> losses_;
  /// Otherwise the first serves for the whole port.
  bool is_by_field_ = false;
};

/// Throws unless the port's losses take a batch of such encoded targets.
void check_loss(const PortCodec& port, const Tensor& targets, DType weights);

/// The loss of each law that has a penalty, under its name.
nn::Named<nn::LossTerm> penalties(const Codec& codec, const std::vector<Tensor>& gathered,
                                  const Batch& encoded);

}  // namespace glia
