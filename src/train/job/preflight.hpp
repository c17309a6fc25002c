#pragma once

#include "train/job/column.hpp"
#include "train/job/job.hpp"

// Finds faults that would otherwise show only in the middle of training.
namespace glia::job {

/// Requires whole numbers that the model's first embedding has rows for.
void check_indices(const Column& input, const nn::Module& model);

/// Requires that the model takes a batch of the job's size, and the loss takes its output.
void check_step(const Job& job, const Config& description);

}  // namespace glia::job
