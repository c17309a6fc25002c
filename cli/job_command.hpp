#pragma once

#include "commands.hpp"

#include <functional>
#include <vector>

// What `train` and `sweep` share.
namespace glia::cli {

void add_job(CLI::App& command, std::string& job, std::vector<std::string>& settings);

/// Returns the exit status that `action` gives. An error on any rank is reported once.
int run_on_ranks(const std::function<int(const dist::Communicator& world)>& action);

}  // namespace glia::cli
