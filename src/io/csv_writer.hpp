#pragma once

#include "signature/fields.hpp"

namespace glia::io {

/// A column for each element of a row of `values`.
struct CsvColumns {
  Tensor values;
  /// If given, the values are positions in this list, or -1 where they are missing.
  Names labels = {};
};

std::string csv_header(const Names& names);
/// The tensors have as many rows each. Numbers keep every digit that they have.
std::string csv_rows(std::span<const CsvColumns> columns);

}  // namespace glia::io
