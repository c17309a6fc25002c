#pragma once

#include <glia/config.hpp>

#include <string>
#include <vector>

namespace glia::job {

/// A job file, changed by settings such as "train.epochs=5". Each value knows its file and line.
Config read_job_file(const std::string& path, const std::vector<std::string>& settings = {});

/// Where a path points: from the job file's folder, or from the working directory in a setting.
std::string resolve_path(const Config& path);
std::string absolute_path(const std::string& path);

/// Throws for a key that is not `valid`. One that is `planned` gets a message that says so.
void check_keys(const Config& table, const std::vector<std::string>& valid,
                const std::vector<std::string>& planned = {});

/// The items of a list, or a lone value as the only item.
std::vector<Config> one_or_many(const Config& config);

/// A table of tables as a job file.
std::string to_toml(const Config& job);

}  // namespace glia::job
