#pragma once

#include "io/file.hpp"
#include "io/table_layout.hpp"

namespace glia::io {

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
  Rows split(std::string text, bool reaches_end) const;
  Table to_table(Rows rows);

  Source& source_;
  TableOptions options_;
  std::optional<TableLayout> layout_;
  std::int64_t lines_before_ = 0;
  std::size_t part_bytes_ = 1 << 20;
  bool is_done_ = false;
};

}  // namespace glia::io
