#pragma once

#include "job/sources.hpp"

// From the entries of `inputs` and `targets` to columns.
namespace glia::job {

/// The columns and their grid, which are neither paired, selected nor scanned yet.
Samples open_variables(const Config& section, const SourceOptions& options);

/// The section's own, or else its parent's.
const Config* setting_of(const Config& section, const SourceOptions& options, const char* key);
/// The file or pattern of an entry.
const Config& file_of(const Config& entry, const Config& section);
/// Those of a `sample_dims`, with axis numbers as text.
Names dimension_names(const Config& dims, bool may_be_none = false);

}  // namespace glia::job
