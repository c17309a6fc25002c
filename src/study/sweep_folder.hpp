#pragma once

#include <glia/sweep.hpp>

#include "study/plan.hpp"

// The files through which the processes of a sweep know of each other's work.
namespace glia::study {

/// What the trials in the folder have in common, or null for a folder without any.
Config read_record(const std::string& folder);
/// Unless another process has been first. Either way it returns what the folder now has.
Config create_record(const std::string& folder, const Config& record);

/// Sets the trial's state and results from its folder.
void read_result(Trial& trial);
void write_result(const Trial& trial);
void remove_result(const Trial& trial);

/// Ranks the trials as their folders now have them.
SweepResult ranked_results(std::vector<Trial> trials, const Plan& plan);
/// The same, and it writes "sweep.csv" and the link "best".
SweepResult write_ranking(const std::string& folder, const std::vector<Trial>& trials,
                          const Plan& plan);

constexpr const char* lineage_file = "lineage.csv";

}  // namespace glia::study
