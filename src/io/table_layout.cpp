#include "io/table_layout.hpp"

#include "core/fail.hpp"
#include "io/text.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace glia::io {
namespace {

constexpr std::size_t sampled_rows = 200;

std::vector<std::string> used_fields(const Rows& rows, std::size_t row) {
  std::vector<std::string> fields(rows.used_width(row));
  for (std::size_t i = 0; i < fields.size(); ++i) fields[i] = rows.field(row, i);
  return fields;
}

/// What the top of the file says about the header and the titles above it.
class Top {
 public:
  explicit Top(const Rows& rows) : rows_(rows), size_(std::min(rows.size(), sampled_rows)) {
    std::vector<std::size_t> widths(size_);
    for (std::size_t row = 0; row < size_; ++row) widths[row] = rows.used_width(row);
    usual_width_ = std::ranges::max(widths, {}, [&](std::size_t width) {
      return std::pair(std::ranges::count(widths, width), width);
    });
    while (first_numbers_ < size_ && !(is_full(first_numbers_) && has_number(first_numbers_))) {
      ++first_numbers_;
    }
  }

  std::size_t usual_width() const { return usual_width_; }

  /// The header is the one row of words that is as wide as the numbers below it.
  std::optional<std::size_t> header_row(std::optional<bool> stated, const std::string& path) const {
    if (stated == false) return {};
    if (!stated && counts_columns(1) && rows_.field(0, 0).empty()) return 0;
    if (!stated && has_fractions_below() && (counts_columns(0) || stands_apart())) {
      fail<InputError>(
          "{}:{}: this row could hold data, or a header of numbers such as pandas writes; set "
          "header to true or false (--header, --no-header)",
          path, rows_.line(0));
    }
    const bool takes_first = stated.has_value() || first_numbers_ == size_;
    std::optional<std::size_t> found;
    for (std::size_t row = 0; row < (takes_first ? size_ : first_numbers_); ++row) {
      if (!is_full(row)) continue;
      if (takes_first) return row;
      if (rows_.used_width(row) > rows_.width(first_numbers_)) continue;
      if (found) {
        fail<InputError>(
            "{}: lines {} and {} could both be the header; start the other one with '#', or name "
            "it in skip_lines",
            path, rows_.line(*found), rows_.line(row));
      }
      found = row;
    }
    return found;
  }

  /// How many rows of a table without a header are titles.
  std::size_t count_titles() const {
    const auto is_title = [&](std::size_t row) {
      return !has_number(row, 1) && (rows_.separator() == ' ' || rows_.used_width(row) == 1);
    };
    std::size_t row = 0;
    while (first_numbers_ < size_ && row < first_numbers_ && is_title(row)) ++row;
    return row;
  }

 private:
  /// Whether the first row reads 0, 1, 2 and so on from the column `first`, as the header of a
  /// pandas frame without names does.
  bool counts_columns(std::size_t first) const {
    for (std::size_t column = first; column < rows_.width(0); ++column) {
      if (rows_.field(0, column) != std::to_string(column - first)) return false;
    }
    return rows_.width(0) > first;
  }

  /// "0,1" is too likely a first sample to be doubted, and so is any row above whole numbers.
  bool has_fractions_below() const {
    if (size_ < 2 || rows_.width(0) < 3) return false;
    const auto has_mark = [](const std::string& field) {
      return field.find_first_of(".,") != std::string::npos;
    };
    return 2 * std::ranges::count_if(used_fields(rows_, 1), has_mark) > rows_.width(0);
  }

  /// Whether the first row has distinct whole numbers, such as levels, each of which is further
  /// from the values below it than those are from each other. An initial state is not.
  bool stands_apart() const {
    std::set<double> seen;
    for (std::size_t column = 0; column < rows_.width(0); ++column) {
      const std::string_view top = rows_.field(0, column);
      const double value = number_or_nan(top, '.');
      if (top.find('.') != top.npos || value != std::floor(value) || !seen.insert(value).second)
        return false;
      double least = INFINITY, most = -INFINITY;
      for (std::size_t row = 1; row < size_ && column < rows_.width(row); ++row) {
        const std::string_view field = rows_.field(row, column);
        const double below = number_or_nan(field, field.find(',') == field.npos ? '.' : ',');
        least = std::min(least, below);
        most = std::max(most, below);
      }
      if (!(least <= most) || std::max(least - value, value - most) <= 2 * (most - least))
        return false;
    }
    return size_ > 2;
  }

  bool is_full(std::size_t row) const { return rows_.used_width(row) >= usual_width_; }

  bool has_number(std::size_t row, std::size_t columns = SIZE_MAX) const {
    // Spaces split a title such as "Run 3 of 7" into fields, so only a row's own width counts.
    if (columns > 1 && rows_.separator() == ' ' && rows_.width(row) != usual_width_) return false;
    for (std::size_t column = 0; column < std::min(columns, rows_.width(row)); ++column) {
      if (looks_numeric(rows_.field(row, column))) return true;
    }
    return false;
  }

  const Rows& rows_;
  std::size_t size_;
  std::size_t usual_width_ = 0;
  /// The first row of full width that holds a number.
  std::size_t first_numbers_ = 0;
};

/// `numpy.savetxt` and gnuplot put the header in a comment. Empty if it is something else.
std::vector<std::string> names_in_comment(const Rows& rows, std::size_t width) {
  const std::string& text = rows.leading_comment();
  if (text.find('"') != std::string::npos) return {};
  const Rows comment(text, rows.separator(), {}, "");
  if (comment.size() != 1 || comment.used_width(0) != width) return {};
  std::vector<std::string> names = used_fields(comment, 0);
  return std::ranges::any_of(names, looks_numeric) ? std::vector<std::string>() : names;
}

/// Whether a comma could group thousands, as in "12,345".
bool could_be_thousands(std::string_view number) {
  number.remove_prefix(number.find_first_not_of("+-"));
  const std::size_t comma = number.find(',');
  return comma >= 1 && comma <= 3 && number[0] != '0' && number.size() == comma + 4;
}

/// A comma is the decimal mark if some number can be read no other way, or if semicolons separate
/// the fields and no number has a point.
char find_decimal(const Rows& rows, std::size_t first_row) {
  if (!rows.any_field_has(',')) return '.';
  bool has_comma = false;
  bool has_point = false;
  for (std::size_t row = first_row; row < rows.size(); ++row) {
    for (std::size_t column = 0; column < rows.width(row); ++column) {
      const std::string_view field = rows.field(row, column);
      const std::size_t mark = field.find_first_of(".,");
      if (mark == std::string_view::npos || !parse_number(field, field[mark])) continue;
      if (field[mark] == ',' && !could_be_thousands(field)) return ',';
      (field[mark] == ',' ? has_comma : has_point) = true;
    }
  }
  return has_comma && !has_point && rows.separator() == ';' ? ',' : '.';
}

void check_widths(const Rows& rows, std::size_t first_row, std::size_t width,
                  const std::string& path) {
  for (std::size_t row = first_row; row < rows.size(); ++row) {
    const bool is_short = rows.width(row) < width;
    if (!is_short && rows.used_width(row) <= width) continue;
    const std::size_t cells = is_short ? rows.width(row) : rows.used_width(row);
    fail<InputError>("{}:{}: column {} is {}: the row has {} cells, but the table has {} columns",
                     path, rows.line(row), std::min(cells, width) + 1,
                     is_short ? "missing" : "one too many", cells, width);
  }
}

/// Where rows start with text, "#ff0000,2" may be one of them, and must not vanish unseen.
void check_comments(const Rows& rows, std::size_t first_row, std::size_t width,
                    const std::string& path) {
  if (first_row < rows.size() && looks_numeric(rows.field(first_row, 0))) return;
  for (const auto& [line, text] : rows.tight_comments()) {
    if (std::ranges::count(text, '"') % 2 != 0) continue;
    // A letter stands in for the '#', so that the line is split as a row would be.
    const Rows comment('x' + text, rows.separator(), {}, path);
    if (comment.used_width(0) > width || comment.width(0) < width) continue;
    if (std::ranges::none_of(used_fields(comment, 0), looks_numeric)) continue;
    fail<InputError>(
        "{}:{}: '#{}' could be a comment or a row; put a space after the '#', or the cell in "
        "quotes",
        path, line, comment.field(0, 0).substr(1));
  }
}

/// Leaving out a sample that lacks all its values would pair the later ones with the wrong samples
/// of another file. Rows at the end are a spreadsheet's padding.
std::vector<std::size_t> order_with_empty_rows(const Rows& rows, const TableLayout& layout,
                                               bool is_continued, const std::string& path) {
  std::vector<std::size_t> order;
  std::size_t next = layout.first_row;
  for (const Rows::Gap& gap : rows.gaps()) {
    if (gap.next_row < layout.first_row || gap.next_row == rows.size()) continue;
    if (gap.has_cells) {
      while (next < gap.next_row) order.push_back(next++);
      order.push_back(TableLayout::empty_row);
    } else if (rows.width(gap.next_row) == 1 && (gap.next_row > 0 || is_continued)) {
      fail<InputError>(
          "{}:{}: this could be a blank line or a missing value; write NaN there, or name the line "
          "in skip_lines",
          path, gap.line);
    }
  }
  while (!order.empty() && next < rows.size()) order.push_back(next++);
  return order;
}

}  // namespace

TableLayout find_layout(const Rows& rows, const TableOptions& options, const std::string& path) {
  if (rows.size() == 0) fail<InputError>("{}: the file has no rows", path);
  const Top top(rows);
  TableLayout layout;
  if (const std::optional<std::size_t> header = top.header_row(options.header, path)) {
    layout.names = used_fields(rows, *header);
    layout.first_row = *header + 1;
  } else {
    if (!options.header) layout.names = names_in_comment(rows, top.usual_width());
    layout.first_row = top.count_titles();
  }
  layout.has_header = !layout.names.empty();
  if (!layout.has_header) layout.names.resize(top.usual_width());
  check_widths(rows, layout.first_row, layout.names.size(), path);
  check_comments(rows, layout.first_row, layout.names.size(), path);

  // pandas and R write row labels in a first column without a name.
  layout.first_column = layout.has_header && layout.names[0].empty() ? 1 : 0;
  for (std::size_t column = 0; column < layout.names.size(); ++column) {
    std::string& name = layout.names[column];
    if (name.empty()) name = fmt::format("column{}", column + 1);
    if (!is_utf8(name)) {
      fail<InputError>("{}: the name of column {} is not UTF-8; save the file as UTF-8", path,
                       column + 1);
    }
  }
  layout.names.erase(layout.names.begin(), layout.names.begin() + layout.first_column);
  layout.decimal = options.decimal != 0 ? options.decimal : find_decimal(rows, layout.first_row);
  if (options.allow_missing) {
    layout.row_order = order_with_empty_rows(rows, layout, /*is_continued=*/false, path);
  }
  return layout;
}

TableLayout continue_layout(TableLayout earlier, const Rows& rows, const TableOptions& options,
                            const std::string& path) {
  const std::size_t width = earlier.first_column + earlier.names.size();
  earlier.first_row = 0;
  check_widths(rows, 0, width, path);
  check_comments(rows, 0, width, path);
  if (options.allow_missing) {
    earlier.row_order = order_with_empty_rows(rows, earlier, /*is_continued=*/true, path);
  }
  return earlier;
}

}  // namespace glia::io
