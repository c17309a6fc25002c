#pragma once

#include <glia/predict_files.hpp>
#include <glia/predictor.hpp>

#include <cstdint>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

// Running a model forward, whose signature has a `rollout`. "docs/rollouts.md" is the manual.
namespace glia {

/// Some trajectories, which each step takes further from its own predictions.
///
///     Forecast forecast(Predictor("runs/channel"), {{"height", height}});
///     for (const Tensor& wind : winds) height = forecast.step({{"wind", wind}})["height"];
class Forecast {
 public:
  /// The state is as the model takes it: a row for each trajectory, with any history.
  Forecast(const Predictor& predictor, const TensorMap& state);
  /// Starts from another state, and keeps what has been compiled.
  void restart(const TensorMap& state);

  /// Takes the other inputs at the time where the step begins, and gives all outputs at its end.
  /// Each member of an ensemble goes on from its own state, and these are their mean and spread.
  TensorMap step(const TensorMap& forcings = {});
  /// A bool for each trajectory: whether its state, and the forcings of its last step, lie within
  /// the ranges of the training data.
  Tensor in_range() const;

 private:
  Predictor whole_;
  std::vector<Predictor> members_;
  std::vector<TensorMap> states_;
  TensorMap forcings_;
};

struct ForecastOptions : PredictOptions {
  std::int64_t steps = 1;
  /// The time of the initial state, as a date or a number. Without coordinates it is a position,
  /// from 0. It may also be "last". Unless set, it is the first time that has the model's history.
  std::string start = {};
};

struct ForecastReport {
  std::int64_t trajectories = 0;
  /// The time of the initial state.
  std::string start = {};
  /// How many of them have stopped being finite, and have left the ranges of the training data.
  std::int64_t not_finite = 0, out_of_range = 0;
  /// What `glia predict` reports, with the first step at which each of those happened.
  std::vector<std::string> notes = {};
};

/// Runs all trajectories in these files or patterns forward, as `glia predict --steps` does. It
/// writes each step as it comes.
ForecastReport forecast_files(const Predictor& predictor, const std::vector<std::string>& inputs,
                              const ForecastOptions& options);

}  // namespace glia

#pragma GCC visibility pop
