#pragma once

#include <glia/detail/name_index.hpp>
#include <glia/tensor.hpp>

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace glia {

/// Named tensors, in the order in which they were added.
class TensorMap {
 public:
  using Entry = std::pair<std::string, Tensor>;

  TensorMap() = default;
  TensorMap(std::initializer_list<Entry> entries);

  /// Throws if the name is absent, and lists those that are present.
  const Tensor& operator[](std::string_view name) const;
  /// Null if the name is absent.
  const Tensor* find(std::string_view name) const;
  bool contains(std::string_view name) const { return find(name) != nullptr; }
  /// Adds an entry, or replaces the one of that name.
  void set(std::string_view name, Tensor tensor);

  std::vector<std::string> names() const;
  std::size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  std::vector<Entry> entries_;
  detail::NameIndex index_;
};

/// Some samples of a data set, by variable.
using Batch = TensorMap;

}  // namespace glia

#pragma GCC visibility pop
