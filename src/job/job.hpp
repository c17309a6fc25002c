#pragma once

#include "train/schema.hpp"

#include <glia/dist/pipeline.hpp>

namespace glia::job {

/// All that a job file asks for, read, checked and ready for `train`.
struct Job {
  /// On all ranks together.
  History train() const;
  /// Of the whole model. Only the root has its state, and all ranks must ask for that.
  Config architecture() const { return pipeline ? pipeline->config() : model.config(); }
  nn::State gather_state() const { return pipeline ? pipeline->gather_state() : model.state(); }
  /// Whether an epoch has just ended, and the run's model is now that of this epoch.
  bool keeps(const Progress& progress) const {
    if (progress.epoch == 0 || progress.history.epochs.size() < progress.epoch) return false;
    return !keeps_best || progress.history.best_epoch() + 1 == progress.epoch;
  }

  dist::Grid grid;
  /// The job with its defaults, inferred sizes and absolute paths filled in.
  Config resolved;
  Schema schema;
  /// One sample's targets as the loss takes them.
  TensorType target_type;
  /// In a pipeline, only this rank's stage.
  nn::Module model;
  std::optional<dist::Pipeline> pipeline;
  /// Of the whole model.
  std::int64_t parameter_count = 0;
  /// For their missing values.
  std::int64_t dropped_samples = 0;
  std::int64_t masked_values = 0;
  /// What makes the run slower than it need be.
  std::vector<std::string> advice;
  /// Normalised, as the validation data in the options are.
  Dataset training;
  TrainOptions options;
  std::optional<optim::Optimizer> optimizer;
  /// Whether the run's model is that of its best epoch, rather than of its last.
  bool keeps_best = false;
  /// Whether there is a checkpoint whenever the run's other files are written.
  bool checkpoints_with_results = false;
  bool logs_to_tensorboard = false;
};

/// Every fault in the description or its files is an `InputError` that says where it is. Its memory
/// budgets hold for the process from now on. The job has checkpoints only if it is given their
/// path.
Job prepare(Config description, const dist::Communicator& world = {},
            const std::string& checkpoint = "", bool resume = false, Device device = {});

/// A job whose samples a program hands in, step by step. It has an optimizer if [train] has any
/// key besides `loss`. `stored` stands for the file that `from` names.
Job prepare_for_arrays(Config description, const Archive* stored = nullptr);

}  // namespace glia::job
