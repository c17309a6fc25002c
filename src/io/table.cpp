#include "io/formats.hpp"
#include "io/table_reader.hpp"
#include "io/text.hpp"
#include "ir/value.hpp"

#include <glia/memory.hpp>
#include <glia/parallel_for.hpp>

#include <algorithm>
#include <cmath>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

namespace glia {
namespace io {
namespace {

/// 1 for true and 0 for false, as pandas, R and spreadsheets write them.
std::optional<double> parse_flag(std::string_view text) {
  if (text == "True" || text == "TRUE" || text == "true") return 1;
  if (text == "False" || text == "FALSE" || text == "false") return 0;
  return {};
}

}  // namespace

struct TableCells {
  TableCells(std::string file, Rows split, TableLayout found, const TableOptions& options)
      : path(std::move(file)),
        rows(std::move(split)),
        layout(std::move(found)),
        is_decimal_stated(options.decimal != 0) {
    for (std::size_t column = 0; column < layout.names.size(); ++column) {
      columns_by_loose_name[loosened(layout.names[column])].push_back(column);
    }
    if (!layout.first_alias.empty())
      columns_by_loose_name.try_emplace(loosened(layout.first_alias), std::vector<std::size_t>{0});
  }

  std::int64_t length() const {
    return layout.row_order.empty() ? rows.size() - layout.first_row : layout.row_order.size();
  }

  /// As in `TableLayout::row_order`.
  std::int64_t stored_row(std::size_t row) const {
    return layout.row_order.empty() ? static_cast<std::int64_t>(layout.first_row + row)
                                    : layout.row_order[row];
  }

  std::string_view cell(std::size_t row, std::size_t column) const {
    const std::int64_t stored = stored_row(row);
    return stored < 0 ? std::string_view() : rows.field(stored, layout.first_column + column);
  }

  bool is_quoted(std::size_t row, std::size_t column) const {
    return stored_row(row) >= 0 && rows.is_quoted(stored_row(row), layout.first_column + column);
  }

  template <class Kind = InputError>
  [[noreturn]] void refuse(std::size_t row, std::size_t column, std::string_view why) const {
    if (stored_row(row) < 0) {
      fail<Kind>("{}:{}: all cells of the row are empty; if it is no sample, name it in skip_lines",
                 path, -stored_row(row));
    }
    fail<Kind>("{}:{}: column {} ('{}'): {}", path, rows.line(stored_row(row)),
               layout.first_column + column + 1, layout.names[column], why);
  }

  std::string why_no_number(std::size_t row, std::size_t column) const {
    constexpr std::size_t longest_shown = 60;
    const std::string_view text = cell(row, column);
    if (text.empty()) return "the cell is empty";
    const std::string shown = printable(text.substr(0, longest_shown));
    if (parse_number(text, layout.decimal)) return fmt::format("'{}' is not finite", shown);
    if (looks_numeric(text) && (layout.decimal == 0 || parse_grouped(text, layout.decimal))) {
      return fmt::format(
          "'{}' is ambiguous, as its mark could be a decimal one or stand between thousands; set "
          "decimal to '.' or ',' (--decimal)",
          shown);
    }
    if (looks_numeric(text)) {
      return fmt::format("'{}' is not a number, as the table's decimal mark is '{}' (--decimal)",
                         shown, layout.decimal);
    }
    const char* hint = layout.has_header ? "; if this row has units, name it in skip_lines"
                                         : "; if this row names the columns, set header";
    const bool may_be_no_sample = row == 0 && !is_missing_number(text) && !text.starts_with('#');
    return fmt::format("'{}' is not a number{}", shown, may_be_no_sample ? hint : "");
  }

  char other_mark() const { return layout.decimal == '.' ? ',' : '.'; }

  /// Whether marks between thousands are to be expected. "1,250" alone does not show that.
  bool groups_thousands(std::size_t column) const {
    bool has_marks = false;
    for (std::int64_t row = 0; row < length() && !is_decimal_stated; ++row) {
      const std::string_view text = cell(row, column);
      if (!parse_grouped(text, layout.decimal)) continue;
      if (!parse_number(text, other_mark())) return true;
      has_marks = true;
    }
    if (!has_marks) return is_decimal_stated;
    const std::scoped_lock lock(mutex);
    if (!is_decimal_proven) is_decimal_proven = proves_decimal();
    return *is_decimal_proven;
  }

  /// Whether a column of nothing but numbers has one that needs the decimal mark, and no cell needs
  /// the other mark. Among text, "1,2" may be a list. Times and versions such as "12.30" have
  /// points in any country, so a point proves something only where commas separate the cells.
  bool proves_decimal() const {
    if (layout.decimal != (rows.separator() == ',' ? '.' : ',')) return false;
    const auto reads = [](std::string_view text, char mark) {
      return parse_number(text, mark) || parse_grouped(text, mark);
    };
    bool is_proven = false;
    for (std::size_t column = 0; column < layout.names.size(); ++column) {
      bool has_proof = false, has_text = false;
      for (std::int64_t row = 0; row < length(); ++row) {
        const std::string_view text = cell(row, column);
        const bool fits = reads(text, layout.decimal), fits_other = reads(text, other_mark());
        if (fits_other && !fits) return false;
        has_proof |= fits && !fits_other;
        has_text |= !fits && !is_missing_number(text);
      }
      is_proven |= has_proof && !has_text;
    }
    return is_proven;
  }

  /// Whether a bare NA cannot be one of the column's texts, since R has quoted those, or they are
  /// TRUE and FALSE.
  bool sets_texts_apart(std::size_t column) const {
    bool has_text = false;
    for (std::int64_t row = 0; row < length(); ++row) {
      const bool is_text = is_quoted(row, column) || parse_flag(cell(row, column));
      if (!is_text && !is_missing_number(cell(row, column))) return false;
      has_text |= is_text;
    }
    return has_text;
  }

  /// NaN for each cell that is no plain number.
  Tensor parsed(std::size_t column) const {
    const std::scoped_lock lock(mutex);
    parsed_columns.resize(layout.names.size());
    if (!parsed_columns[column].defined()) parse_around(column);
    return parsed_columns[column];
  }

  /// Neighbouring columns share their cache lines, so it pays to parse them together, unless
  /// that would take a quarter of the memory budget.
  void parse_around(std::size_t column) const {
    const std::int64_t length = this->length();
    const std::int64_t budget = memory::options().host_budget;
    const std::size_t together = budget > 0 && length > budget / 1024 ? 1 : 32;
    const std::size_t first = column / together * together;
    std::vector<Tensor> columns(std::min(together, layout.names.size() - first));
    std::vector<View<double>> views;
    for (Tensor& each : columns) {
      each = ir::uninitialized({{length}, DType::float64});
      views.push_back(each.overwrite<double>());
    }
    // A block's text stays in the cache while its columns are written one by one.
    parallel_for_blocks({length}, [&](const KernelBlock<1>& block) {
      for (std::size_t i = 0; i < views.size(); ++i) {
        block.for_each([&](std::int64_t /*place*/, std::int64_t row) {
          views[i][row] = number_or_nan(cell(row, first + i), layout.decimal);
        });
      }
    });
    views.clear();
    std::ranges::move(columns, parsed_columns.begin() + first);
  }

  std::string path;
  Rows rows;
  TableLayout layout;
  bool is_decimal_stated;
  std::unordered_map<std::string, std::vector<std::size_t>> columns_by_loose_name;
  mutable std::mutex mutex;
  mutable std::vector<Tensor> parsed_columns;
  mutable std::optional<bool> is_decimal_proven;
  mutable std::shared_ptr<const std::vector<std::string>> row_labels;
};

Table make_table(std::string path, Rows rows, TableLayout layout, const TableOptions& options) {
  const Table table(std::make_shared<const TableCells>(std::move(path), std::move(rows),
                                                       std::move(layout), options));
  return options.allow_missing ? table.allowing_missing() : table;
}

const TableLayout& layout_of(const Table& table) { return table.cells().layout; }

std::int64_t line_of(const Table& table, std::int64_t row) {
  const std::int64_t stored = table.cells().stored_row(row);
  return stored < 0 ? -stored : table.cells().rows.line(stored);
}

std::shared_ptr<const std::vector<std::string>> row_labels_of(const Table& table) {
  const TableCells& cells = table.cells();
  // A table that was read and saved again has a name for them.
  const bool has_labels = cells.layout.first_column > 0 || table.names()[0] == "Unnamed: 0" ||
                          table.names()[0] == "...1";
  const std::scoped_lock lock(cells.mutex);
  if (!has_labels || cells.row_labels) return cells.row_labels;
  std::vector<std::string> labels(table.rows());
  for (std::size_t row = 0; row < labels.size(); ++row) {
    if (cells.stored_row(row) >= 0) labels[row] = cells.rows.field(cells.stored_row(row), 0);
  }
  return cells.row_labels = std::make_shared<const std::vector<std::string>>(std::move(labels));
}

}  // namespace io

char parse_mark(std::string_view text) {
  if (text == "tab") return '\t';
  if (text.size() != 1) fail<InputError>("expected one character or \"tab\", not '{}'", text);
  return text[0];
}

std::int64_t Table::rows() const { return cells_->length(); }
bool Table::has_header() const { return cells_->layout.has_header; }
const std::vector<std::string>& Table::names() const { return cells_->layout.names; }

bool Table::contains(std::string_view name) const {
  return cells_->columns_by_loose_name.contains(io::loosened(name));
}

std::size_t Table::index_of(std::string_view name) const {
  const auto found = cells_->columns_by_loose_name.find(io::loosened(name));
  if (found == cells_->columns_by_loose_name.end()) {
    if (!has_header()) {
      std::string hint;
      for (const auto& [line, text] : cells_->layout.preamble) {
        if (text.find(name) == text.npos) continue;
        hint = fmt::format(
            ". Line {} would be one if it held only the names, set apart as the cells are", line);
      }
      fail<InputError>("{}: there is no column '{}': the table has no header, so it has {}{}",
                       cells_->path, name, quoted_list(names()), hint);
    }
    fail<InputError>("{}: there is no column '{}'; {}", cells_->path, name, suggest(name, names()));
  }
  const std::vector<std::size_t>& alike = found->second;
  if (alike.size() == 1) return alike[0];
  const auto is_exact = [&](std::size_t column) { return names()[column] == name; };
  if (std::ranges::count_if(alike, is_exact) == 1) return *std::ranges::find_if(alike, is_exact);
  const std::size_t first = cells_->layout.first_column + 1;
  fail<InputError>("{}: columns {} and {} are both called '{}'", cells_->path, first + alike[0],
                   first + alike[1], name);
}

bool Table::is_numeric(std::string_view name) const {
  const std::size_t column = index_of(name);
  const View<const double> parsed = cells_->parsed(column).read<double>();
  std::int64_t lead = 0;
  for (std::int64_t row = 0; row < rows() && lead < rows() - row; ++row) {
    if (!std::isnan(parsed[row]) || io::looks_numeric(cells_->cell(row, column))) {
      ++lead;
    } else if (!io::is_missing_number(cells_->cell(row, column))) {
      --lead;
    }
  }
  return lead >= 0;
}

Tensor Table::numbers(std::string_view name) const {
  const std::size_t column = index_of(name);
  Tensor result = cells_->parsed(column);
  const auto is_finite = [](double value) { return std::isfinite(value); };
  if (std::ranges::all_of(result.read<double>(), is_finite)) return result;
  const View<double> values = result.write<double>();
  std::size_t first = 0;
  while (first < values.size() && io::is_missing_number(cells_->cell(first, column))) ++first;
  const bool has_flags =
      first < values.size() && io::parse_flag(cells_->cell(first, column)) && !is_numeric(name);
  const bool is_grouped = cells_->groups_thousands(column);
  for (std::size_t row = 0; row < values.size(); ++row) {
    const std::string_view cell = cells_->cell(row, column);
    if (has_flags) values[row] = io::parse_flag(cell).value_or(NAN);
    if (is_grouped && std::isnan(values[row]))
      values[row] = io::parse_grouped(cell, cells_->layout.decimal).value_or(NAN);
    if (is_finite(values[row])) continue;
    if (io::is_missing_number(cell)) {
      if (allows_missing_) continue;
      cells_->refuse<io::MissingValue>(row, column, cells_->why_no_number(row, column));
    }
    cells_->refuse(
        row, column,
        has_flags ? "the cell is neither true nor false" : cells_->why_no_number(row, column));
  }
  return result;
}

std::vector<std::string> Table::text(std::string_view name) const {
  const std::size_t column = index_of(name);
  std::vector<std::string> cells(rows());
  std::unordered_set<std::string_view> checked;
  const bool are_set_apart = cells_->sets_texts_apart(column);
  for (std::size_t row = 0; row < cells.size(); ++row) {
    const std::string_view cell = cells_->cell(row, column);
    const bool is_no_text = are_set_apart && !cells_->is_quoted(row, column);
    if (is_no_text ? io::is_missing_number(cell) : io::is_missing(cell)) {
      if (allows_missing_) continue;
      cells_->refuse<io::MissingValue>(row, column, "the value is missing");
    }
    cells[row] = cell;
    if (checked.insert(cell).second && !io::is_utf8(cell))
      cells_->refuse(row, column, "this is not UTF-8; save the file as UTF-8");
  }
  return cells;
}

Table Table::allowing_missing() const {
  Table lenient = *this;
  lenient.allows_missing_ = true;
  return lenient;
}

std::string Table::guesses() const {
  const std::vector<std::string>& all = cells_->layout.guesses;
  return all.empty() ? "" : fmt::format("{} is read with {}", cells_->path, fmt::join(all, ", "));
}

}  // namespace glia
