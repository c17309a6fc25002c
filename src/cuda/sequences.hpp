#pragma once

#include "core/backend.hpp"

namespace glia::cuda {

/// Launches that follow each other on the stream are replayed as a graph, once they have run twice
/// on the same addresses. It waits for the GPU only to learn whether indices were in range.
void run_sequence(const ir::Sequence& sequence);

}  // namespace glia::cuda
