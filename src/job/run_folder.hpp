#pragma once

#include "job/results.hpp"
#include "train/claim.hpp"

#include <chrono>

namespace glia::job {

/// The files of one run.
class RunFolder {
 public:
  /// Throws if another run has the folder, or has left files in it that this one is not to resume.
  /// Nothing is written before the first result, so a run that ends sooner, in whatever way, leaves
  /// it free for another try.
  RunFolder(std::string folder, const Job& job, const Results& results);
  ~RunFolder();
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;

  static std::string checkpoint_in(const std::string& folder);
  /// Leaves a run's records without its large files.
  static void remove_weights(const std::string& folder);

  /// Keeps the files up to date. It comes after the results' recorder, and this must outlive it.
  Callback writer();
  /// Brings the files up to the last recorded epoch.
  void flush();
  std::string model_path() const;

 private:
  std::string path(std::string_view file) const;
  void require_free();
  /// Comes before each write. Throws if the folder is no longer this run's.
  void write_job();

  std::string folder_;
  const Job& job_;
  const Results& results_;
  /// The folder, open and locked.
  int lock_ = -1;
  std::optional<Claim> claim_;
  bool has_written_job_ = false;
  bool replaces_job_ = false;
  std::size_t written_epochs_ = 0;
  std::chrono::steady_clock::time_point next_write_;
};

/// The files of an ensemble's run, beside the folders of its members.
class EnsembleFolder {
 public:
  /// Throws as `RunFolder` does. `first_member` is that member's folder.
  EnsembleFolder(const std::string& folder, bool resumes, const std::string& first_member);

  /// Returns the path of the model.
  std::string write(const JobResult& result);

 private:
  std::string folder_;
  Claim claim_;
};

/// Returns `folder`.
const std::string& create_folder(const std::string& folder);

}  // namespace glia::job
