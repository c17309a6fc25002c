#pragma once

#include "io/array_file.hpp"
#include "io/array_writer.hpp"
#include "io/netcdf_writer.hpp"

namespace glia::io {

/// What the library in hdf5/ offers, under the symbol `glia_hdf5_module`.
struct Hdf5Module {
  /// Tells NetCDF-4 from other HDF5 itself.
  std::shared_ptr<ArrayFile> (*open)(const std::string& path, bool is_classic_netcdf);
  /// `path` is for errors.
  FileLayout (*lay_out)(const ArrayTypes& arrays, const std::string& path);
  NetcdfLayout (*lay_out_netcdf)(const NetcdfHeader& header, const std::string& path);
};

/// Loads it on the first call. If that fails, the error names `path`, which needs it.
const Hdf5Module& hdf5_module(const std::string& path);

}  // namespace glia::io
