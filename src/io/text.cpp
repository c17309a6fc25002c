#include "io/text.hpp"

#include <fmt/format.h>
#include <iconv.h>

#include <array>
#include <charconv>
#include <cmath>

namespace glia {
namespace io {
namespace {

bool is_digit(char character) { return character >= '0' && character <= '9'; }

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

bool looks_numeric(std::string_view text) { return parse_number(text) || parse_number(text, ','); }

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
  const bool looks_like_formula = text.find_first_of("=+-@\t\r") == 0 && !parse_number(text);
  std::string field = (looks_like_formula ? "'" : "") + std::string(text);
  const bool needs_quotes = field.find_first_of(",;\"\t\r\n") != std::string::npos ||
                            field.find_first_of(" #") == 0 || field.ends_with(' ');
  if (!needs_quotes) return field;
  std::string quoted = "\"";
  for (const char character : field) quoted.append(character == '"' ? 2 : 1, character);
  return quoted + '"';
}

}  // namespace io

std::string printable(std::string_view text, bool keep_lines) {
  std::string shown;
  for (const unsigned char byte : text) {
    if ((byte < 0x20 || byte == 0x7f) && !(keep_lines && byte == '\n')) {
      shown += fmt::format("\\x{:02x}", byte);
    } else {
      shown += static_cast<char>(byte);
    }
  }
  return shown;
}

}  // namespace glia
