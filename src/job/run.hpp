#pragma once

#include "job/job.hpp"

#include <memory>

namespace glia {
class SignalWatch;
}

namespace glia::job {

class SharedSamples;

/// Several runs of one job, one after another: an ensemble's members, a sweep's trials, or a
/// population's rounds. They share their samples, and miss no signal between two of them.
class Runs {
 public:
  explicit Runs(JobOptions options);
  ~Runs();
  Runs(const Runs&) = delete;
  Runs& operator=(const Runs&) = delete;

  /// In `folder`, which is empty for none. The task starts from the checkpoint `parent` if the run
  /// has none of its own. `adjust` comes just before training.
  JobResult run(const Config& description, const std::string& folder,
                const std::string& parent = {}, const std::function<void(Job&)>& adjust = {});
  /// All that comes before training, for its checks. It writes nothing.
  Job rehearse(const Config& description);
  bool has_signal() const;

 private:
  JobOptions options_;
  std::unique_ptr<SharedSamples> samples_;
  std::unique_ptr<SignalWatch> signals_;
};

/// Trains the members that [ensemble] asks for, and joins them.
JobResult run_ensemble(const Config& description, const JobOptions& options);

}  // namespace glia::job
