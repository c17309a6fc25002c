#pragma once

#include <glia/dtype.hpp>
#include <glia/shape.hpp>

#include "core/private_api.hpp"

#include <optional>

namespace glia {

/// Where the elements of an array lie in a buffer. Strides and the offset count elements.
struct Layout {
  Shape shape = {};
  Shape strides = {};
  std::int64_t offset = 0;

  friend bool operator==(const Layout&, const Layout&) = default;
};

/// How a kernel sees one operand.
struct Access {
  DType dtype = DType::float32;
  Layout layout = {};

  friend bool operator==(const Access&, const Access&) = default;
};

inline std::int64_t bytes_of(std::int64_t count, DType dtype) {
  return count * static_cast<std::int64_t>(size_of(dtype));
}

// An order lists axes from the outermost to the innermost.
GLIA_PRIVATE_API Shape identity_order(std::size_t rank);
GLIA_PRIVATE_API Shape inverse_order(const Shape& order);
/// By falling stride. Axes that repeat or have one entry keep their places.
GLIA_PRIVATE_API Shape memory_order(const Layout& layout);

/// Packed without gaps, in row-major or the given order.
GLIA_PRIVATE_API Layout dense(const Shape& shape);
GLIA_PRIVATE_API Layout dense(const Shape& shape, const Shape& order);
/// Whether the layout is packed in row-major order, at any offset.
GLIA_PRIVATE_API bool is_dense(const Layout& layout);
/// Whether all elements are one and the same.
GLIA_PRIVATE_API bool is_uniform(const Layout& layout);
/// The elements that a buffer needs to hold a layout whose strides are not negative.
GLIA_PRIVATE_API std::int64_t extent(const Layout& layout);

/// With 0 for each stride that moves nothing, so that equal layouts compare equal.
GLIA_PRIVATE_API Layout canonical(Layout layout);
GLIA_PRIVATE_API Shape permuted(const Shape& values, const Shape& order);
GLIA_PRIVATE_API Layout permuted(const Layout& layout, const Shape& order);
/// The same walk over the elements in as few axes as possible.
GLIA_PRIVATE_API Layout coalesced(const Layout& layout);
/// The same walk in the axes of `shape`, if strides can express it.
GLIA_PRIVATE_API std::optional<Layout> reshaped(const Layout& layout, const Shape& shape);
/// The shape of fewest axes that merges into both `a` and `b`, which have equally many elements.
GLIA_PRIVATE_API std::optional<Shape> common_refinement(const Shape& a, const Shape& b);
/// The offset of the element at a row-major position.
GLIA_PRIVATE_API std::int64_t offset_at(const Layout& layout, std::int64_t position);

}  // namespace glia
