#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#pragma GCC visibility push(default)

namespace glia {

namespace detail {
/// C++ would turn a fraction into an integer without a word.
template <class T>
concept IntegerLike = std::is_convertible_v<T, std::int64_t> && !std::is_floating_point_v<T>;
}  // namespace detail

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
  /// Checked. As in Python, -1 is the last entry.
  std::int64_t& operator[](std::int64_t index) { return begin()[position(index)]; }
  std::int64_t operator[](std::int64_t index) const { return begin()[position(index)]; }
  std::int64_t& back() { return (*this)[size() - 1]; }
  std::int64_t back() const { return (*this)[size() - 1]; }

  void push_back(std::int64_t value);
  void insert(std::size_t index, std::int64_t value);
  void erase(std::size_t index);
  /// The entries from `first` up to but not including `last`.
  Shape range(std::size_t first, std::size_t last) const;

  friend bool operator==(const Shape& a, const Shape& b);

 private:
  std::size_t position(std::int64_t index) const {
    return static_cast<std::size_t>(index) < size() ? index : position_from_end(index);
  }
  std::size_t position_from_end(std::int64_t index) const;

  std::array<std::int64_t, 6> local_{};
  std::size_t count_ = 0;
  std::vector<std::int64_t> spilled_;
};

/// The number of one axis: any integer, but no fraction, as in `softmax(x, 0.5)`.
class AxisIndex {
 public:
  template <detail::IntegerLike T>
  AxisIndex(T number) : number_(static_cast<std::int64_t>(number)) {}
  operator std::int64_t() const { return number_; }

 private:
  std::int64_t number_;
};

/// One integer or a list of them, so that both `sum(x, 1)` and `sum(x, {0, 2})` read well.
class Axes : public Shape {
 public:
  Axes() = default;
  /// No fraction or bool: `max(x, 0.5)` and `sum(x, true)` name no axis.
  template <detail::IntegerLike T, class = std::enable_if_t<!std::is_same_v<T, bool>>>
  Axes(T only) : Shape{static_cast<std::int64_t>(only)} {}
  Axes(std::initializer_list<std::int64_t> values) : Shape(values) {}
  Axes(const std::vector<std::int64_t>& values) : Shape(values) {}
  Axes(const Shape& values) : Shape(values) {}
};

/// "[32, 5]"
std::string to_string(const Shape& shape);
std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace glia

#pragma GCC visibility pop
