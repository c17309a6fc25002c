#pragma once

#include <glia/archive.hpp>
#include <glia/train.hpp>

namespace glia {

/// The groups and the schedule of a run, as its checkpoint records them.
class StoredRates {
 public:
  /// Keeps references.
  StoredRates(const optim::Optimizer& optimizer, const TrainOptions& options);

  void save(Archive& archive, const optim::RunLength& length, std::int64_t steps_done) const;
  /// Throws if the stored run began with other rates than this one.
  void require_same(const Archive& archive) const;
  /// Sets the schedule that a callback of the stored run had set, if any.
  void restore_schedule(const Archive& archive) const;

 private:
  Config describe(std::int64_t steps) const;

  const optim::Optimizer& optimizer_;
  const TrainOptions& options_;
  /// What the program gave, before any callback.
  std::optional<optim::Schedule> first_schedule_;
};

}  // namespace glia
