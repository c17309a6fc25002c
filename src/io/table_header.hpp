#pragma once

#include "io/rows.hpp"

#include <glia/files.hpp>

namespace glia::io {

/// What stands above a table's data.
struct TableHeader {
  /// The line that has the names, or 0.
  std::int64_t line = 0;
  bool is_comment = false;
  /// One for each column, and empty for a column without one.
  std::vector<std::string> names;
  /// The first name with the comment's mark, as in "% clay", or without it if `names` has kept it.
  std::string first_alias = {};
  /// How many rows at the top are titles.
  std::size_t titles = 0;
  std::size_t first_row = 0;
};

/// Throws where the file allows two readings. There must be a row.
TableHeader find_header(const Rows& rows, const TableOptions& options, const std::string& path);

}  // namespace glia::io
