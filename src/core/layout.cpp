#include "core/layout.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace glia {

Shape identity_order(std::size_t rank) {
  Shape order = Shape::filled(rank, 0);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Shape inverse_order(const Shape& order) {
  Shape inverse = order;
  for (std::size_t i = 0; i < order.size(); ++i) inverse[order[i]] = i;
  return inverse;
}

Shape memory_order(const Layout& layout) {
  const auto step = [&](std::int64_t axis) {
    return layout.shape[axis] == 1 ? 0 : std::abs(layout.strides[axis]);
  };
  Shape order = identity_order(layout.shape.size());
  for (auto* outer = order.begin(); outer != order.end(); ++outer) {
    if (step(*outer) == 0) continue;
    std::iter_swap(outer, std::max_element(outer, order.end(),
                                           [&](auto a, auto b) { return step(a) < step(b); }));
  }
  return order;
}

Layout dense(const Shape& shape) { return dense(shape, identity_order(shape.size())); }

Layout dense(const Shape& shape, const Shape& order) {
  Layout layout{shape, shape};
  std::int64_t stride = 1;
  for (std::size_t i = order.size(); i-- > 0;) {
    layout.strides[order[i]] = stride;
    stride *= shape[order[i]];
  }
  return layout;
}

bool is_dense(const Layout& layout) {
  const Layout walk = coalesced(layout);
  return walk.shape.numel() <= 1 || walk.strides == Shape{1};
}

bool is_uniform(const Layout& layout) {
  return layout.shape.numel() > 0 && coalesced(layout).strides == Shape{0};
}

std::int64_t extent(const Layout& layout) {
  if (layout.shape.numel() == 0) return 0;
  return offset_at(layout, layout.shape.numel() - 1) + 1;
}

Layout canonical(Layout layout) {
  const bool empty = layout.shape.numel() == 0;
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if (empty || layout.shape[axis] == 1) layout.strides[axis] = 0;
  }
  if (empty) layout.offset = 0;
  return layout;
}

Shape permuted(const Shape& values, const Shape& order) {
  Shape result;
  for (const std::int64_t axis : order) result.push_back(values[axis]);
  return result;
}

Layout permuted(const Layout& layout, const Shape& order) {
  return {permuted(layout.shape, order), permuted(layout.strides, order), layout.offset};
}

Layout coalesced(const Layout& layout) {
  const std::int64_t count = layout.shape.numel();
  if (count <= 1) return {{count}, {0}, layout.offset};
  Layout result{.offset = layout.offset};
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    const std::int64_t size = layout.shape[axis];
    const std::int64_t stride = layout.strides[axis];
    if (size == 1) continue;
    if (!result.shape.empty() && result.strides.back() == size * stride) {
      result.shape.back() *= size;
      result.strides.back() = stride;
    } else {
      result.shape.push_back(size);
      result.strides.push_back(stride);
    }
  }
  return result;
}

std::optional<Layout> reshaped(const Layout& layout, const Shape& shape) {
  Layout result{shape, Shape::filled(shape.size(), 0), layout.offset};
  if (shape.numel() == 0) return result;
  Layout rest = coalesced(layout);
  std::size_t run = rest.shape.size() - 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    if (rest.shape[run] == 1) --run;
    if (rest.shape[run] % shape[axis] != 0) return std::nullopt;
    result.strides[axis] = rest.strides[run];
    rest.shape[run] /= shape[axis];
    rest.strides[run] *= shape[axis];
  }
  return result;
}

std::optional<Shape> common_refinement(const Shape& a, const Shape& b) {
  if (a.numel() <= 1) return Shape{a.numel()};
  Shape cuts;  // The elements within each axis of either shape.
  for (const Shape* shape : {&a, &b}) {
    std::int64_t inside = 1;
    for (std::size_t axis = shape->size(); axis-- > 0;) cuts.push_back(inside *= (*shape)[axis]);
  }
  std::sort(cuts.begin(), cuts.end());
  Shape result;
  std::int64_t inside = 1;
  for (const std::int64_t cut : cuts) {
    if (cut % inside != 0) return std::nullopt;
    if (cut > inside) result.insert(0, cut / inside);
    inside = cut;
  }
  return result;
}

std::int64_t offset_at(const Layout& layout, std::int64_t position) {
  std::int64_t offset = layout.offset;
  for (std::size_t axis = layout.shape.size(); axis-- > 0 && position > 0;) {
    offset += position % layout.shape[axis] * layout.strides[axis];
    position /= layout.shape[axis];
  }
  return offset;
}

}  // namespace glia
