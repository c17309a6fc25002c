#pragma once

#include <glia/sweep.hpp>

#include "study/plan.hpp"

namespace glia::study {

/// The trials' positions, with the best first. Ties keep their order.
std::vector<std::size_t> ranking_of(const std::vector<Trial>& trials, const Plan& plan);

/// These two take trials that are in that order.
std::string ranked_table(const std::vector<Trial>& trials, const Plan& plan);
std::string ranked_csv(const std::vector<Trial>& trials, const Plan& plan);

/// A comma and a field for each swept key, with its value or else its name.
std::string csv_settings(const Plan& plan, const Config* settings = nullptr);

}  // namespace glia::study
