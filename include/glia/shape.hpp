#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace glia {

/// A list of integers, one per axis: sizes, strides or an order of axes. It may have any length,
/// and allocates nothing at the usual ones.
class Shape {
 public:
  using value_type = std::int64_t;
  using iterator = std::int64_t*;
  using const_iterator = const std::int64_t*;

  Shape() = default;
  Shape(std::initializer_list<std::int64_t> values) : Shape(std::span(values)) {}
  Shape(const std::vector<std::int64_t>& values) : Shape(std::span(values)) {}
  explicit Shape(std::span<const std::int64_t> values);
  static Shape filled(std::size_t length, std::int64_t value);

  std::size_t size() const { return spilled_.empty() ? count_ : spilled_.size(); }
  bool empty() const { return size() == 0; }
  /// The product of the entries: 1 for a scalar's shape.
  std::int64_t numel() const;

  iterator begin() { return spilled_.empty() ? local_.data() : spilled_.data(); }
  const_iterator begin() const { return spilled_.empty() ? local_.data() : spilled_.data(); }
  iterator end() { return begin() + size(); }
  const_iterator end() const { return begin() + size(); }
  std::int64_t& operator[](std::size_t index) { return begin()[index]; }
  std::int64_t operator[](std::size_t index) const { return begin()[index]; }
  std::int64_t& back() { return *(end() - 1); }
  std::int64_t back() const { return *(end() - 1); }

  void push_back(std::int64_t value);
  void insert(std::size_t index, std::int64_t value);
  void erase(std::size_t index);
  /// The entries from `first` up to but not including `last`.
  Shape range(std::size_t first, std::size_t last) const;

  friend bool operator==(const Shape& a, const Shape& b);

 private:
  std::array<std::int64_t, 6> local_{};
  std::size_t count_ = 0;
  std::vector<std::int64_t> spilled_;
};

/// One integer or a list of them, so that both `sum(x, 1)` and `sum(x, {0, 2})` read well.
class Axes : public Shape {
 public:
  Axes() = default;
  Axes(std::int64_t only) : Shape{only} {}
  Axes(std::initializer_list<std::int64_t> values) : Shape(values) {}
  Axes(const std::vector<std::int64_t>& values) : Shape(values) {}
  Axes(const Shape& values) : Shape(values) {}
};

/// "[32, 5]"
std::string to_string(const Shape& shape);
std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace glia

#pragma GCC visibility pop
