#pragma once

#include <glia/config.hpp>
#include <glia/files.hpp>

#include <string>

#pragma GCC visibility push(default)

namespace glia {

/// Describes a data file, a model, a checkpoint or a run's folder, as `glia inspect --json` does.
Config inspect_file(const std::string& path, const TableOptions& table = {});
/// Such a description as aligned text, which is safe to print on a terminal.
std::string format_inspection(const Config& report);

}  // namespace glia

#pragma GCC visibility pop
