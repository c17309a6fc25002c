#pragma once

#include "io/elements.hpp"
#include "io/foreign_formats.hpp"

#include <glia/archive.hpp>
#include <glia/files.hpp>

struct zip;

namespace glia::io {

enum class Format : std::uint8_t { table, npy, npz, idx, safetensors, hdf5, netcdf, onnx };
constexpr std::string_view array_formats = "NPY, NPZ, IDX, safetensors, HDF5 or NetCDF";

/// The format version of a safetensors file. Only an archive that `migrated` has yet to see keeps
/// it among its texts.
constexpr std::string_view version_key = "glia.version";

/// Looks at the first bytes, by which NetCDF-4 is HDF5. Throws for a known format that Glia does
/// not read.
Format detect_format(Source& source);

/// What a table throws for a cell that `allow_missing` would have let pass.
struct MissingValue : InputError {
  using InputError::InputError;
};

Table read_table(Source& source, const TableOptions& options);
Tensor read_npy(Source& source, const ElementReader& elements = read_elements);
/// As [..., 2].
Tensor read_complex_npy(Source& source);
Tensor read_idx(Source& source, const ElementReader& elements = read_elements);
/// Of `bytes`, which must outlive the result, or if there are none of `file`. `path` is for errors.
std::shared_ptr<zip> open_zip(const std::string& file, std::string_view bytes,
                              const std::string& path);
std::vector<std::string> list_npz(zip& archive, const std::string& path);
Tensor read_npz(zip& archive, const std::string& name, const std::string& path,
                bool is_complex = false);
Archive read_safetensors(Source& source, const ElementReader& elements = read_elements);
/// As one of Glia's model files. catalog.cpp defines it.
Archive read_onnx(Source& source);
/// Of an NPY, IDX, safetensors or ONNX file.
Archive read_contents(Source& source, Format format, const ElementReader& elements);
/// As `load_archive`. The first leaves a checksum as it is.
Archive read_archive(Source& source);
Archive read_checked_archive(Source& source);

/// The name of the one array in an NPY or IDX file.
std::string array_name(const std::string& path);

}  // namespace glia::io
