#pragma once

#include <glia/config.hpp>

#include "core/private_api.hpp"

#include <fmt/format.h>

#include <string>
#include <vector>

// Reading the values of a job, and writing one.
namespace glia::job {

/// Where a path points, as `JobOptions::base` describes it.
std::string resolve_path(const Config& path, const std::string& base);
std::string absolute_path(const std::string& path);

/// `parent` with `value` at a dotted `path` below it. A number in the path picks from a list.
Config with_setting(Config parent, std::string_view path, const Config& value);
bool is_from_command_line(const Config& value);

/// Throws for a key that is not `valid`, and for anything but a table.
void check_keys(const Config& table, const std::vector<std::string>& valid);
/// The same for the top level of a job, whose version it checks too.
void check_sections(const Config& job, std::vector<std::string> valid);
const Config& required_section(const Config& job, const char* name);

/// The fallback gets the table's origin.
Config value_or(const Config& table, std::string_view key, Config fallback);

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

/// The text of a job file.
GLIA_PRIVATE_API std::string to_toml(const Config& job);

}  // namespace glia::job
