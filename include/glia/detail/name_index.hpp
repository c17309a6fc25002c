#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)

namespace glia::detail {

/// Finds names in a list that only grows. A short list is searched, so it costs no memory.
class NameIndex {
 public:
  void add(std::string_view name, std::size_t position) {
    if (position >= searched) later_.emplace(name, position);
  }

  /// `size` if it is absent. `name_at` gives the name at a position.
  template <class NameAt>
  std::size_t find(std::string_view name, std::size_t size, const NameAt& name_at) const {
    for (std::size_t position = 0; position < size && position < searched; ++position) {
      if (name_at(position) == name) return position;
    }
    const auto found = later_.find(name);
    return found == later_.end() ? size : found->second;
  }

 private:
  static constexpr std::size_t searched = 32;
  std::map<std::string, std::size_t, std::less<>> later_;
};

}  // namespace glia::detail

#pragma GCC visibility pop
