#include "ir/checks.hpp"

#include <algorithm>

namespace glia::ir {

void check_shape(std::string_view operation, const Shape& shape) {
  double count = 1;
  for (const std::int64_t size : shape) {
    if (size < 0) fail("{}: shape {} has a negative size", operation, shape);
    count *= static_cast<double>(std::max<std::int64_t>(size, 1));
  }
  if (count > 0x1p56) fail("{}: shape {} has too many elements", operation, shape);
}

std::int64_t check_axis(std::string_view operation, std::int64_t axis, const Shape& shape,
                        std::int64_t extra) {
  const std::int64_t rank = static_cast<std::int64_t>(shape.size()) + extra;
  if (axis < -rank || axis >= rank) {
    fail("{}: axis {} is out of range for shape {}", operation, axis, shape);
  }
  return axis < 0 ? axis + rank : axis;
}

Shape check_axes(std::string_view operation, const Shape& axes, const Shape& shape) {
  Shape result;
  for (const std::int64_t given : axes) {
    const std::int64_t axis = check_axis(operation, given, shape);
    if (std::count(result.begin(), result.end(), axis) > 0) {
      fail("{}: axes {} name axis {} of shape {} twice", operation, axes, axis, shape);
    }
    result.push_back(axis);
  }
  return result;
}

void check_floating(std::string_view operation, const Tensor& x) {
  if (!is_floating(x.dtype())) {
    fail("{}: needs a floating-point tensor, not {}; convert it with `to`", operation, x.type());
  }
}

void check_same_dtype(std::string_view operation, const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype()) {
    fail("{}: dtypes differ: {} and {}; convert one with `to`", operation, a.type(), b.type());
  }
}

Shape broadcast_shapes(std::string_view operation, const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  auto* size = result.end() - shorter.size();
  for (const std::int64_t other : shorter) {
    if (*size != other && *size != 1 && other != 1) {
      fail("{}: shapes do not broadcast: {} and {}", operation, a, b);
    }
    if (*size == 1) *size = other;
    ++size;
  }
  return result;
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  return from.size() <= to.size() &&
         std::equal(from.begin(), from.end(), to.end() - from.size(),
                    [](auto given, auto wanted) { return given == wanted || given == 1; });
}

}  // namespace glia::ir
