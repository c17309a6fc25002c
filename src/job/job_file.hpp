#pragma once

#include <glia/config.hpp>

#include <fmt/format.h>

#include <string>
#include <vector>

namespace glia::job {

/// A job file, changed by settings such as "train.epochs=5". Each value knows its file and line.
Config read_job_file(const std::string& path, const std::vector<std::string>& settings = {});

/// The same from its text, which errors call by `name`.
Config parse_job(std::string_view text, const std::string& name);

/// Where a path points: from the job file's folder, or from the working directory in a setting.
std::string resolve_path(const Config& path);
std::string absolute_path(const std::string& path);

/// Throws for a key that is not `valid`, and for anything but a table.
void check_keys(const Config& table, const std::vector<std::string>& valid);

/// A number, which may be absent but not below `least`.
template <class T>
T at_least(const Config& table, const char* key, T least, T fallback) {
  if (!table.contains(key)) return fallback;
  const T value = table.get<T>(key);
  if (!(value >= least)) {
    table[key].refuse(fmt::format("'{}' must be at least {}, not {}", key, least, value));
  }
  return value;
}

/// The items of a list, or a lone value as the only item.
std::vector<Config> one_or_many(const Config& config);

/// A table of tables as a job file.
std::string to_toml(const Config& job);

}  // namespace glia::job
