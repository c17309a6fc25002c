#pragma once

#include "job/sources.hpp"

#include <glia/evaluation.hpp>

namespace glia::evaluation {

/// A section like a job's [data] that finds the model's fields in some files or patterns. It sets
/// the paths and the other files of `reading`.
Config section_for(const Signature& model, const Names& files, const EvaluationOptions& options,
                   job::SourceOptions& reading);

}  // namespace glia::evaluation
