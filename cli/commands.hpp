#pragma once

#include <glia/dist/grid.hpp>
#include <glia/files.hpp>

#include <string>
#include <vector>

// Each command prints its results on standard output, and throws on failure.
namespace glia::cli {

struct TrainArguments {
  std::string job;
  std::string out;
  std::vector<std::string> settings;
  bool resume = false;
  std::string device = "cpu";
};
/// Returns the exit status, which is not 0 if a signal has stopped it.
int run_train(const TrainArguments& arguments);

struct PredictArguments {
  std::string model;
  std::vector<std::string> inputs;
  std::string out;
  TableOptions table;
  std::string device = "cpu";
};
void run_predict(PredictArguments arguments);

struct InspectArguments {
  std::string file;
  bool json = false;
  TableOptions table;
};
void run_inspect(const InspectArguments& arguments);

struct ExportArguments {
  std::string model;
  std::string out;
  /// Of one sample, for a model whose file does not say.
  std::vector<std::int64_t> shape;
  bool float64 = false;
};
void run_export(const ExportArguments& arguments);

/// For the value of `--device`.
Device device_named(const std::string& name, const dist::Communicator& ranks = {});

/// Throws if standard output cannot take the text.
void print_result(std::string_view text);

}  // namespace glia::cli
