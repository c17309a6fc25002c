#include "io/table_reader.hpp"

#include "io/formats.hpp"

#include <algorithm>
#include <utility>

namespace glia::io {
namespace {

constexpr std::size_t block_bytes = 1 << 20;
constexpr std::size_t least_rows = 256;

std::size_t first_line_end(std::string_view text) {
  return std::min(text.find('\n'), text.find('\r'));
}

}  // namespace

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

bool TableReader::fill(std::size_t count) {
  while (text_.size() < count) {
    // One more than the file has, so that a small one takes no more memory than it needs.
    const std::size_t wanted =
        std::min<std::uint64_t>(block_bytes, source_.size().value_or(block_bytes) + 1);
    const std::size_t found = source_.append_to(text_, wanted);
    const std::string_view block = std::string_view(text_).substr(text_.size() - found);
    if (const std::size_t null = block.find('\0'); null != block.npos) {
      fail<InputError>("{}:{}: this line has a NUL byte, so the file is neither UTF-8 text nor {}",
                       source_.name(), line_at(text_.size() - found + null), array_formats);
    }
    if (found < wanted) return false;
    endless_bytes_ = first_line_end(block) == block.npos ? endless_bytes_ + found : 0;
    if (endless_bytes_ == block_bytes || endless_bytes_ > Rows::longest_row) check_open_line();
  }
  return true;
}

/// Looks ahead for the end of a long line, so that one beyond the limit takes no memory.
void TableReader::check_open_line() const {
  for (std::uint64_t ahead = 0; endless_bytes_ + ahead <= Rows::longest_row; ahead += block_bytes) {
    const std::string block = source_.look_at(source_.position() + ahead, block_bytes);
    if (block.size() < block_bytes || first_line_end(block) != block.npos) return;
  }
  Rows::refuse_long_row(source_.name(), line_at(text_.size()));
}

std::int64_t TableReader::line_at(std::size_t position) const {
  const std::string_view before = std::string_view(text_).substr(0, position);
  return lines_before_ + 1 +
         std::max(std::ranges::count(before, '\n'), std::ranges::count(before, '\r'));
}

Rows TableReader::split(std::string text, bool reaches_end) const {
  return {std::move(text),
          layout_ ? separator_ : options_.separator,
          options_.skip_lines,
          source_.name(),
          {lines_before_, reaches_end}};
}

Table TableReader::to_table(Rows rows) {
  const std::string& path = source_.name();
  const bool is_whole = !layout_ && is_done_;
  layout_ = layout_ ? continue_layout(std::move(*layout_), rows, path)
                    : find_layout(rows, options_, path);
  if (!is_whole) check_thousands(rows);
  is_done_ ? totals_.refuse(rows, *layout_, path) : totals_.add(rows, *layout_);
  separator_ = rows.separator();
  lines_before_ = rows.used_lines();
  return make_table(path, std::move(rows), *layout_, options_);
}

/// What makes a point between tabs doubtful may lie in any two parts.
void TableReader::check_thousands(const Rows& rows) {
  if (rows.separator() != '\t' || options_.decimal != 0) return;
  thousands_.add(rows, layout_->first_row);
  const std::optional<std::size_t> column = thousands_.column();
  if (!is_done_ || layout_->decimal != '.' || !column) return;
  source_.refuse(
      "column {} is ambiguous, as its points could be decimal ones or stand between thousands; set "
      "decimal to '.' or ',' (--decimal)",
      *column + 1);
}

Table TableReader::read_rest() {
  // What is no table at all shows that in its first lines.
  constexpr std::size_t large = 16 * block_bytes;
  const std::uint64_t size = source_.size().value_or(0);
  if (!layout_)
    text_.reserve(std::min<std::uint64_t>(size, large) +
                  std::min<std::uint64_t>(size, block_bytes));
  if (!layout_ && fill(large)) {
    const Rows top = split(text_.substr(0, block_bytes), /*reaches_end=*/false);
    if (top.size() >= least_rows) find_layout(top, options_, source_.name());
    text_.reserve(size + block_bytes);
  }
  fill(SIZE_MAX);
  is_done_ = true;
  return to_table(split(std::exchange(text_, {}), /*reaches_end=*/true));
}

Table TableReader::read_some() {
  // The last part is no shorter than the others, so that it shows which of its rows stand out.
  for (; fill(2 * part_bytes_); part_bytes_ *= 2) {
    Rows rows = split(text_.substr(0, part_bytes_), /*reaches_end=*/false);
    // It takes a few rows to show the layout, and many to repay the work for each column.
    if (rows.size() < (part_bytes_ < 8 * block_bytes ? least_rows : 16)) continue;
    text_.erase(0, rows.used_bytes());
    return to_table(std::move(rows));
  }
  return read_rest();
}

Table read_table(Source& source, const TableOptions& options) {
  return TableReader(source, options).read_rest();
}

}  // namespace glia::io
