#pragma once

#include <cstdint>

namespace glia::io {

/// The least size of an open NetCDF file that holds all that its header describes, or 0 for
/// NetCDF-4. The library reads zeros past the end of a classic file, and reports nothing.
double least_classic_size(int file);

}  // namespace glia::io
