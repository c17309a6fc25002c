#include <glia/tensor_map.hpp>

#include "core/fail.hpp"

namespace glia {

TensorMap::TensorMap(std::initializer_list<Entry> entries) {
  for (const auto& [name, tensor] : entries) set(name, tensor);
}

const Tensor& TensorMap::operator[](std::string_view name) const {
  if (const Tensor* tensor = find(name)) return *tensor;
  fail("there is no tensor named '{}'; the names are [{}]", name, quoted_list(names()));
}

const Tensor* TensorMap::find(std::string_view name) const {
  const std::size_t position = index_.find(
      name, size(), [&](std::size_t i) -> std::string_view { return entries_[i].first; });
  return position == size() ? nullptr : &entries_[position].second;
}

void TensorMap::set(std::string_view name, Tensor tensor) {
  if (const Tensor* present = find(name)) {
    *const_cast<Tensor*>(present) = std::move(tensor);
  } else {
    entries_.emplace_back(name, std::move(tensor));
    index_.add(entries_.back().first, size() - 1);
  }
}

std::vector<std::string> TensorMap::names() const {
  std::vector<std::string> result;
  result.reserve(entries_.size());
  for (const Entry& entry : entries_) result.push_back(entry.first);
  return result;
}

}  // namespace glia
