#pragma once

#include <glia/forecast.hpp>

#include "serve/forecast_sources.hpp"

namespace glia::serve {

/// The initial state and the forcings of a forecast. Each comes from whichever files have it, and
/// is found there by its time, so the forcings may lie in longer files than the state.
class ForecastInputs {
 public:
  /// Throws an `InputError` unless the files fit the model, and have all that the steps need.
  ForecastInputs(const Signature& model, const Names& patterns, const ForecastOptions& options);

  /// The state comes first, and its first field gives the trajectories.
  const std::vector<ForecastSource>& sources() const { return sources_; }
  const ForecastSource& leader() const { return sources_[0]; }
  /// The times of the initial state and of each step, or else the steps' numbers.
  const Signature::Axis& times() const { return times_; }
  bool is_dated() const { return clock_.has_times() && clock_.step() > 0; }
  std::string describe_start() const {
    return clock_.describe(leader().stretch.times[leader().start]);
  }
  /// "step 3 (2000-01-04)"
  std::string describe_step(std::int64_t step) const;

  /// For some of the trajectories. The forcings are those after so many steps.
  TensorMap state(const io::Run& trajectories) const;
  TensorMap forcings(const io::Run& trajectories, std::int64_t step) const;

 private:
  double initial_time(const std::string& text) const;
  void locate(ForecastSource& source, double time, std::int64_t steps) const;
  void require_moment(const ForecastSource& source, double time) const;
  void list_times(double time, std::int64_t steps);
  Tensor read(const ForecastSource& source, const io::Run& trajectories, std::int64_t step) const;

  const Signature model_;
  const Signature::Rollout rollout_;
  std::vector<ForecastSource> sources_;
  /// That of the first field.
  io::Timeline clock_;
  Signature::Axis times_;
};

}  // namespace glia::serve
