#pragma once

#include "train/schema.hpp"

#include <glia/train.hpp>

namespace glia::job {

/// All that a job file asks for, read, checked and ready for `train`.
struct Job {
  /// The job with its defaults, inferred sizes and absolute paths filled in.
  Config resolved;
  Schema schema;
  nn::Module model;
  /// Normalised, as the validation data in the options are.
  Dataset training;
  TrainOptions options;
  std::optional<optim::Optimizer> optimizer;
  /// Whether the run's model is that of its best epoch, rather than of its last.
  bool keeps_best = false;
};

/// Every fault in the description or its files is an `InputError` that says where it is.
Job prepare(const Config& description);

}  // namespace glia::job
