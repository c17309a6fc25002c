#include "serve/strided.hpp"

#include "core/elements.hpp"
#include "core/layout.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>

namespace glia::serve {
namespace {

/// One axis of a copy, with its steps in bytes.
struct CopyAxis {
  std::int64_t size, from, to;
};

template <std::size_t Bytes>
void copy_along(std::span<const CopyAxis> axes, const std::byte* from, std::byte* to) {
  const CopyAxis axis = axes[0];
  if (axes.size() > 1) {
    for (std::int64_t i = 0; i < axis.size; ++i)
      copy_along<Bytes>(axes.subspan(1), from + i * axis.from, to + i * axis.to);
    return;
  }
  for (std::int64_t i = 0; i < axis.size; ++i)
    std::memcpy(to + i * axis.to, from + i * axis.from, Bytes);
}

/// Walks the caller's memory in its own order, as the row-major side is small and in the cache.
void copy_strided(const std::byte* from, const TensorType& type, const Shape& strides,
                  std::byte* to, bool gathers) {
  if (type.shape.numel() == 0) return;
  std::vector<CopyAxis> axes;
  axes.reserve(strides.size() + 1);
  std::int64_t packed = size_of(type.dtype);
  for (std::size_t i = strides.size(); i-- > 0; packed *= type.shape[i]) {
    if (type.shape[i] > 1)
      axes.push_back({type.shape[i], bytes_of(strides[i], type.dtype), packed});
  }
  if (axes.empty()) axes.push_back({1, 0, 0});
  std::ranges::sort(axes, {}, [](const CopyAxis& axis) { return -std::abs(axis.from); });
  for (CopyAxis& axis : axes) {
    if (!gathers) std::swap(axis.from, axis.to);
  }
  with_element_type(type.dtype, [&](auto element) { copy_along<sizeof element>(axes, from, to); });
}

/// The addresses of an array's lowest and highest byte.
std::pair<std::intptr_t, std::intptr_t> byte_range(const Predictor::Array& array) {
  auto lowest = reinterpret_cast<std::intptr_t>(array.data);
  auto highest =
      lowest + bytes_of(array.strides.empty() ? array.shape.numel() : 1, array.dtype) - 1;
  for (std::size_t i = 0; i < array.strides.size(); ++i) {
    const std::int64_t reach = bytes_of((array.shape[i] - 1) * array.strides[i], array.dtype);
    (reach < 0 ? lowest : highest) += reach;
  }
  return {lowest, highest};
}

/// For each length of a step in bytes, the longest first, how often it may be taken.
using ByteSteps = std::map<std::int64_t, std::int64_t, std::greater<>>;

void add_steps(const Predictor::Array& array, ByteSteps& steps) {
  steps[1] += bytes_of(array.strides.empty() ? array.shape.numel() : 1, array.dtype) - 1;
  for (std::size_t i = 0; i < array.strides.size(); ++i) {
    if (array.strides[i] == 0 || array.shape[i] == 1) continue;
    steps[bytes_of(std::abs(array.strides[i]), array.dtype)] += array.shape[i] - 1;
  }
}

/// Whether some of the steps from `next` on add up to `distance`. All of them make `reach`.
bool add_up_to(ByteSteps::const_iterator next, std::int64_t distance, std::int64_t reach) {
  const auto [length, most] = *next;
  if (length == 1) return distance <= most;
  reach -= length * most;
  for (std::int64_t count = std::min(most, distance / length);
       count >= 0 && distance - count * length <= reach; --count) {
    if (add_up_to(std::next(next), distance - count * length, reach)) return true;
  }
  return false;
}

}  // namespace

bool is_packed(const Shape& shape, const Shape& strides) {
  std::int64_t count = 1;
  for (std::size_t axis = strides.size(); axis-- > 0; count *= shape[axis]) {
    if (shape[axis] > 1 && strides[axis] != count) return shape.numel() == 0;
  }
  return true;
}

void gather_strided(const std::byte* from, const TensorType& type, const Shape& strides,
                    std::byte* to) {
  copy_strided(from, type, strides, to, /*gathers=*/true);
}

void scatter_strided(const std::byte* from, const TensorType& type, const Shape& strides,
                     std::byte* to) {
  copy_strided(from, type, strides, to, /*gathers=*/false);
}

bool overlap(const Predictor::Array& a, const Predictor::Array& b) {
  if (a.shape.numel() == 0 || b.shape.numel() == 0) return false;
  const auto [a_lowest, a_highest] = byte_range(a);
  const auto [b_lowest, b_highest] = byte_range(b);
  if (a_highest < b_lowest || b_highest < a_lowest) return false;
  // Steps up from the lowest byte of one must meet steps down from the highest of the other.
  ByteSteps steps;
  add_steps(a, steps);
  add_steps(b, steps);
  return add_up_to(steps.begin(), b_highest - a_lowest,
                   (a_highest - a_lowest) + (b_highest - b_lowest));
}

bool may_overlap_itself(const Predictor::Array& array) {
  const Shape &shape = array.shape, &strides = array.strides;
  for (std::size_t i = 0; i < strides.size(); ++i) {
    if (shape[i] < 2) continue;
    std::int64_t reach = 0;
    for (std::size_t k = 0; k < strides.size(); ++k) {
      if (k != i && shape[k] > 1 && std::abs(strides[k]) <= std::abs(strides[i]))
        reach += (shape[k] - 1) * std::abs(strides[k]);
    }
    if (std::abs(strides[i]) <= reach) return shape.numel() > 0;
  }
  return false;
}

}  // namespace glia::serve
