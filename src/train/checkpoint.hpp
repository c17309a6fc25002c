#pragma once

#include "train/claim.hpp"
#include "train/outside_cells.hpp"
#include "train/passes.hpp"
#include "train/position.hpp"
#include "train/run_average.hpp"
#include "train/stored_rates.hpp"

namespace glia {

/// A run's checkpoint file. All ranks make each call; only the root touches the file.
class Checkpoint {
 public:
  /// Keeps references to the first five. `samples` comes from `describe_data`. Throws if the
  /// file is not this run's to write.
  Checkpoint(const Role& role, const Criterion& criterion, const optim::Optimizer& optimizer,
             const TrainOptions& options, const RunAverage& average, const Dataset& data,
             Config samples);

  void save(const optim::RunLength& length, const Position& position, const History& history);
  /// Restores the run, or gives false if there is no file. Throws if the file is damaged, is from
  /// another run, or has gone past the run's length.
  bool load(const optim::RunLength& length, Position& position, History& history);
  /// Restores what the program may have changed during the run: the frozen parts, the modes, the
  /// schedule and the outside cells. It follows `on_start`, which sets these up as at first.
  void finish_loading();

 private:
  void adopt_signature(const Archive& archive) const;
  void require_same_data(const Archive& archive) const;

  const Role& role_;
  const Criterion& criterion_;
  const optim::Optimizer& optimizer_;
  const TrainOptions& options_;
  const RunAverage& average_;
  StoredRates rates_;
  std::optional<OutsideCells> outside_;
  /// What `load` leaves for `finish_loading`.
  Archive unfinished_;
  std::int64_t earlier_ranks_ = 0;
  /// All that must be as it was for a run to go on.
  Config identity_;
  /// The fingerprint of each part of the data. Only the root has these two.
  Config samples_ = Config::table();
  std::optional<Claim> claim_;
};

/// The counts are those of all ranks together.
Config describe_data(const Dataset& data, std::int64_t training, std::int64_t validation);

/// Puts the optimizer and the settings that a file holds into the model's signature.
void adopt_training(const nn::Module& model, const Archive& archive, const std::string& path);

}  // namespace glia
