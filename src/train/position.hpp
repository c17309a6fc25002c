#pragma once

#include <glia/archive.hpp>
#include <glia/train.hpp>

#include "train/scores.hpp"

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

/// How far a run has come, as a checkpoint stores it.
Archive pack_progress(const Position& position, const History& history);
void unpack_progress(const Archive& archive, Position& position, History& history);

}  // namespace glia
