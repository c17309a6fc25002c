#pragma once

#include "data/runs.hpp"
#include "signature/fields.hpp"

#include <glia/files.hpp>

// Text in tables, as positions among a field's classes.
namespace glia::io {

/// Whether a table's column is not one of numbers, or of true and false.
bool holds_text(const Table& table, const std::string& column);
/// Whether a model has learnt the field from text, of which some may look like numbers.
bool is_from_text(const Field& field);
/// Where each row stands in its file.
Runs lines_of(const Table& table);

/// float64, with NaN for an empty text. `place` words the position of one that is no class.
Tensor positions_among(const Field& field, const Names& texts,
                       const std::function<std::string(std::int64_t)>& place);
/// The numbers that a table's column gives a model's field.
Tensor read_column_as(const Field& field, const Table& table, const std::string& column,
                      const std::string& path);

}  // namespace glia::io
