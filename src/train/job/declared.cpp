#include "train/job/declared.hpp"

#include "core/fail.hpp"
#include "train/chunks.hpp"
#include "train/job/job_file.hpp"

#include <glia/ops/creation.hpp>

namespace glia::job {

Column declared_column(const std::string& name, const Shape& shape) {
  return {.name = name,
          .path = "[data]",
          .variable = name,
          .named = true,
          .values = zeros(with_batch_axis(shape, 0))};
}

std::vector<Column> declared_columns(const Config& entries) {
  std::vector<Column> columns;
  for (const Config& entry : one_or_many(entries)) {
    const Config table = entry.kind() == Config::Kind::table ? entry : Config{{"name", entry}};
    check_keys(table, {"name", "shape"});
    const auto name = table.get<std::string>("name");
    const Shape shape = table.get<Axes>("shape", {});
    if (name.empty() || std::ranges::count(columns, name, &Column::name) > 0) {
      entry.refuse(fmt::format("the name '{}' is empty or taken", name));
    }
    if (std::ranges::any_of(shape, [](std::int64_t size) { return size < 1; })) {
      entry.refuse(fmt::format("'{}' cannot have the shape {}", name, shape));
    }
    columns.push_back(declared_column(name, shape));
  }
  if (columns.empty()) entries.refuse("the list names no variable");
  return columns;
}

}  // namespace glia::job
