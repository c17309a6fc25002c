#pragma once

#include "data/statistics.hpp"
#include "train/encoded.hpp"
#include "train/port_loss.hpp"
#include "train/role.hpp"

namespace glia {

/// Marks a signature's `training` if its scales are only those of a trainer's first batch.
constexpr const char* first_step_key = "has_scales_of_first_step";
/// There too, the seed of a job's random split, which fine-tuning has to draw again.
constexpr const char* split_seed_key = "split_seed";

/// How a batch is held against a model: what its network gets, and what its outputs cost.
class Criterion {
 public:
  using Tensors = std::vector<Tensor>;

  /// A tensor for each port, in the data's own units. A target that does not count is NaN.
  struct Samples {
    Tensors inputs, targets;
  };

  /// Keeps references. With `encoded`, batches are those of `train_encoded`. Throws for a loss
  /// that does not suit the signature.
  Criterion(const Role& role, const TrainOptions& options, const EncodedMetrics* encoded = nullptr);

  /// Null without a signature. Fitting replaces it.
  const Codec* codec() const { return role_.signature ? role_.signature->codec.get() : nullptr; }
  bool is_encoded() const { return encoded_ != nullptr; }
  /// The losses, for comparing runs.
  Config describe() const;
  /// Writes the losses and the settings into the signature and the optimizer, for a later
  /// `Trainer`.
  void record(const optim::Optimizer& optimizer) const;

  /// Needs a signature. Throws, naming the field, for whatever in the batch does not fit it. The
  /// batch of an objective may lack a side that needs no fitting, which is then empty.
  Samples samples_in(const Batch& batch, std::int64_t first_sample = 0) const;
  /// Throws if a loss on logits would get probabilities from this rank's part of the network.
  void require_logits(Tensors inputs) const;

  /// The form that the calls below take: "inputs", "targets", "mask", "inputs_1" and so on.
  Batch encode(const Batch& batch) const;
  static Tensors inputs_in(const Batch& encoded);
  std::size_t count_targets(const Batch& batch) const;
  /// One for each output port, and then the laws' penalties. The name of a single term is empty.
  nn::Named<nn::LossTerm> terms(const Tensors& outputs, const Batch& encoded) const;
  bool has_metrics() const { return is_encoded() ? *encoded_ != nullptr : !!options_.metrics; }
  /// For each port: the prediction and the target as the user's metrics take them, and which of the
  /// target's entries count. If batches come encoded, the metrics themselves.
  TensorMap measure(const Tensors& outputs, const Batch& encoded) const;
  /// The user's, for one of so many ports.
  TensorMap metrics(std::size_t port, std::size_t ports, const Tensor& prediction,
                    const Tensor& target) const;
  /// Where a port's logits have their classes.
  std::int64_t class_axis(std::size_t port, const Tensor& logits) const;
  Device device() const { return role_.model.device(); }

 private:
  /// The weights and the masks. Throws for a key that means nothing, or for uneven rows.
  Batch weights_in(const Batch& batch) const;
  /// What `samples_in` gives for one side of the signature.
  Tensors checked(const Side& side, const Batch& batch, std::int64_t first_sample) const;
  Tensors by_port(const Tensors& outputs, const Batch& encoded) const;
  /// A bool for each target, or undefined if all count.
  Tensor counted(std::size_t port, const Tensor& output, const Batch& encoded) const;
  std::string output_name(std::size_t port) const;
  /// Null beside an objective.
  Config loss_config(std::size_t port) const;

  const Role& role_;
  const TrainOptions& options_;
  const EncodedMetrics* encoded_;
  /// One for each port of a signature, or else one for all outputs. Neither beside an objective.
  std::vector<PortLoss> port_losses_;
  std::optional<nn::Loss> loss_;
};

}  // namespace glia
