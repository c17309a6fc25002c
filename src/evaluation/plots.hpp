#pragma once

#include "evaluation/breakdown.hpp"
#include "job/chart.hpp"

namespace glia::evaluation {

/// All charts of a variable but its maps.
std::vector<job::Chart> charts_of(const VariableScores& variable);
/// Of the mean target, the bias and the RMSE, or else of the accuracy. None without a map.
std::vector<job::Chart> maps_of(const VariableScores& variable);

}  // namespace glia::evaluation
