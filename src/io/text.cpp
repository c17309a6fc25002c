#include "io/text.hpp"

#include <fmt/format.h>
#include <iconv.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace glia {
namespace io {
namespace {

std::optional<double> parse_plain_number(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc::invalid_argument || end != text.data() + text.size()) return {};
  if (error == std::errc()) return value;
  const bool is_tiny =
      text.find("e-") != std::string_view::npos || text.find("E-") != std::string_view::npos;
  return is_tiny ? std::optional(0.0) : std::nullopt;
}

}  // namespace

double number_or_nan(std::string_view text, char decimal) {
  const auto reads_as = [&](auto& value) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    return error == std::errc() && end == text.data() + text.size();
  };
  if (std::uint32_t whole = 0; reads_as(whole)) return whole;
  if (double value = 0; decimal == '.' && reads_as(value)) return value;
  return parse_number(text, decimal).value_or(NAN);
}

std::optional<double> parse_number(std::string_view text, char decimal) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  // No number needs as many digits.
  std::array<char, 1024> plain;
  if (text.size() >= plain.size()) return {};
  constexpr std::string_view minus_sign = "\u2212";
  std::size_t size = 0;
  bool has_fraction = false;
  for (; !text.empty(); text.remove_prefix(1)) {
    char character = text[0];
    if (text.starts_with(minus_sign)) {
      character = '-';
      text.remove_prefix(minus_sign.size() - 1);
    } else if (character == '.' && decimal != '.') {
      return {};
    } else if (character == decimal) {
      character = '.';
    } else if (character == 'd' || character == 'D') {
      character = 'e';
    }
    // Fortran drops the letter before an exponent of three digits: 1.5-100.
    if (text.size() == 4 && (character == '-' || character == '+') && has_fraction &&
        is_digit(plain[size - 1])) {
      plain[size++] = 'e';
    }
    has_fraction |= character == '.';
    plain[size++] = character;
  }
  return parse_plain_number({plain.data(), size});
}

std::optional<double> parse_grouped(std::string_view text, char decimal) {
  // A plain space is not among them, as it may as well stand between two numbers.
  const std::string_view usual = decimal == ',' ? "." : decimal == '.' ? "," : "'";
  const std::string_view marks[] = {usual, "'", "\u2019", "\u00a0", "\u202f", "\u2009"};
  const auto count_digits = [&] { return std::ranges::find_if_not(text, is_digit) - text.begin(); };
  std::string plain;
  const auto take = [&](std::size_t count) {
    plain += text.substr(0, count);
    text.remove_prefix(count);
  };
  for (const std::string_view sign : {"-", "+", "\u2212"})
    take(text.starts_with(sign) ? sign.size() : 0);
  if (count_digits() == 0 || count_digits() > 3 || text[0] == '0') return {};
  take(count_digits());
  const auto* mark = std::ranges::find_if(marks, [&](auto each) { return text.starts_with(each); });
  if (mark == std::end(marks)) return {};
  while (text.starts_with(*mark)) {
    text.remove_prefix(mark->size());
    if (count_digits() != 3) return {};
    take(3);
  }
  if (!text.empty() && text[0] != decimal) return {};
  return parse_number(plain.append(text), decimal);
}

bool looks_numeric(std::string_view text) {
  return parse_number(text) || parse_number(text, ',') || parse_grouped(text, '.') ||
         parse_grouped(text, ',');
}

bool is_missing(std::string_view text) {
  const std::string loose = loosened(text);
  return text.empty() || loose == "nan" || loose == "#n/a";
}

bool is_missing_number(std::string_view text) {
  const std::string loose = loosened(text);
  return is_missing(text) || loose == "na" || loose == "n/a" || loose == "null" || loose == "<na>";
}

std::string loosened(std::string_view name) {
  // `csv_field` puts this guard before what looks like a formula.
  if (name.starts_with('\'') && name.find_first_of("=+-@\t\r") == 1) name.remove_prefix(1);
  std::string loose;
  // The sign of a number is no mere spelling.
  if (name.starts_with('-') && name.find_first_of("0123456789.") == 1) loose = "-";
  for (const char character : name) {
    if (character == ' ' || character == '_' || character == '-') continue;
    loose += character >= 'A' && character <= 'Z' ? character - 'A' + 'a' : character;
  }
  return loose;
}

bool is_utf8(std::string_view text) {
  std::u32string decoded(text.size(), 0);
  auto* in = const_cast<char*>(text.data());
  auto* out = reinterpret_cast<char*>(decoded.data());
  std::size_t in_left = text.size();
  std::size_t out_left = decoded.size() * sizeof(char32_t);
  iconv_t decoder = iconv_open("UCS-4", "UTF-8");
  iconv(decoder, &in, &in_left, &out, &out_left);
  iconv_close(decoder);
  return in_left == 0;
}

std::string csv_field(std::string_view text) {
  // Signs alone, such as the class "-", give a spreadsheet nothing to run.
  const bool looks_like_formula =
      text.find_first_of("=+-@\t\r") == 0 && !parse_number(text) &&
      std::ranges::any_of(text, [](char c) { return is_letter(c) || is_digit(c); });
  std::string field = (looks_like_formula ? "'" : "") + std::string(text);
  const bool needs_quotes = field.find_first_of(",;\"\t\r\n") != std::string::npos ||
                            field.find_first_of(" #%") == 0 || field.ends_with(' ');
  if (!needs_quotes) return field;
  std::string quoted = "\"";
  for (const char character : field) quoted.append(character == '"' ? 2 : 1, character);
  return quoted + '"';
}

}  // namespace io

std::string printable(std::string_view text, bool keep_lines) {
  std::string shown;
  for (const unsigned char byte : text) {
    // In UTF-8 these are the controls from U+0080 on, of which one starts a command as "ESC ["
    // does.
    const bool is_high_control = byte >= 0x80 && byte < 0xa0 && shown.ends_with('\xc2');
    if (is_high_control) shown.pop_back();
    if (is_high_control || ((byte < 0x20 || byte == 0x7f) && !(keep_lines && byte == '\n'))) {
      shown += fmt::format("\\x{:02x}", byte);
    } else {
      shown += static_cast<char>(byte);
    }
  }
  return shown;
}

}  // namespace glia
