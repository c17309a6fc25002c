#pragma once

#include "io/table_layout.hpp"

namespace glia::io {

/// Finds the rows at a table's end that sum up the others, and are no samples.
class TableTotals {
 public:
  /// For each part but the last.
  void add(const Rows& rows, const TableLayout& layout);
  /// Throws if the last part has such a row.
  void refuse(const Rows& rows, const TableLayout& layout, const std::string& path) const;

 private:
  bool ends_with_sums(const Rows& rows, const TableLayout& layout) const;

  /// Those of the earlier parts, by column. A few columns are enough to tell, and cost little.
  std::map<std::size_t, double> earlier_sums_;
};

}  // namespace glia::io
