#pragma once

#include "io/elements.hpp"

#include <glia/data.hpp>

#include <cstdio>

namespace glia::io {

/// An array that stays in its file, from which single rows are read.
class StoredArray {
 public:
  /// The arrays of an NPY, IDX or safetensors file. None if it is compressed or column-major.
  static std::vector<std::pair<std::string, StoredArray>> find_in(const std::string& path);

  const Shape& shape() const { return shape_; }
  /// Entries of the first axis.
  Tensor rows(Dataset::Indices indices) const;

 private:
  class Rows;

  std::string path_;
  std::shared_ptr<std::FILE> file_;
  std::uint64_t offset_;
  Shape shape_;
  const Encoding* encoding_;
  std::endian order_;
};

}  // namespace glia::io
