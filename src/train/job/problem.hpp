#pragma once

#include "train/job/job.hpp"

namespace glia::job {

/// Fills in the job's model, schema and data sets from [data], [validation] and [model]. These
/// depend on each other: the data give the model's sizes, and the model the data's layout. The
/// job's loss and seed must be set. Without a `dtype`, a loaded model keeps its own.
void set_up_problem(Job& job, const Config& description, std::optional<DType> dtype);

/// The same without files, and so with a normalisation that changes nothing, unless `from` has one.
void set_up_for_arrays(Job& job, const Config& description, std::optional<DType> dtype,
                       const Archive* stored);

}  // namespace glia::job
