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

/// Whether `text` is a number with either decimal mark.
bool looks_numeric(std::string_view text);

bool is_utf8(std::string_view text);

/// `text` in quotes, as JSON and TOML both read it. Throws if it is not UTF-8.
std::string json_string(std::string_view text);

/// A CSV field that reads back as this text, also in a spreadsheet: what would be taken for a
/// formula gets an apostrophe in front.
GLIA_PRIVATE_API std::string csv_field(std::string_view text);

}  // namespace glia::io
