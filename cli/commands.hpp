#pragma once

#include <glia/dist/grid.hpp>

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

/// For the value of `--device`.
Device device_named(const std::string& name, const dist::Communicator& ranks = {});

/// Throws if standard output cannot take the text.
void print_result(std::string_view text);

}  // namespace glia::cli
