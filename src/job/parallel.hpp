#pragma once

#include "job/job.hpp"

// The section [parallel], which may be null.
namespace glia::job {

/// Throws unless the number of ranks suits the section.
dist::Grid read_grid(const Config* section, const dist::Communicator& world);

/// Leaves the job with only this rank's stage of its model, if the section asks for a pipeline.
void split_model(Job& job, const Config* section);

/// Throws if the job's optimizer cannot do what the section asks.
void spread_optimizer(const Job& job, const Config* section);

}  // namespace glia::job
