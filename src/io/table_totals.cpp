#include "io/table_totals.hpp"

#include "core/fail.hpp"
#include "io/text.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace glia::io {
namespace {

struct ColumnSum {
  ColumnSum(const Rows& rows, const TableLayout& layout, std::size_t column, std::size_t end) {
    for (std::size_t row = layout.first_row; row < end; ++row) {
      const double term = number_or_nan(rows.field(row, column), layout.decimal);
      if (std::isnan(term) || term == 0) continue;
      total += term;
      largest = std::max(largest, std::abs(term));
      ++terms;
    }
  }

  double total = 0, largest = 0;
  std::int64_t terms = 0;
};

/// Whether the row starts with a word such as "Total", which no other row has there.
bool is_called_total(const Rows& rows, const TableLayout& layout, std::size_t row) {
  static const std::set<std::string> words{"total", "totals",  "subtotal", "grandtotal", "sum",
                                           "mean",  "average", "avg",      "median"};
  for (std::size_t column = 0; column < rows.width(row); ++column) {
    const std::string_view label = rows.field(row, column);
    if (column >= layout.first_column && looks_numeric(label)) break;
    if (!words.contains(loosened(label.substr(0, label.find_first_of(":("))))) continue;
    for (std::size_t other = layout.first_row; other < rows.size(); ++other) {
      if (other != row && column < rows.width(other) && rows.field(other, column) == label)
        return false;
    }
    return true;
  }
  return false;
}

/// Whether the row has a label of pandas' `describe()`, in a table whose rows are numbered.
bool is_described(const Rows& rows, const TableLayout& layout, std::size_t row) {
  static const std::set<std::string_view> labels{"count", "std", "min", "max"};
  return layout.first_column > 0 && labels.contains(rows.field(row, 0)) &&
         looks_numeric(rows.field(layout.first_row, 0));
}

}  // namespace

void TableTotals::add(const Rows& rows, const TableLayout& layout) {
  constexpr std::size_t most_columns = 4;
  const std::size_t end = layout.first_column + layout.names.size();
  for (std::size_t column = end - std::min(layout.names.size(), most_columns); column < end;
       ++column)
    earlier_sums_[column] += ColumnSum(rows, layout, column, rows.size()).total;
}

/// Whether each number in the last row is the sum of its column. Without a label that takes two
/// columns, more digits and sums that stand out, since terms that double or cancel come close.
bool TableTotals::ends_with_sums(const Rows& rows, const TableLayout& layout) const {
  constexpr std::int64_t least_terms = 3;
  const std::size_t last = rows.size() - 1;
  const bool has_label =
      !looks_numeric(rows.field(last, 0)) || !looks_numeric(rows.field(last, layout.first_column));
  // A spreadsheet saves the rounded numbers that it shows.
  const double rounding = has_label ? 1e-3 : 1e-7;
  int sums = 0;
  for (std::size_t column = layout.first_column; column < layout.first_column + layout.names.size();
       ++column) {
    const double given = number_or_nan(rows.field(last, column), layout.decimal);
    const auto earlier = earlier_sums_.find(column);
    if (!std::isfinite(given) || (!earlier_sums_.empty() && earlier == earlier_sums_.end()))
      continue;
    ColumnSum sum(rows, layout, column, last);
    if (earlier != earlier_sums_.end()) sum.total += earlier->second;
    if (std::abs(sum.total - given) > rounding * std::abs(given)) return false;
    if (sum.terms >= least_terms && std::abs(given) > (has_label ? 0 : 1.5 * sum.largest)) ++sums;
  }
  return sums >= (has_label ? 1 : 2);
}

void TableTotals::refuse(const Rows& rows, const TableLayout& layout,
                         const std::string& path) const {
  constexpr std::size_t most_summaries = 8;
  if (layout.names.size() + layout.first_column < 2) return;
  const std::size_t tail = rows.size() - std::min(rows.size(), most_summaries);
  for (std::size_t row = std::max(tail, layout.first_row + 1); row < rows.size(); ++row) {
    if (!is_described(rows, layout, row) && !is_called_total(rows, layout, row) &&
        !(row + 1 == rows.size() && ends_with_sums(rows, layout)))
      continue;
    fail<InputError>(
        "{}:{}: this row seems to sum up those above it; name it in skip_lines (--skip-lines {}), "
        "or if it is a sample, move it to the top",
        path, rows.line(row), rows.line(row));
  }
}

}  // namespace glia::io
