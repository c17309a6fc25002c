#pragma once

#include <glia/job.hpp>

namespace glia::job {

/// Learns the targets of each sample from its inputs.
JobTask supervised_task();

}  // namespace glia::job
