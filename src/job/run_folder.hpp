#pragma once

#include "job/job.hpp"

#include <chrono>

namespace glia::job {

/// The files of one run. They always describe an epoch whose losses and weights were finite.
class RunFolder {
 public:
  /// Throws if another run has the folder, or has left files in it that this one is not to resume.
  /// Nothing is written before the first result, so a run that ends sooner, in whatever way, leaves
  /// it free for another try.
  RunFolder(std::string folder, const Job& job);
  ~RunFolder();
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;

  static std::string checkpoint_in(const std::string& folder);

  /// Keeps the files up to date, and their state in the checkpoint. This must outlive it.
  Callback recorder();
  /// Brings the files up to the last recorded epoch.
  void flush();

  std::string model_path() const;
  /// The epoch that the model comes from, counted from 1; 0 until this process has such weights.
  std::int64_t model_epoch() const { return model_epoch_; }
  /// That epoch's row of metrics.csv, with its header.
  std::string model_metrics() const;

 private:
  std::string path(std::string_view file) const;
  void require_free();
  void write_job();
  /// Catches up with the history, after an epoch or a resume.
  void record(const Progress& progress);
  void save_state(Archive& archive);

  std::string folder_;
  const Job& job_;
  /// The folder, open and locked.
  int lock_ = -1;
  bool has_written_job_ = false;
  bool replaces_job_ = false;
  std::string header_;
  std::vector<std::string> rows_;
  std::vector<double> train_losses_;
  std::vector<double> val_losses_;
  nn::State weights_;
  std::int64_t model_epoch_ = 0;
  std::size_t written_rows_ = 0;
  std::chrono::steady_clock::time_point next_write_;
};

}  // namespace glia::job
