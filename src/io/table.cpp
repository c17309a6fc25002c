#include "io/formats.hpp"
#include "io/table_columns.hpp"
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

/// Whether `text` is how some program writes a missing value.
bool is_missing(std::string_view text) {
  const std::string loose = loosened(text);
  return text.empty() || loose == "nan" || loose == "#n/a";
}

/// Among numbers, more words can only mean that; "NA" could be the name of a class.
bool is_missing_number(std::string_view text) {
  const std::string loose = loosened(text);
  return is_missing(text) || loose == "na" || loose == "n/a" || loose == "null";
}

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
        allows_missing(options.allow_missing) {
    for (std::size_t column = 0; column < layout.names.size(); ++column) {
      columns_by_loose_name[loosened(layout.names[column])].push_back(column);
    }
  }

  std::int64_t length() const {
    return layout.row_order.empty() ? rows.size() - layout.first_row : layout.row_order.size();
  }

  std::size_t stored_row(std::size_t row) const {
    return layout.row_order.empty() ? layout.first_row + row : layout.row_order[row];
  }

  std::string_view cell(std::size_t row, std::size_t column) const {
    const std::size_t stored = stored_row(row);
    if (stored == TableLayout::empty_row) return {};
    return rows.field(stored, layout.first_column + column);
  }

  template <class Kind = InputError>
  [[noreturn]] void refuse(std::size_t row, std::size_t column, std::string_view why) const {
    fail<Kind>("{}:{}: column {} ('{}'): {}", path, rows.line(stored_row(row)),
               layout.first_column + column + 1, layout.names[column], why);
  }

  std::string why_no_number(std::size_t row, std::size_t column) const {
    constexpr std::size_t longest_shown = 60;
    const std::string_view text = cell(row, column);
    if (text.empty()) return "the cell is empty";
    const std::string shown = printable(text.substr(0, longest_shown));
    if (parse_number(text, layout.decimal)) return fmt::format("'{}' is not finite", shown);
    if (looks_numeric(text)) {
      return fmt::format(
          "'{}' is ambiguous, as the table's decimal mark seems to be '{}'; remove marks between "
          "thousands, or set decimal",
          shown, layout.decimal);
    }
    const bool may_be_header = row == 0 && !layout.has_header;
    return fmt::format("'{}' is not a number{}", shown,
                       may_be_header ? "; if this row names the columns, set header" : "");
  }

  /// NaN for each cell that is no number.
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
  bool allows_missing;
  std::unordered_map<std::string, std::vector<std::size_t>> columns_by_loose_name;
  mutable std::mutex mutex;
  mutable std::vector<Tensor> parsed_columns;
};

TableReader::TableReader(Source& source, TableOptions options)
    : source_(source), options_(std::move(options)) {
  if (options_.decimal != 0 && options_.decimal != '.' && options_.decimal != ',') {
    source.refuse("the decimal mark must be '.' or ',', not '{}'", options_.decimal);
  }
  for (const std::int64_t line : options_.skip_lines) {
    if (line < 1) source.refuse("skip_lines counts from 1, so there is no line {}", line);
  }
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (source.peek(byte_order_mark.size()) == byte_order_mark) {
    source.read(byte_order_mark.size(), "the byte order mark");
  }
}

Rows TableReader::split(std::string text, bool reaches_end) const {
  if (text.find('\0') != std::string::npos) {
    source_.refuse("this is neither UTF-8 text nor {}", array_formats);
  }
  return {std::move(text),
          options_.separator,
          options_.skip_lines,
          source_.name(),
          {lines_before_, reaches_end}};
}

Table TableReader::to_table(Rows rows) {
  const std::string& path = source_.name();
  layout_ = layout_ ? continue_layout(std::move(*layout_), rows, options_, path)
                    : find_layout(rows, options_, path);
  options_.separator = rows.separator();
  lines_before_ = rows.used_lines();
  return Table(std::make_shared<const TableCells>(path, std::move(rows), *layout_, options_));
}

Table TableReader::read_rest() {
  is_done_ = true;
  return to_table(split(source_.read_rest(), /*reaches_end=*/true));
}

Table TableReader::read_some() {
  for (; source_.peek(part_bytes_).size() == part_bytes_; part_bytes_ *= 2) {
    Rows rows = split(std::string(source_.peek(part_bytes_)), /*reaches_end=*/false);
    // It takes a few rows to show the layout, and many to repay the work for each column.
    if (rows.size() < (part_bytes_ < (8 << 20) ? 256 : 16)) continue;
    source_.read(rows.used_bytes(), "the rows");
    return to_table(std::move(rows));
  }
  return read_rest();
}

Table read_table(Source& source, const TableOptions& options) {
  return TableReader(source, options).read_rest();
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
      fail<InputError>("{}: there is no column '{}': the table has no header, so it has {}",
                       cells_->path, name, quoted_list(names()));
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
  for (std::size_t row = 0; row < values.size(); ++row) {
    const std::string_view cell = cells_->cell(row, column);
    if (has_flags) values[row] = io::parse_flag(cell).value_or(NAN);
    if (is_finite(values[row])) continue;
    if (io::is_missing_number(cell)) {
      if (cells_->allows_missing) continue;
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
  for (std::size_t row = 0; row < cells.size(); ++row) {
    const std::string_view cell = cells_->cell(row, column);
    if (cells_->allows_missing && io::is_missing(cell)) continue;
    cells[row] = cell;
    if (!checked.insert(cell).second) continue;
    if (io::is_missing(cell)) cells_->refuse<io::MissingValue>(row, column, "the value is missing");
    if (!io::is_utf8(cell))
      cells_->refuse(row, column, "this is not UTF-8; save the file as UTF-8");
  }
  return cells;
}

}  // namespace glia
