#pragma once

#include "study/swept_key.hpp"

#include <optional>

namespace glia::study {

/// [sweep.population].
struct Population {
  std::int64_t every_epochs = 0;
  /// The share of the members that take over from others after each round.
  double replace = 0.25;
  double perturb = 0.2;
};

/// A job's [sweep], read and checked as far as that needs no data.
struct Plan {
  explicit Plan(const Config& description);

  /// The job of a trial.
  Config job_with(const Config& settings) const;
  /// A stream for each purpose, so that no draw depends on how many others there are.
  Generator generator_for(const std::string& purpose) const;

  const Config section;
  /// The rest of the job.
  const Config job;
  std::vector<SweptKey> keys;
  /// For each trial, a table of its values by `SweptKey::name`.
  std::vector<Config> trials;
  std::string rank_by;
  bool maximizes = false;
  std::optional<Population> population;
};

}  // namespace glia::study
