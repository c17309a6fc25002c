#pragma once

#include "io/elements.hpp"

#include <glia/archive.hpp>
#include <glia/files.hpp>

namespace glia::io {

enum class Format : std::uint8_t { table, npy, npz, idx, safetensors };

/// Looks at the first bytes. Throws for a known format that Glia does not read.
Format detect_format(Source& source);

Table read_table(Source& source, const TableOptions& options);
Tensor read_npy(Source& source, const ElementReader& elements = read_elements);
Tensor read_idx(Source& source, const ElementReader& elements = read_elements);
/// Reads only the array called `only`, unless that is empty.
TensorMap read_npz(const std::string& path, const std::string& only);
Archive read_safetensors(Source& source, const ElementReader& elements = read_elements);

/// As the public functions, from a source that is open already.
TensorMap read_arrays(Source& source, const std::string& only = "",
                      const ElementReader& elements = read_elements);
Tensor read_array(Source& source, const std::string& name);

/// Throws that `path` has no array of that name.
[[noreturn]] void fail_no_array(const std::string& path, const std::string& name,
                                const std::vector<std::string>& present);

/// The name of the one array in an NPY or IDX file.
std::string array_name(const std::string& path);

}  // namespace glia::io
