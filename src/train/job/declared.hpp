#pragma once

#include "train/job/column.hpp"

#include <glia/config.hpp>

// Variables that a job only names, since a program will hand in their samples.
namespace glia::job {

/// `shape` is that of one sample.
Column declared_column(const std::string& name, const Shape& shape);
/// Each entry is a name, or a table with `name` and `shape`.
std::vector<Column> declared_columns(const Config& entries);

}  // namespace glia::job
