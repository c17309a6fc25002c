#pragma once

#include <glia/train.hpp>

namespace glia::job {

/// The identity of the "run" and the "signature" in a checkpoint's header. Null for an empty path.
/// Only the root reads the file.
Config read_checkpoint_header(const std::string& path, const dist::Communicator& ranks);

/// Such a run has to go on as it began: it sorts a pattern's files by their bytes, and its cosine
/// falls once in each epoch.
bool began_in_format_1(const Config& header);
/// Records that in the run's later checkpoints.
Callback format_1_marker();

}  // namespace glia::job
