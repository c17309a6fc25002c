#pragma once

#include "train/passes.hpp"

namespace glia {

/// Where training stands, beyond what its history shows.
struct Position {
  /// For the order of the samples.
  std::uint64_t seed = 0;
  /// Whether an epoch has begun and is not yet in the history. The rest describes that epoch.
  bool is_within_epoch = false;
  std::int64_t batches = 0;
  Losses loss = {};
};

/// A run's checkpoint file. All ranks make each call; only the root touches the file.
class Checkpoint {
 public:
  /// Keeps references to the first four. `samples` comes from `describe_data`.
  Checkpoint(const Role& role, const Criterion& criterion, const optim::Optimizer& optimizer,
             const TrainOptions& options, Config samples);

  void save(const Position& position, const History& history) const;
  /// Restores all that `save` saw, or gives false if there is no file. Throws if the file is
  /// damaged, is from another run, or has gone past the run's length.
  bool load(const optim::RunLength& length, Position& position, History& history) const;

 private:
  void adopt_signature(const Archive& archive) const;

  const Role& role_;
  const Criterion& criterion_;
  const optim::Optimizer& optimizer_;
  const TrainOptions& options_;
  /// All that must be as it was for a run to go on.
  Config identity_;
};

/// The counts are those of all ranks together.
Config describe_data(const Dataset& data, std::int64_t training, std::int64_t validation);

/// Puts the optimizer and the settings that a file holds into the model's signature.
void adopt_training(const nn::Module& model, const Archive& archive, const std::string& path);

}  // namespace glia
