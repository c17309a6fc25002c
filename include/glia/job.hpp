#pragma once

#include <glia/train.hpp>
#include <glia/trainer.hpp>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)

// Jobs say what to learn from which data. "docs/job-file.md" is the manual. Every fault in a job or
// in its files is an `InputError` that says where it is.
namespace glia {

/// A job file, changed by settings such as "train.epochs=5". Each value knows its file and line.
Config read_job(const std::string& path, const std::vector<std::string>& settings = {});
/// The same from its text, which errors call by `name`.
Config parse_job(std::string_view text, const std::string& name = "job");

struct JobOptions {
  /// The run's folder. Without one, no file is written.
  std::string out = {};
  /// Where the job's relative paths start. Unless set, that is the folder of the job file for its
  /// own values, and the working directory for all others.
  std::string base = {};
  /// Goes on from the checkpoint in `out`, if there is one.
  bool resume = false;
  Device device = {};
  /// All of them must run the job together.
  dist::Communicator ranks = {};
  std::vector<Callback> callbacks = {};
  /// Gets what `glia train` reports, a line at a time, on the root alone.
  std::function<void(const std::string& line)> log = {};
  /// As in `CheckpointOptions`. It needs `out`.
  bool on_signal = false;
};

struct JobResult {
  /// With its signature, in evaluation mode. Of a pipeline's ranks, only the root gets it.
  nn::Module model;
  History history;
  /// The job with its defaults, inferred sizes and absolute paths filled in.
  Config job;
  /// The epoch that the weights come from, counted from 1: the best with early stopping, and else
  /// the last. It is 0 if none has ended.
  std::int64_t epoch = 0;
  /// That epoch's losses and metrics, and the same as a header and a row of "metrics.csv".
  nn::Named<double> scores = {};
  std::string scores_csv = {};
};

/// Does what `glia train` does. It prints nothing, and leaves the default generator, the memory
/// budgets and the signal handlers as it found them. With [ensemble], the losses and scores are the
/// means of the members' own, and `scores_csv` has a row for each member.
JobResult run_job(const Config& job, const JobOptions& options = {});

/// For samples that a program hands in step by step. The description is the text of a job whose
/// [data] only names and shapes the fields. It leaves the default generator alone.
Trainer make_trainer(const std::string& description);

/// What a task starts from. The default generator is the job's own, and has the job's seed.
struct TaskContext {
  /// Where a path among the job's values points.
  std::string path(const Config& value) const;

  const Config& job;
  const JobOptions& options;
  std::uint64_t seed = 0;
  /// Of the weights, if the job asks for one.
  std::optional<DType> dtype = {};
  /// The checkpoint that the run goes on from, or empty.
  std::string checkpoint = {};
};

/// What a task makes of a job.
struct TaskSetup {
  /// What the run trains and saves.
  nn::Module model;
  Dataset training;
  /// The task sets the validation data, any objective, metrics or callbacks, and in
  /// `checkpoint.identity` what must not change in a resume. The run sets the rest.
  TrainOptions options = {};
  /// Whether the batches have been through the signature already, as "inputs", "targets" and so on.
  /// They then go to `model.without_signature()`, whose outputs these metrics get.
  bool is_encoded = false;
  std::function<TensorMap(const std::vector<Tensor>& outputs, const Batch&)> encoded_metrics = {};
  /// Turns an epoch's metrics into columns of "metrics.csv", after those of the loss's terms.
  /// Without it, each metric that is one number becomes "val_<name>".
  std::function<nn::Named<double>(const TensorMap& metrics)> summarize = {};
  /// The task's sections for the run's "job.toml", with defaults and absolute paths filled in.
  Config resolved = {};
  /// Lines for the log, before the first step.
  std::vector<std::string> notes = {};
};

/// A kind of job, which `task = "<name>"` at the top of a job file chooses.
struct JobTask {
  std::string name;
  /// Those that it reads, beside [train], [parallel], [checkpoint] and [memory].
  std::vector<std::string> sections;
  std::function<TaskSetup(const TaskContext&)> prepare;
  /// A promise that it draws nothing but weights from the default generator, and splits its data by
  /// `TaskContext::seed`. Otherwise a run with a `run_seed` prepares it twice: once for the data,
  /// and once for the first weights.
  bool draws_only_weights = false;
};

void register_task(JobTask task);
/// A registered task, such as "supervised", for one of your own to build on.
JobTask find_task(const std::string& name);

}  // namespace glia

#pragma GCC visibility pop
