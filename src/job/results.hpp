#pragma once

#include "job/job.hpp"

namespace glia::job {

/// NaN if there is none of that name.
double score_named(const nn::Named<double>& scores, std::string_view name);

/// What a run has achieved. The weights are always of an epoch whose losses and weights were
/// finite.
class Results {
 public:
  static constexpr std::string_view first_columns = "epoch,train_loss,val_loss";

  explicit Results(const Job& job) : job_(job) {}

  /// Keeps them up to date, and in the checkpoint. Every rank needs it, and this must outlive it.
  Callback recorder();

  /// The epoch that the weights come from, counted from 1; 0 until this process has such weights.
  std::int64_t epoch() const { return epoch_; }
  const nn::State& weights() const { return weights_; }
  const std::vector<EpochResult>& epochs() const { return epochs_; }
  /// The header of "metrics.csv", and the row of each epoch.
  const std::vector<std::string>& lines() const { return lines_; }

  JobResult finish(History history) const;

 private:
  /// Catches up with the history, after an epoch or a resume.
  void record(const Progress& progress);
  bool has_whole_model() const { return !job_.pipeline || job_.grid.world().is_root(); }

  const Job& job_;
  std::vector<EpochResult> epochs_;
  /// Those of "metrics.csv" after the losses.
  std::vector<std::string> columns_;
  std::vector<std::string> lines_{""};
  nn::State weights_;
  std::int64_t epoch_ = 0;
};

}  // namespace glia::job
