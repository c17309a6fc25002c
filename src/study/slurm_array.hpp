#pragma once

#include <cstdint>
#include <string>

namespace glia::study {

/// Outside an array it is the only one.
struct ArrayTask {
  std::int64_t position = 0;
  std::int64_t count = 1;
};

/// How many tasks this process's Slurm array has.
std::int64_t slurm_array_size();
/// The tasks of an array with gaps do not know each other's numbers, and so sign up in `folder`.
ArrayTask slurm_array_task(const std::string& folder);

}  // namespace glia::study
