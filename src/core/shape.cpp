#include <glia/shape.hpp>

#include "core/fail.hpp"

#include <algorithm>
#include <ostream>

namespace glia {

Shape::Shape(std::span<const std::int64_t> values) {
  for (const std::int64_t value : values) push_back(value);
}

Shape Shape::filled(std::size_t length, std::int64_t value) {
  Shape result;
  while (result.size() < length) result.push_back(value);
  return result;
}

std::int64_t Shape::numel() const {
  std::uint64_t product = 1;  // Wraps without harm: tensors refuse such shapes.
  for (const std::int64_t size : *this) product *= static_cast<std::uint64_t>(size);
  return static_cast<std::int64_t>(product);
}

std::size_t Shape::position_from_end(std::int64_t index) const {
  if (index >= 0 || index < -std::ssize(*this)) fail("{} has no entry {}", *this, index);
  return index + size();
}

void Shape::push_back(std::int64_t value) {
  if (spilled_.empty() && count_ < local_.size()) {
    local_[count_++] = value;
    return;
  }
  if (spilled_.empty()) spilled_.assign(local_.begin(), local_.end());
  spilled_.push_back(value);
  count_ = 0;
}

void Shape::insert(std::size_t index, std::int64_t value) {
  push_back(value);
  std::rotate(begin() + index, end() - 1, end());
}

void Shape::erase(std::size_t index) {
  std::rotate(begin() + index, begin() + index + 1, end());
  *this = range(0, size() - 1);
}

Shape Shape::range(std::size_t first, std::size_t last) const {
  return Shape(std::span(begin() + first, begin() + last));
}

// GCC does not apply the header's visibility to a friend.
[[gnu::visibility("default")]] bool operator==(const Shape& a, const Shape& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end());
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const std::int64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return '[' + text + ']';
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << to_string(shape); }

}  // namespace glia
