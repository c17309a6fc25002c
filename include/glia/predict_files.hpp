#pragma once

#include <glia/files.hpp>
#include <glia/predictor.hpp>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)

namespace glia {

struct PredictOptions {
  /// A file whose name ends in .csv, .npy, .h5 or .nc. It is replaced once it is complete.
  std::string out = {};
  /// Without `out`, this gets the predictions as CSV, some whole rows at a time.
  std::function<void(std::string_view)> print = {};
  /// For some of the model's inputs, the array or column to read: {{"temperature", "t2m"}}.
  nn::Named<std::string> arrays = {};
  TableOptions table = {};
};

struct PredictReport {
  std::int64_t samples = 0;
  /// Those with an input outside the ranges of the training data.
  std::int64_t out_of_range = 0;
  /// Those whose outputs are missing, as they lack an input and training dropped such samples.
  std::int64_t incomplete = 0;
  /// The `Table::guesses` of the tables that have any.
  std::vector<std::string> guesses = {};
};

/// Runs a model on the samples in files or patterns, a few megabytes at a time, as `glia predict`
/// does. Every file is matched to the model's signature before the first sample is predicted.
PredictReport predict_files(const Predictor& predictor, const std::vector<std::string>& inputs,
                            const PredictOptions& options);

}  // namespace glia

#pragma GCC visibility pop
