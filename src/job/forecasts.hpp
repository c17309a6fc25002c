#pragma once

#include <glia/predictor.hpp>

#include "data/timeline.hpp"
#include "job/samples.hpp"

// Samples as times of trajectories.
namespace glia::job {

/// The time is the last sample dimension, or a table's column. Throws as `io::Timeline` does.
/// A trajectory ends where one of a table's columns among `sample_dims` changes, or the `group` of
/// "validation" or "test" in `split`, which may be a job.
io::Timeline timeline_of(const Samples& samples, const Signature::Rollout& rollout,
                         const Names& sample_dims, const Config& split);

/// One step of some forecasts.
struct Lead {
  /// From 1.
  std::int64_t step = 0;
  /// All outputs, the state at the start, and this step's forcings.
  TensorMap predicted = {}, persistence = {}, forcings = {};
  /// For each row, the sample that is predicted, as `Column::rows` counts them.
  std::vector<std::int64_t> samples = {};
};

/// Forecasts from every kept time that has the model's history and `steps` successors, a few
/// megabytes at a time. The samples are matched to the model. Throws if there is no such time.
void visit_forecasts(const Predictor& predictor, const Samples& samples, std::int64_t steps,
                     const std::function<void(const Lead&)>& visit);

}  // namespace glia::job
