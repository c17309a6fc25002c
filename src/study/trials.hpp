#pragma once

#include <glia/sweep.hpp>

#include "job/run.hpp"
#include "study/plan.hpp"

namespace glia::study {

/// One process's part in a sweep.
class Trials {
 public:
  /// Keeps references. Throws if the folder is another sweep's, or if a value fits no trial.
  Trials(const Plan& swept, const SweepOptions& given);

  /// Whether it falls to this process to run the trial at that position.
  bool is_own(std::size_t position) const { return position % processes_ == process_; }
  /// Runs the trial unless it has finished, and records the result, or the failure. The last two
  /// arguments are those of `Runs::run`.
  void run(Trial trial, const Config& description, const std::string& parent = {},
           const std::function<void(job::Job&)>& adjust = {});
  /// Waits for all ranks, and says whether a signal has come to any.
  bool meet() const;
  /// What all ranks return in the end.
  SweepResult finish(const std::vector<Trial>& trials) const;
  void log(const std::string& line) const;

  const Plan& plan;
  const SweepOptions& options;

 private:
  Config rehearse_values();
  Config rehearse(const Config& settings);
  void require_same_sweep();

  job::Runs runs_;
  std::size_t process_ = 0, processes_ = 1;
  /// Whether the samples stay in their files, so that each rehearsal has to read them all.
  bool is_streamed_ = false;
  std::int64_t split_block_ = 0;
};

SweepResult run_population(Trials& trials);

}  // namespace glia::study
