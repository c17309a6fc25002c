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
  /// Whether the run's model is now that of the epoch that has just ended.
  bool keeps(const Progress& progress) const {
    return !keeps_best || progress.history.best_epoch() + 1 == progress.epoch;
  }

  dist::Grid grid;
  /// The job with its defaults, inferred sizes and absolute paths filled in.
  Config resolved;
  Schema schema;
  /// In a pipeline, only this rank's stage.
  nn::Module model;
  std::optional<dist::Pipeline> pipeline;
  /// Of the whole model.
  std::int64_t parameter_count = 0;
  /// Normalised, as the validation data in the options are.
  Dataset training;
  TrainOptions options;
  std::optional<optim::Optimizer> optimizer;
  /// Whether the run's model is that of its best epoch, rather than of its last.
  bool keeps_best = false;
};

/// Every fault in the description or its files is an `InputError` that says where it is.
Job prepare(const Config& description, const dist::Communicator& world = {});

}  // namespace glia::job
