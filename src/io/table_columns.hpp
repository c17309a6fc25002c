#pragma once

#include <glia/files.hpp>

#include "io/text.hpp"
#include "signature/fields.hpp"

// Which of a table's columns hold a model's fields.
namespace glia::io {

/// `name` for a single column, else `name.0`, `name.1` and so on.
Names numbered_names(const std::string& name, std::int64_t count);

/// The options, with the first row as the header if they leave that open and a field is named by a
/// number: a header such as "400,500" would pass for a sample.
TableOptions options_for(std::span<const Field> fields, TableOptions options);

/// For each field, its columns as the table spells them. They are found by name, and by position
/// only where the table or the fields have no names. Throws an `InputError` that starts with
/// `path`.
std::vector<Names> match_columns(const Table& table, std::span<const Field> fields,
                                 const std::string& path);

}  // namespace glia::io
