#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace glia::io {

/// The fields of a text file, packed row after row.
class Rows {
 public:
  /// Leaves out comments, `skip_lines`, and rows in which every field is empty. A `separator` of 0
  /// is worked out. `path` is for errors.
  Rows(std::string_view text, char separator, std::span<const std::int64_t> skip_lines,
       const std::string& path);

  char separator() const { return separator_; }
  /// The last comment above the first row, without its '#'.
  const std::string& leading_comment() const { return leading_comment_; }
  /// The line and the text of each later comment that has no blank after its '#'.
  const std::vector<std::pair<std::int64_t, std::string>>& tight_comments() const {
    return tight_comments_;
  }

  /// A line without any text, which was left out.
  struct Gap {
    std::size_t next_row;
    std::int64_t line;
    /// Whether it has separators or quotes.
    bool has_cells;
  };
  const std::vector<Gap>& gaps() const { return gaps_; }

  std::size_t size() const { return lines_.size(); }
  /// Where a row starts in the file, counted from 1.
  std::int64_t line(std::size_t row) const { return lines_[row]; }
  std::size_t width(std::size_t row) const { return first_field_[row + 1] - first_field_[row]; }
  /// The width without the empty fields at the end.
  std::size_t used_width(std::size_t row) const;
  std::string_view field(std::size_t row, std::size_t column) const {
    const std::size_t index = first_field_[row] + column;
    return {characters_.data() + field_starts_[index],
            field_starts_[index + 1] - field_starts_[index]};
  }
  bool any_field_has(char character) const {
    return characters_.find(character) != std::string::npos;
  }

 private:
  class Splitter;

  void add_field(std::string_view text);
  void end_row(std::int64_t line, bool has_quotes);
  /// One without quotes.
  void add_plain_row(std::string_view text, std::int64_t line);

  char separator_;
  std::string leading_comment_;
  std::vector<std::pair<std::int64_t, std::string>> tight_comments_;
  std::vector<Gap> gaps_;
  std::string characters_;
  std::vector<std::size_t> field_starts_{0};
  std::vector<std::size_t> first_field_{0};
  std::vector<std::int64_t> lines_;
};

}  // namespace glia::io
