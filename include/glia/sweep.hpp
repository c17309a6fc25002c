#pragma once

#include <glia/job.hpp>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

// Sweeps run a job with many settings, and rank the results. "docs/sweeps.md" is the manual.
namespace glia {

struct SweepOptions {
  /// The sweep's folder, which is required. A sweep goes on from what it finds there.
  std::string out;
  /// These four are as in `JobOptions`, for each trial.
  std::string base = {};
  Device device = {};
  std::vector<Callback> callbacks = {};
  bool on_signal = false;
  /// They share the trials, and all must see the folder.
  dist::Communicator ranks = {};
  /// Whether to run only this task's share of the trials, if it is one of a Slurm array.
  bool follows_slurm_array = false;
  /// Gets a line or two about each trial, on the rank that runs it.
  std::function<void(const std::string& line)> log = {};
};

struct Trial {
  enum class State : std::uint8_t { finished, pending, failed };

  std::string name;
  /// That of its run, which `load_model` takes.
  std::string folder;
  /// A table of its value for each swept key.
  Config settings;
  State state = State::pending;
  /// As in `JobResult`.
  std::int64_t epoch = 0;
  nn::Named<double> scores = {};
  /// Why it has failed.
  std::string error = {};
};

struct SweepResult {
  /// The best first. Those that have failed come last.
  std::vector<Trial> trials;
  /// The same as aligned text.
  std::string table;
  /// Whether a signal has ended it early.
  bool interrupted = false;
};

/// Does what `glia sweep` does, for a job with a [sweep] section.
SweepResult run_sweep(const Config& job, const SweepOptions& options);

}  // namespace glia

#pragma GCC visibility pop
