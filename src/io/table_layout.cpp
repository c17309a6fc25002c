#include "io/table_layout.hpp"

#include "core/fail.hpp"
#include "io/table_header.hpp"
#include "io/text.hpp"

#include <algorithm>
#include <cmath>

namespace glia::io {
namespace {

bool suggests_thousands(const Rows& rows, std::size_t first_row) {
  ThousandsDoubt doubt;
  doubt.add(rows, first_row);
  return doubt.column().has_value();
}

/// A comma is the decimal mark if some number can be read no other way. Where semicolons separate
/// the fields it is the usual one, and a point, as in "101.325", needs such a proof itself.
/// Spreadsheets also write tabs, but so do many programs, so there it takes a reason for doubt.
char find_decimal(const Rows& rows, std::size_t first_row) {
  const bool has_commas = rows.any_field_has(',');
  bool is_point =
      rows.separator() != ';' &&
      !(rows.separator() == '\t' && rows.any_field_has('.') && suggests_thousands(rows, first_row));
  if (!has_commas && is_point) return '.';
  if (!has_commas && !rows.any_field_has('.')) return 0;
  bool may_be_comma = false, may_be_point = false;
  for (std::size_t row = first_row; row < rows.size(); ++row) {
    for (std::size_t column = 0; column < rows.width(row); ++column) {
      const std::string_view field = rows.field(row, column);
      const std::size_t last = field.find_last_of(".,");
      if (last == std::string_view::npos || (is_point && field[last] == '.')) continue;
      const char mark = field[last], other = mark == '.' ? ',' : '.';
      if (!parse_number(field, mark) && !parse_grouped(field, mark)) continue;
      const bool is_proof = !parse_grouped(field, other);
      if (is_proof && (mark == ',' || !has_commas)) return mark;
      (mark == ',' ? may_be_comma : may_be_point) = true;
      is_point |= is_proof;
    }
  }
  return is_point ? '.' : may_be_comma && !may_be_point ? ',' : 0;
}

void check_widths(const Rows& rows, std::size_t first_row, std::size_t width,
                  const std::string& path) {
  for (std::size_t row = first_row; row < rows.size(); ++row) {
    const bool is_short = rows.width(row) < width;
    if (!is_short && rows.used_width(row) <= width) continue;
    const std::size_t cells = is_short ? rows.width(row) : rows.used_width(row);
    fail<InputError>("{}:{}: column {} is {}: the row has {} cells, but the table has {} columns{}",
                     path, rows.line(row), std::min(cells, width) + 1,
                     is_short ? "missing" : "one too many", cells, width,
                     row == first_row || row + 1 == rows.size()
                         ? "; if it is no sample, name it in skip_lines"
                         : "");
  }
}

/// What a spreadsheet shows, and may save, for a number that is wider than its column.
bool is_overflow(const std::string& cell) {
  return cell.size() >= 3 && cell.find_first_not_of('#') == cell.npos;
}

/// Spreadsheets translate these, to "#WERT!" or "#NV".
bool is_error_value(const std::string& cell) {
  if (cell[0] != '#' || std::ranges::any_of(cell, [](char c) { return c >= 'a' && c <= 'z'; }))
    return false;
  return cell.ends_with('!') || cell.ends_with('?') ||
         (cell.starts_with("#N") && cell.size() <= 4) || is_overflow(cell);
}

/// A row such as "#ff0000,2" or "#WERT!,2" must not vanish unseen.
void check_comments(const Rows& rows, std::int64_t header_line, std::size_t first_row,
                    std::size_t width, const std::string& path) {
  const bool starts_with_number =
      first_row < rows.size() && looks_numeric(rows.field(first_row, 0));
  const auto is_value = [](const std::string& x) { return looks_numeric(x) || is_error_value(x); };
  for (const auto& [next_row, line, text] : rows.comments()) {
    const bool is_tight = text.find_first_not_of(" \t", 1) == 1;
    if (line <= header_line || !(is_tight || (text[0] == '%' && rows.separator() != ' '))) continue;
    // A letter stands in for the mark, so that the line is split as a row would be.
    std::vector<std::string> cells = Rows::fields_in('X' + text.substr(1), rows.separator());
    const bool has_empty_end = text.back() == rows.separator();
    if (cells.empty() || cells.size() > width || (cells.size() < width && !has_empty_end)) continue;
    cells[0][0] = text[0];
    // People also write "#### step 2", and draw such lines above and below the rows.
    const bool may_be_drawn = is_overflow(cells[0]) && (width == 1 || rows.separator() == ' ');
    const bool has_values =
        is_error_value(cells[0]) && (!may_be_drawn || std::ranges::all_of(cells, is_value));
    const bool is_inside = next_row > first_row && next_row < rows.size();
    const bool could_be_row =
        std::ranges::any_of(cells, looks_numeric)
            ? has_values || !starts_with_number
            : std::ranges::all_of(cells, is_error_value) && (is_inside || !may_be_drawn);
    if (!could_be_row) continue;
    fail<InputError>(
        "{}:{}: '{}' could be a comment or a row; start a comment with '# ', or put the cell in "
        "quotes",
        path, line, cells[0]);
  }
}

/// Under the header and at the end, a rule is only drawn.
void check_rules(const Rows& rows, std::size_t first_inner_row, const std::string& path) {
  for (const Rows::Gap& gap : rows.gaps()) {
    if (gap.kind != Rows::Gap::Kind::rule || gap.next_row < first_inner_row ||
        gap.next_row == rows.size())
      continue;
    fail<InputError>(
        "{}:{}: this could be a rule or a row of missing values; write NaN there, or name the line "
        "in skip_lines",
        path, gap.line);
  }
}

/// Leaving out a sample that lacks all its values would pair the later ones with the wrong samples
/// of another file. Rows at the end are a spreadsheet's padding, but for the `""` of pandas.
void place_empty_rows(TableLayout& layout, const Rows& rows, std::int64_t header_line,
                      bool is_continued, const std::string& path) {
  const bool has_one_column = layout.first_column + layout.names.size() == 1;
  std::vector<std::int64_t> order;
  std::size_t next = layout.first_row;
  for (const Rows::Gap& gap : rows.gaps()) {
    if (gap.next_row < layout.first_row || gap.line < header_line) continue;
    const bool is_at_end = gap.next_row == rows.size();
    if (gap.kind == Rows::Gap::Kind::empty_cells && is_at_end && !has_one_column) {
      layout.guesses.push_back(fmt::format("the empty rows from line {} on left out", gap.line));
      break;
    }
    if (gap.kind == Rows::Gap::Kind::empty_cells) {
      while (next < gap.next_row) order.push_back(static_cast<std::int64_t>(next++));
      order.push_back(-gap.line);
    } else if (gap.kind == Rows::Gap::Kind::blank && !is_at_end && rows.width(gap.next_row) == 1 &&
               (gap.next_row > 0 || is_continued)) {
      fail<InputError>(
          "{}:{}: this could be a blank line or a missing value; write NaN there, or name the line "
          "in skip_lines",
          path, gap.line);
    }
  }
  while (!order.empty() && next < rows.size()) order.push_back(static_cast<std::int64_t>(next++));
  layout.row_order = std::move(order);
}

std::map<std::int64_t, std::string> preamble_of(const Rows& rows, const TableHeader& header) {
  std::map<std::int64_t, std::string> lines;
  for (std::size_t row = 0; row < header.titles; ++row)
    lines[rows.line(row)] = fmt::format("{}", fmt::join(rows.fields(row), " "));
  for (const auto& [next_row, line, text] : rows.comments()) {
    if (next_row <= header.first_row && line != header.line) lines[line] = text;
  }
  return lines;
}

/// People take a sample out with "# ", but a label such as "# 1" starts so too.
void mention_commented_rows(TableLayout& layout, const Rows& rows, std::int64_t header_line) {
  const std::size_t width = layout.first_column + layout.names.size();
  if (width < 2 || layout.mentions_comments) return;
  for (const auto& [next_row, line, text] : rows.comments()) {
    if (line <= header_line || next_row < layout.first_row) continue;
    const std::vector<std::string> cells = Rows::fields_in('X' + text.substr(1), rows.separator());
    if (cells.size() != width || !looks_numeric(cells.back())) continue;
    layout.guesses.push_back(fmt::format(
        "rows that start with '{}' left out as comments, from line {} on", text[0], line));
    layout.mentions_comments = true;
    return;
  }
}

std::vector<std::string> list_guesses(const Rows& rows, const TableHeader& header,
                                      const TableLayout& layout, const TableOptions& options) {
  std::vector<std::string> guesses;
  if (const char mark = rows.separator(); options.separator == 0 && mark != ',') {
    guesses.push_back((mark == ' '    ? "spaces"
                       : mark == '\t' ? "tabs"
                                      : fmt::format("'{}'", mark)) +
                      " between cells");
  }
  if (options.decimal == 0 && layout.decimal == ',') guesses.emplace_back("decimal commas");
  if (header.titles == 1) guesses.push_back(fmt::format("line {} left out", rows.line(0)));
  if (header.titles > 1)
    guesses.push_back(
        fmt::format("lines {} to {} left out", rows.line(0), rows.line(header.titles - 1)));
  if (!layout.has_header) {
    if (!options.header) guesses.emplace_back("no header");
  } else if (header.is_comment || header.titles > 0) {
    guesses.push_back(fmt::format("the names on line {}", header.line));
    if (header.first_alias.size() > header.names[0].size())
      guesses.back() += fmt::format(" without its '{}'", header.first_alias[0]);
  }
  if (layout.first_column > 0) guesses.emplace_back("the row labels in column 1 left out");
  return guesses;
}

}  // namespace

void ThousandsDoubt::add(const Rows& rows, std::size_t first_row) {
  for (std::size_t row = first_row; row < rows.size() && !is_point_proven_; ++row) {
    columns_.resize(std::max(columns_.size(), rows.width(row)));
    for (std::size_t i = 0; i < rows.width(row); ++i) {
      const std::string_view field = rows.field(row, i);
      const double value = number_or_nan(field, '.');
      if (std::isnan(value) || value == 999) continue;
      if (field.find('.') == field.npos) {
        columns_[i].most_whole = std::max(columns_[i].most_whole, value);
      } else if (parse_grouped(field, ',')) {
        columns_[i].least_marked = std::min(columns_[i].least_marked, std::abs(value));
      } else {
        is_point_proven_ = true;
      }
    }
  }
}

std::optional<std::size_t> ThousandsDoubt::column() const {
  for (std::size_t i = 0; i < columns_.size() && !is_point_proven_; ++i) {
    const auto [least_marked, most_whole] = columns_[i];
    if (most_whole >= std::max(100.0, std::sqrt(1000.0) * least_marked) && most_whole < 1000)
      return i;
  }
  return {};
}

TableLayout find_layout(const Rows& rows, const TableOptions& options, const std::string& path) {
  if (rows.size() == 0) fail<InputError>("{}: the file has no rows", path);
  const TableHeader header = find_header(rows, options, path);
  TableLayout layout{.has_header = header.line > 0,
                     .names = header.names,
                     .first_alias = header.first_alias,
                     .preamble = preamble_of(rows, header),
                     .first_row = header.first_row};
  check_widths(rows, layout.first_row, layout.names.size(), path);
  check_comments(rows, header.line, layout.first_row, layout.names.size(), path);
  check_rules(rows, layout.first_row + 1, path);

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
  layout.guesses = list_guesses(rows, header, layout, options);
  mention_commented_rows(layout, rows, header.line);
  place_empty_rows(layout, rows, header.line, /*is_continued=*/false, path);
  return layout;
}

TableLayout continue_layout(TableLayout earlier, const Rows& rows, const std::string& path) {
  const std::size_t width = earlier.first_column + earlier.names.size();
  earlier.first_row = 0;
  check_widths(rows, 0, width, path);
  check_comments(rows, 0, 0, width, path);
  check_rules(rows, 0, path);
  if (earlier.decimal == 0 && (earlier.decimal = find_decimal(rows, 0)) == ',')
    earlier.guesses.emplace_back("decimal commas");
  mention_commented_rows(earlier, rows, 0);
  place_empty_rows(earlier, rows, 0, /*is_continued=*/true, path);
  return earlier;
}

}  // namespace glia::io
