#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace glia::io {

/// The fields of a text file, packed row after row.
class Rows {
 public:
  /// Which part of its file a text is.
  struct Extent {
    std::int64_t lines_before;
    /// Otherwise the text may end anywhere, and only its whole rows are taken.
    bool reaches_end;
  };

  static constexpr std::size_t longest_row = 1 << 30;
  [[noreturn]] static void refuse_long_row(const std::string& path, std::int64_t line);

  /// Leaves out comments, rules, `skip_lines`, and rows in which every field is empty. A
  /// `separator` of 0 is worked out. `path` is for errors.
  Rows(std::string text, char separator, std::span<const std::int64_t> skip_lines,
       const std::string& path, Extent extent = {0, true});

  /// How much of the text, and how many of the file's lines, the last row ends after.
  std::size_t used_bytes() const { return used_bytes_; }
  std::int64_t used_lines() const { return used_lines_; }

  char separator() const { return separator_; }

  struct Comment {
    std::size_t next_row;
    std::int64_t line;
    /// From its '#' or '%' on.
    std::string text;
  };
  const std::vector<Comment>& comments() const { return comments_; }

  /// A line without any value, which was left out.
  struct Gap {
    /// Empty cells have separators or quotes, and a rule is drawn with dashes or the like.
    enum class Kind : std::uint8_t { blank, empty_cells, rule };

    std::size_t next_row;
    std::int64_t line;
    Kind kind;
  };
  const std::vector<Gap>& gaps() const { return gaps_; }

  std::size_t size() const { return rows_.size() - 1; }
  /// Where a row starts in the file, counted from 1.
  std::int64_t line(std::size_t row) const { return rows_[row].line; }
  bool has_quotes(std::size_t row) const { return rows_[row].has_quotes; }
  std::size_t width(std::size_t row) const {
    return rows_[row + 1].first_field - rows_[row].first_field;
  }
  /// The width without the empty fields at the end.
  std::size_t used_width(std::size_t row) const;
  std::string_view field(std::size_t row, std::size_t column) const {
    const std::size_t index = rows_[row].first_field + column;
    const std::uint32_t start = column == 0 ? 0 : field_ends_[index - 1] + 1;
    return {characters_.data() + rows_[row].first_character + start, field_ends_[index] - start};
  }
  bool is_quoted(std::size_t row, std::size_t column) const {
    const std::size_t index = rows_[row].first_field + column;
    return index < are_quoted_.size() && are_quoted_[index];
  }
  /// As far as `used_width`.
  std::vector<std::string> fields(std::size_t row) const;
  /// The same of one line. There are none if it is no row.
  static std::vector<std::string> fields_in(const std::string& line, char separator);
  bool any_field_has(char character) const {
    return characters_.find(character) != std::string::npos;
  }

 private:
  class Splitter;

  struct Row {
    std::size_t first_character = 0;
    std::size_t first_field = 0;
    std::int64_t line : 56 = 0;
    bool has_quotes = false;
  };

  void add_field(std::string_view text);
  void add_bare_fields(std::string_view text);
  void end_row(std::int64_t line, bool has_quotes);
  /// One without quotes.
  void add_plain_row(std::string_view text, std::int64_t line);

  char separator_;
  std::size_t used_bytes_ = 0;
  std::int64_t used_lines_ = 0;
  std::vector<Comment> comments_;
  std::vector<Gap> gaps_;
  /// The text, with the fields packed over it, each followed by a null character. They never take
  /// more room than was read, so what is still to read stays as it is.
  std::string characters_;
  std::size_t packed_size_ = 0;
  /// Counted from the start of the row, as wider numbers would take more memory than the text.
  std::vector<std::uint32_t> field_ends_;
  /// For each field, up to the last that had quotes.
  std::vector<bool> are_quoted_;
  /// The last one is not yet complete.
  std::vector<Row> rows_{1};
};

}  // namespace glia::io
