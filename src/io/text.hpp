#pragma once

#include <glia/text.hpp>

#include "core/private_api.hpp"

#include <optional>
#include <string>
#include <string_view>

namespace glia::io {

/// Reads "1.25D-02", "+1.5", ".5", "NaN" and the like in any locale. Empty if `text` is no number.
GLIA_PRIVATE_API std::optional<double> parse_number(std::string_view text, char decimal = '.');
/// The same, and faster for the usual forms.
double number_or_nan(std::string_view text, char decimal);

/// The same for a number with marks between its thousands, such as "1,250.5" or "1'250".
std::optional<double> parse_grouped(std::string_view text, char decimal);

/// Whether `text` is a number with either decimal mark, grouped or not.
bool looks_numeric(std::string_view text);

/// Whether `text` is how some program writes a missing value.
bool is_missing(std::string_view text);
/// Among numbers, more words can only mean that; "NA" could be the name of a class.
bool is_missing_number(std::string_view text);

/// What is left of a column's name without case, spaces, '_' and '-'. Two headers that give the
/// same text name the same column. Arrays, unlike columns, must have a name exactly.
std::string loosened(std::string_view name);

/// All that is not ASCII counts as a letter.
inline bool is_letter(char character) {
  return static_cast<unsigned char>(character) > 127 ||
         ((character | 32) >= 'a' && (character | 32) <= 'z');
}
inline bool is_digit(char character) { return character >= '0' && character <= '9'; }

bool is_utf8(std::string_view text);

/// `text` in quotes, as JSON and TOML both read it. Throws if it is not UTF-8.
std::string json_string(std::string_view text);

/// A CSV field that reads back as this text, also in a spreadsheet: what would be taken for a
/// formula gets an apostrophe in front.
GLIA_PRIVATE_API std::string csv_field(std::string_view text);

}  // namespace glia::io
