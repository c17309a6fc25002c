#pragma once

#include <glia/predict_files.hpp>

#include "data/timeline.hpp"

namespace glia::serve {

/// One of a model's inputs in a forecast's files.
struct ForecastSource {
  /// Where one of `others` is among those of the state, or else their count.
  std::size_t twin_axis(std::size_t own, const ForecastSource& state) const;
  /// Where one of its trajectories lies along one of `others`.
  std::int64_t position_along(std::size_t axis, std::int64_t trajectory) const {
    return trajectory / sizes.range(axis + 1, sizes.size()).numel() % sizes[axis];
  }

  /// As the model has it at one time, and as the files do.
  Field wanted, found = {};
  std::string origin = {};
  /// Its first file, and what that calls it.
  std::shared_ptr<const io::ArrayFile> file = {};
  std::string variable = {};
  /// The dimensions along which trajectories lie.
  std::vector<Signature::Axis> others = {};
  Shape sizes = {};
  /// Empty if it does not change in time.
  std::vector<io::FileTimes> times = {};
  /// Whether it has no times, and may just have been cut out of them with the rest of its file.
  bool is_of_one_moment = false;
  /// That moment, unless copies in several files show that it is static.
  std::vector<io::FileTimes> moment = {};
  /// Empty for a table.
  std::vector<io::FileCount> counts = {};
  /// Takes samples as `times` counts them. Null for the time itself.
  std::function<Tensor(Dataset::Indices)> gather = {};
  /// The times that follow the initial one, and where that is among them.
  io::Stretch stretch = {};
  std::int64_t start = 0;
  /// How many of its times make one of the model's steps.
  std::int64_t stride = 1;
};

/// Finds each input in those of the files that have it, and matches it. The state comes first, and
/// has times even if the files hold only a snapshot.
std::vector<ForecastSource> open_forecast_sources(const Signature& model, const Names& patterns,
                                                  const PredictOptions& options);

}  // namespace glia::serve
