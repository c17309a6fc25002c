#include "io/table_header.hpp"

#include "core/fail.hpp"
#include "io/text.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <set>
#include <utility>

namespace glia::io {
namespace {

using Cells = std::vector<std::string>;

constexpr std::size_t sampled_rows = 200;

bool has_word(std::string_view text) { return std::ranges::any_of(text, is_letter); }

/// What programs write in place of a number, with Fortran's "*****" and "3*0.". "Na" is sodium.
bool stands_for_number(std::string_view text) {
  if (text.find('*') != text.npos) return text.find_first_not_of("*0123456789.+-ED") == text.npos;
  return (is_missing_number(text) && text != "Na") || text.find_first_not_of("?.-") == text.npos;
}

/// 2 for a form such as "m/s" or "[Pa]", and 1 for a symbol, unless that is as likely a name.
int likeness_to_unit(const std::string& text) {
  static constexpr std::string_view symbols =
      " - % 1 s m K kg km cm mm um nm ms us ns sec min hr yr Hz Pa hPa kPa MPa mb bar mbar dbar "
      "deg "
      "degC degF degK degrees °C ° rad mol ppm ppb psu eV meters metres seconds kelvin celsius ";
  if (text.find_first_of("([") == 0 && text.find_first_of(")]") == text.size() - 1) return 2;
  const bool is_symbol =
      symbols.find(' ' + text.substr(0, text.find_first_of("/*^ ")) + ' ') != symbols.npos;
  return (is_symbol ? 1 : 0) + (text.find('/') < 4 ? 1 : 0);
}

/// Names, unlike units, all differ.
bool are_units(const Cells& cells) {
  std::size_t likeness = 0;
  for (const std::string& cell : cells) likeness += likeness_to_unit(cell);
  return 2 * likeness > cells.size() || std::set(cells.begin(), cells.end()).size() < cells.size();
}

/// Whether the mark that starts this line is part of a name, as in "%RH,wind", "% clay,% sand" and
/// "# of cells,area". `names` are what follows it.
bool starts_with_name(const std::string& line, const Cells& names) {
  return (line[0] == '%' && !std::strchr(" \t", line[1])) || names[0].starts_with("of ") ||
         std::ranges::any_of(names, [&](auto& name) { return name.starts_with(line[0]); });
}

/// The first rows of a table.
class Top {
 public:
  Top(const Rows& rows, const TableOptions& options, const std::string& path)
      : rows_(rows), options_(options), path_(path), size_(std::min(rows.size(), sampled_rows)) {
    std::vector<std::size_t> widths(size_);
    for (std::size_t row = 0; row < size_; ++row) widths[row] = rows.used_width(row);
    usual_width_ = std::ranges::max(widths, {}, [&](std::size_t width) {
      return std::pair(std::ranges::count(widths, width), width);
    });
    while (first_numbers_ < size_ && !(is_full(first_numbers_) && has_number(first_numbers_))) {
      ++first_numbers_;
    }
    first_sample_ = first_numbers_;
    while (has_numbers() && first_sample_ > 0 && lacks_its_numbers(first_sample_ - 1))
      --first_sample_;
  }

  TableHeader header() const {
    const std::optional<std::size_t> row = options_.header == false ? std::nullopt : row_of_words();
    if (row) {
      TableHeader found = in_row(*row);
      std::optional<TableHeader> above = are_units(found.names) ? in_comment(*row) : std::nullopt;
      if (!above || are_units(above->names) || options_.header) return found;
      above->titles = above->first_row = found.first_row;
      return *above;
    }
    refuse_split_decimals();
    if (options_.header == false) return without_names();
    if (is_above_row_labels()) {
      TableHeader found = in_row(first_sample_ - 1);
      found.names.insert(found.names.begin(), "");
      return found;
    }
    // Beside a word that stands above a number, the numbers in a row are names too.
    const bool is_stated = options_.header.has_value();
    if (is_stated && has_word_above_number(first_sample_)) return in_row(first_sample_);
    if (!is_stated && counts_columns(1) && rows_.field(0, 0).empty()) return in_row(0);
    if (const std::optional<TableHeader> found = in_comment(first_sample_)) return *found;
    if (is_stated) return in_row(first_sample_);
    refuse_names_below();
    if ((has_fractions_below() && (counts_columns(0) || stands_apart())) || counts_few_columns()) {
      fail<InputError>(
          "{}:{}: this row could hold data, or a header of numbers such as pandas writes; set "
          "header to true or false (--header, --no-header), or name the line in skip_lines",
          path_, rows_.line(0));
    }
    return without_names();
  }

 private:
  TableHeader in_row(std::size_t row) const {
    return {
        .line = rows_.line(row), .names = rows_.fields(row), .titles = row, .first_row = row + 1};
  }

  TableHeader without_names() const {
    std::size_t titles = 0;
    while (has_numbers() && titles < first_sample_ && could_be_title(titles)) ++titles;
    return {.names = Cells(usual_width_), .titles = titles, .first_row = titles};
  }

  /// The one row of words that is as wide as the numbers below it.
  std::optional<std::size_t> row_of_words() const {
    std::optional<std::size_t> found;
    for (std::size_t row = 0; row < first_sample_; ++row) {
      if (!is_full(row)) continue;
      if (options_.header || !has_numbers()) return row;
      if (rows_.used_width(row) > rows_.width(first_numbers_)) continue;
      if (found) {
        fail<InputError>(
            "{}: lines {} and {} could both be the header; start the other one with '#', or name "
            "it in skip_lines",
            path_, rows_.line(*found), rows_.line(row));
      }
      found = row;
    }
    return found;
  }

  /// `numpy.savetxt` and gnuplot put the header in a comment. It is the last above this row,
  /// unless that is a rule, or has the units of the one before it.
  std::optional<TableHeader> in_comment(std::size_t row) const {
    std::optional<TableHeader> found;
    const std::vector<Rows::Comment>& all = rows_.comments();
    auto comment = std::ranges::upper_bound(all, row, {}, &Rows::Comment::next_row);
    while (comment != all.begin() && (!found || are_units(found->names))) {
      const std::string& text = (--comment)->text;
      if (text.find_first_not_of("#%-=_*+|~,; \t") == text.npos) continue;
      const std::size_t start = std::min(text.find_first_not_of(text[0]), text.size());
      Cells names = Rows::fields_in(text.substr(start), rows_.separator());
      if (names.size() != usual_width_) break;
      const bool has_number = std::ranges::any_of(names, looks_numeric);
      // "1" is the unit of a ratio.
      const bool has_units = are_units(names) && has_word(text);
      if (has_number && !options_.header && !has_units) break;
      found = without_names();
      if (rows_.separator() != ' ' && !names[0].empty()) {
        found->first_alias = text.substr(0, text.find_first_not_of(" \t", start)) + names[0];
        if (all.size() == 1 && starts_with_name(text, names)) swap(names[0], found->first_alias);
      }
      std::tie(found->line, found->is_comment, found->names) =
          std::tuple(comment->line, true, names);
    }
    return found;
  }

  /// R's `write.table` gives its column of row labels no place in the header.
  bool is_above_row_labels() const {
    if (first_sample_ == 0 || rows_.width(first_sample_ - 1) != usual_width_ - 1) return false;
    const std::size_t row = first_sample_ - 1;
    if (!options_.header && std::ranges::any_of(rows_.fields(row), looks_numeric)) return false;
    const bool is_quoted = rows_.has_quotes(row) && rows_.has_quotes(first_sample_);
    // R writes a name with blanks in quotes.
    if (!rows_.has_quotes(row) && usual_width_ == 2 &&
        rows_.field(row, 0).find(' ') != std::string::npos)
      return false;
    std::set<std::string_view> labels;
    bool are_usual = true;
    for (std::size_t sample = first_sample_; sample < size_; ++sample) {
      const std::string_view label = rows_.field(sample, 0);
      const bool is_number = looks_numeric(label);
      if (!labels.insert(label).second || (is_number && !std::ranges::all_of(label, is_digit)))
        return false;
      are_usual &= !is_number || label == std::to_string(labels.size());
    }
    if (options_.header || is_quoted || (are_usual && !could_be_title(row))) return true;
    fail<InputError>(
        "{}:{}: this line is one cell short. If it names the columns beside row labels, as R's "
        "write.table does, set header to true (--header); if it is a title, name it in skip_lines",
        path_, rows_.line(row));
  }

  /// "x" above "1,5" and "2,25".
  void refuse_split_decimals() const {
    if (options_.separator != 0 || rows_.separator() != ',' || usual_width_ != 2 || !has_numbers())
      return;
    if (first_sample_ == 0 || rows_.width(first_sample_ - 1) != 1) return;
    for (std::size_t row = first_sample_; row < size_; ++row) {
      if (rows_.width(row) == 2 &&
          !parse_number(fmt::format("{}.{}", rows_.field(row, 0), rows_.field(row, 1))))
        return;
    }
    fail<InputError>(
        "{}:{}: this could be a title above two columns, or the name of one with decimal commas; "
        "set separator to ',' or to ';'",
        path_, rows_.line(first_sample_ - 1));
  }

  /// A logger's first line may have a serial number, and so pass for a sample.
  void refuse_names_below() const {
    const std::size_t row = first_numbers_ + 1, last = size_ - 1;
    if (row >= last || !is_full(row) || !is_full(last) || has_number(row)) return;
    if (std::ranges::any_of(rows_.fields(row), stands_for_number)) return;
    for (std::size_t column = 0; column < usual_width_; ++column) {
      if (!looks_numeric(rows_.field(last, column)) || looks_numeric(rows_.field(row - 1, column)))
        continue;
      fail<InputError>(
          "{}:{}: this line seems to name the columns, though one above it has a number; name the "
          "other lines above the samples in skip_lines (--skip-lines)",
          path_, rows_.line(row));
    }
  }

  /// Anything that could be a damaged sample is none, as it would vanish.
  bool could_be_title(std::size_t row) const {
    if (rows_.separator() != ' ' && rows_.used_width(row) > 1) return false;
    const Cells cells = rows_.fields(row);
    if (!looks_numeric(rows_.field(first_numbers_, 0)))
      return std::ranges::none_of(cells, looks_numeric);
    return !is_digit(cells[0].c_str()[std::strspn(cells[0].c_str(), "+-.")]) &&
           !looks_numeric(cells[0]) && !is_missing_number(cells[0]) &&
           std::ranges::any_of(cells,
                               [](auto& cell) { return has_word(cell) && !looks_numeric(cell); });
  }

  /// Whether this is a sample such as "red,NA". pandas leaves the first cell of its header empty.
  bool lacks_its_numbers(std::size_t row) const {
    if (rows_.width(row) < usual_width_ || rows_.field(row, 0).empty()) return false;
    for (std::size_t column = 0; column < usual_width_; ++column) {
      if (looks_numeric(rows_.field(first_numbers_, column)) &&
          !stands_for_number(rows_.field(row, column)))
        return false;
    }
    return rows_.used_width(row) <= rows_.width(first_numbers_);
  }

  bool has_word_above_number(std::size_t row) const {
    for (std::size_t column = 0;
         row + 1 < size_ && column < std::min(rows_.width(row), rows_.width(row + 1)); ++column) {
      const std::string_view cell = rows_.field(row, column);
      if (!looks_numeric(cell) && !stands_for_number(cell) &&
          looks_numeric(rows_.field(row + 1, column)))
        return true;
    }
    return false;
  }

  /// Whether the first row reads 0, 1, 2 and so on from the column `first`, as the header of a
  /// pandas frame without names does.
  bool counts_columns(std::size_t first) const {
    for (std::size_t column = first; column < rows_.width(0); ++column) {
      if (rows_.field(0, column) != std::to_string(column - first)) return false;
    }
    return rows_.width(0) > first;
  }

  /// "0" and "0,1" are likely first samples. They are in doubt only if no other number is written
  /// as a whole one, and the first column does not go on from 0 as a time would.
  bool counts_few_columns() const {
    if (usual_width_ > 2 || size_ <= usual_width_ || !counts_columns(0)) return false;
    constexpr std::size_t checked_steps = 5;
    std::vector<double> steps;
    double before = 0;
    for (std::size_t row = 1; row < size_; ++row) {
      for (const std::string& cell : rows_.fields(row)) {
        if (!is_missing(cell) && (!looks_numeric(cell) || cell.find_first_of(".,e") == cell.npos))
          return false;
      }
      const std::string_view first = rows_.field(row, 0);
      const double value = number_or_nan(first, first.find(',') == first.npos ? '.' : ',');
      if (row <= checked_steps) steps.push_back(value - std::exchange(before, value));
    }
    return steps.size() < 2 || std::abs(steps[0]) > 1.25 * std::abs(steps[1]) ||
           !std::ranges::all_of(steps, [&](double step) { return step * steps[0] > 0; });
  }

  /// Any row above whole numbers is too likely a first sample to be doubted.
  bool has_fractions_below() const {
    if (size_ < 2 || rows_.width(0) < 3) return false;
    const auto has_mark = [](const std::string& field) {
      return field.find_first_of(".,") != std::string::npos;
    };
    return 2 * std::ranges::count_if(rows_.fields(1), has_mark) > rows_.width(0);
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

  bool has_numbers() const { return first_numbers_ < size_; }
  bool is_full(std::size_t row) const { return rows_.used_width(row) >= usual_width_; }

  bool has_number(std::size_t row) const {
    // Spaces split a title such as "Run 3 of 7" into fields, so only a row's own width counts.
    if (rows_.separator() == ' ' && rows_.width(row) != usual_width_) return false;
    return std::ranges::any_of(rows_.fields(row), looks_numeric);
  }

  const Rows& rows_;
  const TableOptions& options_;
  const std::string& path_;
  std::size_t size_;
  std::size_t usual_width_ = 0;
  /// The first row of full width that holds a number, and the first that would but for its gaps.
  std::size_t first_numbers_ = 0, first_sample_ = 0;
};

}  // namespace

TableHeader find_header(const Rows& rows, const TableOptions& options, const std::string& path) {
  return Top(rows, options, path).header();
}

}  // namespace glia::io
