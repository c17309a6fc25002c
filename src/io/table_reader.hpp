#pragma once

#include "io/file.hpp"
#include "io/table_layout.hpp"
#include "io/table_totals.hpp"

namespace glia::io {

Table make_table(std::string path, Rows rows, TableLayout layout, const TableOptions& options);
const TableLayout& layout_of(const Table& table);
/// Where a row stands in its file, counted from 1.
std::int64_t line_of(const Table& table, std::int64_t row);
/// What pandas or R wrote in front of each row. Null if the table has no such column.
std::shared_ptr<const std::vector<std::string>> row_labels_of(const Table& table);

/// Reads a table whole, or in parts of a few megabytes. The first part settles the header, the
/// separator and the decimal mark.
class TableReader {
 public:
  /// Keeps the reference.
  TableReader(Source& source, TableOptions options);

  bool is_done() const { return is_done_; }
  /// The last part may have no rows.
  Table read_some();
  Table read_rest();

 private:
  /// Reads on until `text_` has so many bytes, and says whether it has.
  bool fill(std::size_t count);
  void check_open_line() const;
  std::int64_t line_at(std::size_t position) const;
  Rows split(std::string text, bool reaches_end) const;
  Table to_table(Rows rows);
  void check_thousands(const Rows& rows);

  Source& source_;
  TableOptions options_;
  std::optional<TableLayout> layout_;
  TableTotals totals_;
  ThousandsDoubt thousands_;
  char separator_ = 0;
  /// What is read but not yet split, and the size of its last blocks if they have no line ending.
  std::string text_;
  std::size_t endless_bytes_ = 0;
  std::int64_t lines_before_ = 0;
  std::size_t part_bytes_ = 1 << 20;
  bool is_done_ = false;
};

}  // namespace glia::io
