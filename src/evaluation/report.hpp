#pragma once

#include "evaluation/breakdown.hpp"

namespace glia::evaluation {

/// Only so many variables get charts, so that the page stays small.
constexpr std::size_t most_charted_variables = 24;

/// Throws if a report at this path would replace anything but another one.
void require_free_for_report(const std::string& path);

/// One HTML page that needs no other file and no script. `run` is a run's folder, or empty.
std::string report_of(const Config& evaluation, const std::vector<VariableScores>& variables,
                      const std::string& run);

}  // namespace glia::evaluation
