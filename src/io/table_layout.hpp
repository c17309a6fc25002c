#pragma once

#include "io/rows.hpp"

#include <glia/files.hpp>

#include <map>

namespace glia::io {

/// Which fields are the header, and which are data.
struct TableLayout {
  bool has_header = false;
  /// One for each column from `first_column` on.
  std::vector<std::string> names;
  /// As in `TableHeader`.
  std::string first_alias = {};
  /// The comments and titles above the data that are not its header, by line.
  std::map<std::int64_t, std::string> preamble = {};
  std::size_t first_row = 0;
  std::size_t first_column = 0;
  /// 0 while no number shows it. A number with a mark is then ambiguous.
  char decimal = 0;
  /// What was worked out, as far as it is not so in plain CSV.
  std::vector<std::string> guesses;
  /// Each of the table's rows among the `Rows`, or for a row of empty cells its line, negated. If
  /// there is no such row, they follow each other from `first_row` on, and this is empty.
  std::vector<std::int64_t> row_order;
};

/// Throws where the file allows two readings, or a row does not fit the others.
TableLayout find_layout(const Rows& rows, const TableOptions& options, const std::string& path);
/// Throws if one of the rows at a table's end sums up the others.
void refuse_totals(const Rows& rows, const TableLayout& layout, const std::string& path);
/// The layout of rows that continue a table.
TableLayout continue_layout(TableLayout earlier, const Rows& rows, const std::string& path);

}  // namespace glia::io
