#include "study/slurm_array.hpp"

#include "core/fail.hpp"
#include "job/run_folder.hpp"

#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <optional>

namespace glia::study {
namespace {

std::optional<std::int64_t> array_variable(std::string_view suffix) {
  const std::string name = fmt::format("SLURM_ARRAY_{}", suffix);
  const char* given = std::getenv(name.c_str());
  if (given == nullptr || *given == '\0') return {};
  const std::string_view text = given;
  std::uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end())
    fail<InputError>("{} must be a whole number, not '{}'", name, text);
  return number;
}

/// Only one task can create a link, also on NFS, and a requeued one finds its own again.
std::int64_t sign_up(const std::string& folder, std::int64_t id, std::int64_t count) {
  namespace fs = std::filesystem;
  const fs::path places =
      fs::path(folder) / fmt::format(".array-{}-{}", array_variable("JOB_ID").value_or(0), count);
  job::create_folder(places);
  for (std::int64_t position = 0; position < count; ++position) {
    const fs::path place = places / std::to_string(position);
    std::error_code error;
    fs::create_symlink(std::to_string(id), place, error);
    if (error && error != std::errc::file_exists)
      fail("{}: cannot make a link: {}; use an array without gaps", place.string(),
           error.message());
    if (fs::read_symlink(place) == std::to_string(id)) return position;
  }
  fail<InputError>("the array has {} tasks, but as many others have signed up in {}", count,
                   places.string());
}

}  // namespace

std::int64_t slurm_array_size() {
  if (!array_variable("TASK_ID")) return 1;
  const std::int64_t count = array_variable("TASK_COUNT").value_or(0);
  if (count == 0) fail<InputError>("SLURM_ARRAY_TASK_ID is set, but SLURM_ARRAY_TASK_COUNT is not");
  return count;
}

ArrayTask slurm_array_task(const std::string& folder) {
  const std::int64_t count = slurm_array_size(), id = array_variable("TASK_ID").value_or(0);
  if (count == 1) return {};
  const std::int64_t first = array_variable("TASK_MIN").value_or(0);
  const std::int64_t span = array_variable("TASK_MAX").value_or(first) - first;
  // With a step above 1, a list such as 0,1,4 could not be told from 0,2,4 by all of its tasks.
  if (span == count - 1 && id >= first && id <= first + span) return {id - first, count};
  return {sign_up(folder, id, count), count};
}

}  // namespace glia::study
