#pragma once

#include <glia/dist/pipeline.hpp>

namespace glia::dist {

/// Where each stage starts, and the last ends. Every stage has parameters, and shares none.
std::vector<std::int64_t> stage_bounds(const nn::Sequential& model, int stages,
                                       const PipelineOptions& options);

}  // namespace glia::dist
