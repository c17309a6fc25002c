#pragma once

#include <glia/archive.hpp>
#include <glia/data.hpp>
#include <glia/optim/averaging.hpp>
#include <glia/trainer.hpp>

#include <functional>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace glia {

namespace dist {
class Pipeline;
}
struct TrainOptions;

struct EpochResult {
  /// The mean over the epoch's samples, each as it was when its batch was trained on.
  double train_loss = 0;
  /// Unset without validation data.
  std::optional<double> val_loss = {};
  /// In float64: the means of named terms, as "train_loss.<term>" and "val_loss.<term>", and those
  /// of `TrainOptions::metrics` over the validation data.
  TensorMap metrics = {};

  /// What early stopping and the best model go by.
  double monitored_loss() const { return val_loss.value_or(train_loss); }
};

/// Seconds spent, and the work done in them.
struct Timing {
  double loading = 0;
  double compute = 0;
  /// Waiting for other ranks.
  double communication = 0;
  double validation = 0;
  /// On all ranks together.
  std::int64_t samples = 0;
  /// On this rank. Scaled from the first batch's count; 0 if the step is not compiled.
  double flops = 0;

  double gflops() const { return compute > 0 ? flops / compute / 1e9 : 0; }
};

struct History {
  /// One for each optimizer step.
  std::vector<double> batch_losses;
  std::vector<EpochResult> epochs;
  /// Since training started or was resumed.
  Timing timing;
  /// Whether a signal or `Progress::interrupt` ended it early. A checkpoint then has all that is
  /// needed to go on.
  bool interrupted = false;
  /// The best of the first `count` epochs, which `train` notes so that they need no second look.
  struct {
    std::size_t count = 0;
    std::size_t best = 0;
  } compared = {};

  /// The position in `epochs` of the first with the least monitored loss.
  std::size_t best_epoch() const;
};

/// What a callback sees. The history includes the step or epoch that has just ended.
struct Progress {
  const nn::Module& model;
  const History& history;
  optim::RunLength length;
  /// Both count from 1.
  std::int64_t epoch = 0;
  std::int64_t step = 0;
  /// Set this, on any rank, to end training. The epoch is still validated and reported.
  bool stop = false;
  /// All that take part. Each runs its own callbacks, and has the same losses in its history.
  dist::Communicator ranks = {};
  /// Null unless `model` is a stage of this.
  const dist::Pipeline* pipeline = nullptr;
  /// Set this, on any rank, for a checkpoint after this step or epoch.
  bool checkpoint = false;
  /// What `train` was given.
  const Dataset* data = nullptr;
  const TrainOptions* options = nullptr;
  const optim::Optimizer* optimizer = nullptr;
  /// Set this, on any rank, to leave off as after a signal: with a checkpoint if there is a path,
  /// and without validation or `on_end`.
  bool interrupt = false;

  /// Of the whole run, whose last may be cut short.
  std::int64_t total_epochs() const {
    return (length.total_steps - 1) / length.steps_per_epoch + 1;
  }
};

struct Callback {
  using Hook = std::function<void(Progress&)>;

  Hook on_step = {};
  Hook on_epoch = {};
  /// Not after an interruption.
  Hook on_end = {};
  /// Before the first step. The progress is that of the checkpoint, if one was resumed.
  Hook on_start = {};
  /// For state that the history does not hold. All callbacks share the archive, so each needs names
  /// of its own. What the first of the data-parallel ranks saves, all get back.
  std::function<void(Archive&)> on_save = {};
  std::function<void(const Archive&)> on_resume = {};
  /// A promise that it changes nothing that an objective or a loader reads, and calls no library
  /// that a loader calls. Streamed data are then read on during `on_step`.
  bool is_passive = false;
};

/// Stops once the monitored loss has not fallen by more than `min_delta` for `patience` epochs.
Callback early_stopping(std::int64_t patience, double min_delta = 0);
/// Leaves the model, and any other parameters of the optimizer, as they were after the best epoch.
Callback keep_best();
/// Saves the model after each epoch that is the best so far, unless an earlier run has left a
/// better one there. Throws if the two runs cannot be compared. Of several ranks, the root
/// writes.
Callback save_best(std::string path);
/// Prints a line per epoch, and the timing at the end. Of several ranks, only the root does.
Callback log_epochs(std::ostream& out);
/// Writes each step's loss, and each epoch's losses and one-number metrics, for TensorBoard.
Callback log_tensorboard(std::string folder);

/// "epoch 3/5  train_loss 0.3121  val_loss 0.3563" for the epoch that has just ended.
std::string describe_losses(const Progress& progress);
/// "loading 0.40 s, compute 11.20 s (58.0 GFLOP/s), communication 0.00 s, validation 0.50 s"
std::string describe_timing(const Timing& timing);

/// When to save all that is needed to go on exactly. The root writes the file, and replaces the one
/// before it only when the new one is on disk.
struct CheckpointOptions {
  /// Without one there are no checkpoints.
  std::string path = {};
  /// 0 is never. With none of them set, it is every epoch. There is always one at the end.
  std::int64_t every_epochs = 0;
  std::int64_t every_steps = 0;
  double every_minutes = 0;
  /// Goes on from the file if it exists, which is otherwise refused. Throws, naming the change, if
  /// the model, the optimizer, the samples or an option other than the run's length has changed.
  bool resume = false;
  /// While training runs, SIGTERM, SIGUSR1 or SIGINT on any rank makes all write a checkpoint and
  /// return. A second SIGINT ends the process.
  bool on_signal = false;
  /// A table of whatever else must not change, such as the version of the data.
  Config identity = {};
};

struct TrainOptions {
  /// Training ends at whichever limit comes first; 0 is none. With neither it takes one epoch.
  std::int64_t epochs = 0;
  std::int64_t steps = 0;
  std::int64_t batch_size = 32;
  /// Compares each output with its targets, in batches as `Trainer` takes them. Under a signature
  /// both are normalised. Unless set, it is the one that the signature records, or else the
  /// cross-entropy for labels and the mean squared error for the rest.
  std::optional<nn::Loss> loss = {};
  /// In place of `loss`. It gets each batch as the data set gives it.
  Objective objective = {};
  Dataset validation = {};
  /// For the validation data, in their own units.
  Metrics metrics = {};
  /// Stands in for the optimizer's schedule during this call, whose steps its time counts.
  std::optional<optim::Schedule> schedule = {};
  /// The largest norm of a step's gradients; 0 is no limit.
  double clip_norm = 0;
  /// Batches per optimizer step.
  std::int64_t accumulate = 1;
  bool shuffle = true;
  /// For the order of the samples. Unless set, it is drawn from the default generator.
  std::optional<std::uint64_t> seed = {};
  /// Switch this off for an objective whose shapes or branches depend on values.
  bool compile = true;
  std::vector<Callback> callbacks = {};
  /// For training and validation. Unless set, it is that of the caller's `PrecisionScope`.
  std::optional<Precision> precision = {};
  /// With several ranks: whether each has samples of its own, or all have the same data sets.
  /// Either way `batch_size` counts the samples of all.
  bool local_data = false;
  CheckpointOptions checkpoint = {};
  /// Averages the weights over the steps. Validation and `on_epoch` then see the means, and the
  /// model ends with them.
  std::optional<optim::AverageOptions> average = {};
};

/// Trains on every sample in every epoch. A step whose loss or gradient is not finite is undone,
/// and throws with the cause. The model's signature is first fitted to the data, or has its ranges
/// widened if it is fitted already.
History train(const nn::Module& model, const Dataset& data, const optim::Optimizer& optimizer,
              const TrainOptions& options = {});

/// The optimizer steps that `train` would take, for a schedule.
optim::RunLength run_length(const nn::Module& model, const Dataset& data,
                            const TrainOptions& options);

/// The outputs for samples along the first axis, in evaluation mode and without history. The
/// samples pass through the model `batch_size` at a time, unless they may act on each other.
Tensor predict(const nn::Module& model, const Tensor& samples, std::int64_t batch_size = 256);
/// The same for one sample without the batch axis.
Tensor predict_one(const nn::Module& model, const Tensor& sample);

}  // namespace glia

#pragma GCC visibility pop
