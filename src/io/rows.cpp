#include "io/rows.hpp"

#include "core/fail.hpp"
#include "io/text.hpp"

#include <algorithm>
#include <utility>

namespace glia::io {
namespace {

constexpr std::size_t sampled_lines = 64;

bool is_blank(char character) { return character == ' ' || character == '\t'; }

std::string_view trim(std::string_view text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

/// The lines of a text, with Unix, Windows or old Mac endings.
class Lines {
 public:
  Lines(std::string_view text, std::span<const std::int64_t> skipped, std::int64_t before = 0)
      : rest_(text), skipped_(skipped), number_(before) {}

  bool next() {
    while (!rest_.empty()) {
      // With old Mac endings, the search for '\n' must not start anew for each line.
      if (rest_.size() <= from_newline_)
        from_newline_ = rest_.size() - std::min(rest_.find('\n'), rest_.size());
      text_ = rest_.substr(0, rest_.size() - from_newline_);
      text_ = text_.substr(0, text_.find('\r'));
      rest_.remove_prefix(text_.size());
      if (!rest_.empty()) rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : 1);
      if (std::ranges::find(skipped_, ++number_) == skipped_.end()) return true;
    }
    return false;
  }

  std::int64_t number() const { return number_; }
  std::string_view text() const { return text_; }
  std::size_t bytes_left() const { return rest_.size(); }
  std::string_view trimmed() const { return trim(text_); }

  /// A row that starts with a spreadsheet's error value is not a comment, or it would vanish.
  bool is_comment() const {
    static constexpr std::string_view errors[] = {"#DIV/0!", "#N/A",  "#NAME?", "#NULL!",
                                                  "#NUM!",   "#REF!", "#VALUE!"};
    const std::string_view line = trimmed();
    return (line.starts_with('#') || line.starts_with('%')) &&
           std::ranges::none_of(errors, [&](auto error) { return line.starts_with(error); });
  }

  /// Such as "-----  ---" or "|===|===|". Between commas, shorter dashes would be missing values.
  bool is_rule(char separator) const {
    if (text_.empty() || is_digit(text_.back())) return false;
    const auto has_only = [&](const char* marks) {
      return text_.find_first_not_of(marks) == text_.npos;
    };
    const auto has = [&](const char* part) { return text_.find(part) != text_.npos; };
    if (separator == ' ' && has_only("-= ")) return !trimmed().empty();
    return has_only("-=_+|:,; \t") && (has("---") || has("===") || has("___") || has("-+-"));
  }

 private:
  std::string_view rest_;
  std::span<const std::int64_t> skipped_;
  std::string_view text_;
  std::int64_t number_;
  /// The characters from the next '\n' to the end.
  std::size_t from_newline_ = SIZE_MAX;
};

/// What speaks for a separator: the lines that have it, and the numbers that it sets apart.
struct Evidence {
  Evidence(std::span<const std::string_view> sample, char separator) {
    for (const std::string_view line : sample) {
      bool quoted = false;
      std::size_t start = 0;
      for (std::size_t end = 0; end < line.size(); ++end) {
        if (line[end] == '"') quoted = !quoted;
        if (quoted || line[end] != separator) continue;
        count(line.substr(start, end - start));
        start = end + 1;
      }
      count(line.substr(start));
      if (start > 0) ++lines;
    }
  }

  void count(std::string_view field) {
    field.remove_prefix(std::min(field.find_first_not_of(" \t\""), field.size()));
    field = field.substr(0, field.find_last_not_of(" \t\"") + 1);
    // In "1,\t2" the comma is the separator, though "1," could be a number.
    if (looks_numeric(field) && !field.ends_with(',')) ++numbers;
  }

  std::size_t lines = 0;
  std::size_t numbers = 0;
};

/// The first candidate that most lines have. Commas may be decimal marks and spaces may be
/// padding, so they come last. A mark inside a column of text, as in "1,red|blue,2", gives way to
/// one that is as common and sets more numbers apart.
char find_separator(Lines lines) {
  std::vector<std::string_view> sample;
  while (sample.size() < sampled_lines && lines.next()) {
    if (lines.is_comment() || lines.is_rule(0) || lines.trimmed().empty()) continue;
    sample.push_back(lines.trimmed());
  }
  char chosen = ',';
  std::optional<Evidence> best;
  for (const char candidate : {'\t', ';', '|', ',', ' '}) {
    const Evidence found(sample, candidate);
    if (2 * found.lines <= sample.size()) continue;
    if (!best ||
        (candidate != ' ' && found.lines >= best->lines && found.numbers > best->numbers)) {
      chosen = candidate;
      best = found;
    }
  }
  return chosen;
}

/// `line` with one space for each run of blanks outside quotes.
std::string squeezed(std::string_view line) {
  std::string result;
  bool quoted = false;
  for (const char character : line) {
    if (character == '"') quoted = !quoted;
    const bool is_gap = !quoted && is_blank(character);
    if (!is_gap || !result.ends_with(' ')) result += is_gap ? ' ' : character;
  }
  return result;
}

}  // namespace

/// Takes rows that have quotes, which may span lines. A quote is text unless it starts a field, or
/// ends one that it started; inside such a field, two stand for one.
class Rows::Splitter {
 public:
  explicit Splitter(Rows& rows) : rows_(rows) {}

  /// The first line of a row that is still inside quotes, or 0.
  std::int64_t open_line() const { return open_line_; }

  void feed(std::string_view line, std::int64_t number) {
    bool is_quoted = open_line_ != 0;
    if (!is_quoted) open_line_ = number;
    for (;; is_quoted = false, line.remove_prefix(1)) {
      if (!is_quoted && after_padding(line).starts_with('"')) {
        line = after_padding(line).substr(1);
        is_quoted = true;
      }
      if (!is_quoted) {
        const std::string_view field = line.substr(0, line.find(rows_.separator_));
        rows_.add_field(trim(field));
        line.remove_prefix(field.size());
      } else if (!take_quoted(line)) {
        return;
      }
      if (line.empty()) return rows_.end_row(std::exchange(open_line_, 0), /*has_quotes=*/true);
    }
  }

 private:
  std::string_view after_padding(std::string_view text) const {
    while (!text.empty() && is_blank(text[0]) && text[0] != rows_.separator_) text.remove_prefix(1);
    return text;
  }

  /// Leaves `line` at the separator after the field. False if the field goes on in the next line.
  bool take_quoted(std::string_view& line) {
    for (std::size_t quote; (quote = line.find('"')) != std::string_view::npos;) {
      field_ += line.substr(0, quote);
      line.remove_prefix(quote + 1);
      if (const std::string_view rest = after_padding(line);
          rest.empty() || rest[0] == rows_.separator_) {
        rows_.are_quoted_.resize(rows_.field_ends_.size());
        rows_.are_quoted_.push_back(true);
        rows_.add_field(std::exchange(field_, {}));
        line = rest;
        return true;
      }
      field_ += '"';
      if (line[0] == '"') line.remove_prefix(1);
    }
    field_.append(line) += '\n';
    return false;
  }

  Rows& rows_;
  std::string field_;
  std::int64_t open_line_ = 0;
};

void Rows::refuse_long_row(const std::string& path, std::int64_t line) {
  fail<InputError>("{}:{}: the row is longer than 1 GiB, or a quote in it is never closed", path,
                   line);
}

Rows::Rows(std::string text, char separator, std::span<const std::int64_t> skip_lines,
           const std::string& path, Extent extent)
    : separator_(separator != 0 ? separator : find_separator({text, skip_lines})),
      characters_(std::move(text)) {
  // Growing would cost more than pages that are never touched.
  field_ends_.reserve(characters_.size() / 2);
  Splitter splitter(*this);
  const char* row_start = nullptr;
  for (Lines lines(characters_, skip_lines, extent.lines_before); lines.next();) {
    const std::size_t rows_before = size();
    if (splitter.open_line() == 0) row_start = lines.text().data();
    if (lines.text().data() + lines.text().size() - row_start > longest_row) {
      refuse_long_row(path, splitter.open_line() != 0 ? splitter.open_line() : lines.number());
    }
    if (!extent.reaches_end && lines.bytes_left() == 0) break;
    if (splitter.open_line() != 0) {
      splitter.feed(lines.text(), lines.number());
    } else if (lines.is_comment()) {
      comments_.push_back({size(), lines.number(), std::string(lines.trimmed())});
    } else if (lines.is_rule(separator_)) {
      gaps_.push_back({size(), lines.number(), Gap::Kind::rule});
    } else if (lines.text().find('"') == std::string_view::npos) {
      add_plain_row(lines.text(), lines.number());
    } else {
      splitter.feed(separator_ == ' ' ? std::string_view(squeezed(lines.trimmed())) : lines.text(),
                    lines.number());
    }
    if (size() == rows_before) continue;
    used_bytes_ = characters_.size() - lines.bytes_left();
    used_lines_ = lines.number();
  }
  if (splitter.open_line() != 0 && extent.reaches_end) {
    fail<InputError>("{}:{}: a quote is never closed", path, splitter.open_line());
  }
  // They are read again with the rest.
  if (!extent.reaches_end) std::erase_if(gaps_, [&](Gap gap) { return gap.next_row == size(); });
  characters_.resize(std::min(packed_size_, characters_.size()));
}

void Rows::add_field(std::string_view text) {
  std::char_traits<char>::move(&characters_[packed_size_], text.data(), text.size());
  packed_size_ += text.size();
  field_ends_.push_back(packed_size_ - rows_.back().first_character);
  characters_[packed_size_++] = '\0';
}

/// A whole row without quotes or padding. No branch depends on the text, because in a table of
/// short numbers the processor would guess wrong at most separators.
void Rows::add_bare_fields(std::string_view text) {
  const char separator = separator_;
  char* const row = &characters_[packed_size_];
  const std::size_t first_field = field_ends_.size();
  add_field(text);
  field_ends_.resize(first_field + text.size() + 1);
  std::uint32_t* const first = &field_ends_[first_field];
  std::uint32_t* last = first;
  for (std::size_t i = 0; i < text.size(); ++i) {
    *last = i;
    last += row[i] == separator;
  }
  *last = text.size();
  std::for_each(first, last, [&](std::uint32_t end) { row[end] = '\0'; });
  field_ends_.resize(first_field + (last - first) + 1);
}

void Rows::end_row(std::int64_t line, bool has_quotes) {
  Row& row = rows_.back();
  const std::size_t fields = field_ends_.size() - row.first_field;
  if (packed_size_ - row.first_character == fields) {
    gaps_.push_back(
        {size(), line, has_quotes || fields > 1 ? Gap::Kind::empty_cells : Gap::Kind::blank});
    packed_size_ = row.first_character;
    are_quoted_.resize(std::min(are_quoted_.size(), row.first_field));
    return field_ends_.resize(row.first_field);
  }
  row.line = line;
  row.has_quotes = has_quotes;
  rows_.push_back({packed_size_, field_ends_.size()});
}

void Rows::add_plain_row(std::string_view text, std::int64_t line) {
  const bool is_aligned = separator_ == ' ';
  if (is_aligned) text = trim(text);
  const auto has = [&](char blank) { return text.find(blank) != std::string_view::npos; };
  if (!has(' ') && (separator_ == '\t' || !has('\t'))) {
    add_bare_fields(text);
    return end_row(line, /*has_quotes=*/false);
  }
  while (true) {
    const std::size_t end = is_aligned ? std::ranges::find_if(text, is_blank) - text.begin()
                                       : std::min(text.find(separator_), text.size());
    add_field(trim(text.substr(0, end)));
    if (end == text.size()) return end_row(line, /*has_quotes=*/false);
    text.remove_prefix(end + 1);
    if (is_aligned) text = trim(text);
  }
}

std::size_t Rows::used_width(std::size_t row) const {
  std::size_t used = width(row);
  while (field(row, used - 1).empty()) --used;
  return used;
}

std::vector<std::string> Rows::fields(std::size_t row) const {
  std::vector<std::string> all(used_width(row));
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = field(row, i);
  return all;
}

std::vector<std::string> Rows::fields_in(const std::string& line, char separator) {
  // A quote that is never closed gives no row.
  const Rows rows(line + "\n\n", separator, {}, "", {0, /*reaches_end=*/false});
  return rows.size() == 1 ? rows.fields(0) : std::vector<std::string>();
}

}  // namespace glia::io
