#pragma once

#include <glia/config.hpp>
#include <glia/files.hpp>
#include <glia/predictor.hpp>

#include <cstdint>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

// Scores a model against the targets in files, as `glia eval` does. "docs/evaluation.md" is the
// manual, and describes the result.
//
//     Config result = evaluate_files("runs/closure", {"2010-*.nc"}, {.by = {"level"}});
//     double error = result["variables"]["heating"].get<double>("rmse");
namespace glia {

struct EvaluationOptions {
  /// Dimensions, variables or columns, each of whose values gets scores of its own.
  std::vector<std::string> by = {};
  /// A variable, "cos(lat)" or "none". Unless set, it is what the model was trained with.
  std::string weight = {};
  /// Selections such as "time=2009..2010".
  std::vector<std::string> where = {};
  /// Without files: "test", "validation" or "training". Unless set, it is the first of the two
  /// held-out parts that the run has.
  std::string part = {};
  /// For a model that steps a state forward: how far to forecast from each time. 0 stands for 1.
  std::int64_t steps = 0;
  /// An HTML file to write. It replaces no file but an earlier report.
  std::string report = {};
  /// For some inputs and targets, the array or column to read: {{"temperature", "t2m"}}.
  nn::Named<std::string> arrays = {};
  TableOptions table = {};
  /// For a model that is given by its path.
  Device device = {};
};

/// `model` is what `load_model` opens, and each of `files` may be a pattern. Without any, `model`
/// must be a run's folder, and a part of its job's data is scored.
Config evaluate_files(const std::string& model, const std::vector<std::string>& files = {},
                      const EvaluationOptions& options = {});
Config evaluate_files(const Predictor& predictor, const std::vector<std::string>& files,
                      const EvaluationOptions& options = {});

/// The result as the tables that `glia eval` prints.
std::string format_evaluation(const Config& result);

}  // namespace glia

#pragma GCC visibility pop
