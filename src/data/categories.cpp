#include "data/categories.hpp"

#include "core/fail.hpp"
#include "io/table_reader.hpp"
#include "io/text.hpp"

#include <glia/ops/creation.hpp>

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace glia::io {

bool holds_text(const Table& table, const std::string& column) try {
  if (!table.is_numeric(column)) table.allowing_missing().numbers(column);
  return false;
} catch (const InputError&) {
  return table.contains(column);
}

bool is_from_text(const Field& field) {
  if (field.classes.empty() || field.transform.contains("codes")) return false;
  return (field.transform != Config() && field.transform.type() == "categories") ||
         std::ranges::any_of(field.classes, [](auto& name) { return looks_numeric(name); });
}

Runs lines_of(const Table& table) {
  Runs lines;
  for (std::int64_t row = 0; row < table.rows(); ++row) lines.add({line_of(table, row), 1});
  return lines;
}

Tensor positions_among(const Field& field, const Names& texts,
                       const std::function<std::string(std::int64_t)>& place) {
  std::unordered_map<std::string_view, double> known{{"", NAN}};
  for (std::size_t i = 0; i < field.classes.size(); ++i) known.emplace(field.classes[i], i);
  std::vector<double> positions;
  positions.reserve(texts.size());
  for (const std::string& text : texts) {
    const auto found = known.find(text);
    if (found == known.end()) {
      fail<InputError>("{} has the category '{}', which the training samples lack; {}",
                       place(std::ssize(positions)), text, suggest(text, field.classes));
    }
    positions.push_back(found->second);
  }
  return tensor(positions);
}

Tensor read_column_as(const Field& field, const Table& table, const std::string& column,
                      const std::string& path) {
  if (field.classes.empty() || !(is_from_text(field) || holds_text(table, column)))
    return table.numbers(column);
  return positions_among(field, table.text(column), [&](std::int64_t row) {
    return fmt::format("{}: '{}': line {}", path, column, line_of(table, row));
  });
}

}  // namespace glia::io
