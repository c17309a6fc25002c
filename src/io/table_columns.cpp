#include "io/table_columns.hpp"

#include "io/blame.hpp"
#include "io/table_preamble.hpp"
#include "io/text.hpp"
#include "signature/match.hpp"

#include <algorithm>

namespace glia::io {
namespace {

/// The position of the column that each name stands for.
std::vector<std::size_t> columns_by_name(const Table& table, const Names& wanted,
                                         const std::string& path) {
  std::vector<std::size_t> columns;
  std::vector<const std::string*> users(table.names().size());
  for (const std::string& name : wanted) {
    if (!table.contains(name) && std::ranges::all_of(table.names(), looks_numeric)) {
      fail<InputError>(
          "{}: there is no column '{}' among {}; if that row is a sample, set header to false "
          "(--no-header)",
          path, name, quoted_list(table.names()));
    }
    const std::string*& user = users[columns.emplace_back(table.index_of(name))];
    if (user != nullptr && *user != name) {
      fail<InputError>("{}: the model has '{}' and '{}', but the table has only '{}'", path, *user,
                       name, table.names()[columns.back()]);
    }
    user = &name;
  }
  return columns;
}

/// Throws if a header that cannot be matched by name has some of the names at other places.
void require_plausible_order(const Table& table, const Names& wanted, const std::string& path) {
  std::vector<Field> own, found;
  for (const std::string& name : wanted) own.push_back({.name = name, .is_named = false});
  for (const std::string& name : table.names()) found.push_back({.name = name});
  blaming(path, [&] { return match_names(own, found); });
}

}  // namespace

Names numbered_names(const std::string& name, std::int64_t count) {
  if (count == 1) return {name};
  Names names(count);
  for (std::int64_t i = 0; i < count; ++i) names[i] = fmt::format("{}.{}", name, i);
  return names;
}

TableOptions options_for(std::span<const Field> fields, TableOptions options) {
  const auto has_number_as_name = [](const Field& field) {
    return field.is_named && looks_numeric(field.name);
  };
  if (!options.header && std::ranges::any_of(fields, has_number_as_name)) options.header = true;
  return options;
}

std::vector<Names> match_columns(const Table& table, std::span<const Field> fields,
                                 const std::string& path) {
  const Names& all = table.names();
  Names wanted;
  std::vector<std::int64_t> widths;
  for (const Field& field : fields) {
    const bool is_open = field.has_any_shape || !is_fixed(field.shape);
    if (is_open && fields.size() == 1 && !(field.is_named && table.has_header())) return {all};
    std::int64_t& width = widths.emplace_back(is_open ? 0 : field.shape.numel());
    while (is_open && table.contains(fmt::format("{}.{}", field.name, width))) ++width;
    if (width == 0) width = 1;
    std::ranges::move(numbered_names(field.name, width), std::back_inserter(wanted));
  }

  // Without a header, "column3" is the name of a place, which training may have picked.
  const bool has_all =
      std::ranges::all_of(wanted, [&](auto& name) { return table.contains(name); });
  Names found = all;
  if (has_all || (table.has_header() && std::ranges::any_of(fields, &Field::is_named))) {
    found.clear();
    for (const std::size_t i : columns_by_name(table, wanted, path)) found.push_back(all[i]);
  } else if (all.size() != wanted.size()) {
    fail<InputError>("{}: the table has {} columns, but the model takes {}: {}", path, all.size(),
                     wanted.size(), quoted_list(wanted));
  } else {
    if (table.has_header()) require_plausible_order(table, wanted, path);
    require_mentioned_order(table, wanted, path);
  }
  std::vector<Names> columns;
  for (auto next = found.begin(); const std::int64_t width : widths) {
    columns.emplace_back(next, next + width);
    next += width;
  }
  return columns;
}

}  // namespace glia::io
