#pragma once

#include <glia/tensor_map.hpp>

#include "core/output_file.hpp"

namespace glia::io {

using ArrayTypes = std::vector<std::pair<std::string, TensorType>>;

/// A file that is a header, and then the elements of each array in one run.
struct FileLayout {
  std::string header;
  std::vector<std::uint64_t> offsets;
};

std::string npy_header(const TensorType& array, bool is_complex = false);

/// Writes an NPY or HDF5 file some rows at a time. bfloat16 is written as float32.
class ArrayWriter {
 public:
  enum class Kind : std::uint8_t { npy, hdf5 };

  /// An NPY file takes one array.
  ArrayWriter(const std::string& path, Kind kind, ArrayTypes arrays);

  /// The next rows of each array, in their order.
  void append(const TensorMap& rows);
  /// Replaces the file. Throws unless the arrays got all their rows.
  void commit();

 private:
  std::string path_;
  ArrayTypes arrays_;
  FileLayout layout_;
  /// The elements of each array so far.
  std::vector<std::int64_t> written_;
  OutputFile file_;
};

}  // namespace glia::io
