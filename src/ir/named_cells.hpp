#pragma once

#include <glia/cell.hpp>
#include <glia/tensor_map.hpp>

#include "core/fail.hpp"

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace glia {

/// The item of that name. Otherwise the error says what was sought, and gives the nearest name.
template <class Item>
const Item& find_named(const std::vector<std::pair<std::string, Item>>& items,
                       std::string_view name, std::string_view kind) {
  std::vector<std::string> names;
  for (const auto& [candidate, item] : items) {
    if (candidate == name) return item;
    names.push_back(candidate);
  }
  if (names.empty()) fail("there is no {} '{}', nor any other", kind, name);
  fail("there is no {} '{}'; {}", kind, name, suggest(name, names));
}

/// Assigns each cell the tensor of its name, converted to its dtype and device; a cell with several
/// names needs only one. If anything does not fit, it lists all that in an `InputError` about
/// `owner`, and assigns nothing.
void assign_all(const std::vector<std::pair<std::string, Cell>>& cells, const TensorMap& tensors,
                std::string_view owner);

}  // namespace glia
