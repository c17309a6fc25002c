#pragma once

#include "io/rows.hpp"

#include <glia/files.hpp>

namespace glia::io {

/// Which fields are the header, and which are data.
struct TableLayout {
  bool has_header = false;
  /// One for each column from `first_column` on.
  std::vector<std::string> names;
  std::size_t first_row = 0;
  std::size_t first_column = 0;
  char decimal = '.';
  /// Where rows of empty cells count: each of the table's rows among the `Rows`, or `empty_row`.
  /// Otherwise they follow each other from `first_row` on, and this is empty.
  std::vector<std::size_t> row_order;
  static constexpr std::size_t empty_row = SIZE_MAX;
};

/// Throws where the file allows two readings, or a row does not fit the others.
TableLayout find_layout(const Rows& rows, const TableOptions& options, const std::string& path);
/// The layout of rows that continue a table.
TableLayout continue_layout(TableLayout earlier, const Rows& rows, const TableOptions& options,
                            const std::string& path);

}  // namespace glia::io
