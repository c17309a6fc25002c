#pragma once

#include "io/rows.hpp"

#include <glia/files.hpp>

#include <cmath>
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
  bool mentions_comments = false;
  /// Each of the table's rows among the `Rows`, or for a row of empty cells its line, negated. If
  /// there is no such row, they follow each other from `first_row` on, and this is empty.
  std::vector<std::int64_t> row_order;
};

/// Looks for a column that has "1.013" beside "998", while no number shows that a point is the
/// decimal mark. The whole number must be nearer to the thousands than to the fraction, and no mark
/// of a gap.
class ThousandsDoubt {
 public:
  void add(const Rows& rows, std::size_t first_row);
  std::optional<std::size_t> column() const;

 private:
  struct Column {
    double least_marked = INFINITY, most_whole = 0;
  };
  std::vector<Column> columns_;
  bool is_point_proven_ = false;
};

/// Throws where the file allows two readings, or a row does not fit the others.
TableLayout find_layout(const Rows& rows, const TableOptions& options, const std::string& path);
/// The layout of rows that continue a table.
TableLayout continue_layout(TableLayout earlier, const Rows& rows, const std::string& path);

}  // namespace glia::io
