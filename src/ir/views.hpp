#pragma once

#include "core/private_api.hpp"
#include "ir/primitive.hpp"

// Copies and pieces: the internal side of shaping.
namespace glia::ir {

/// The attributes of `copy`.
struct Copy {
  DType dtype;
  /// Whether the result is row-major, or else laid out as the input is.
  bool row_major;

  friend bool operator==(const Copy&, const Copy&) = default;
};

/// A row-major copy in new memory.
GLIA_PRIVATE_API Tensor copy(const Tensor& x);
/// `x`, copied only if it is not row-major.
Tensor contiguous(const Tensor& x);
/// `x`, copied only if its memory is borrowed.
Tensor owned(const Tensor& x);
Tensor convert(const Tensor& x, DType dtype);

/// `gradient`, or zeros in the type of `x` if it is undefined.
Tensor or_zeros(const Tensor& gradient, const Tensor& x);

/// Evenly spaced entries along an axis.
struct Piece {
  std::int64_t start;
  std::int64_t count;
  std::int64_t step = 1;

  friend bool operator==(const Piece&, const Piece&) = default;
};

/// The attributes of `slice`, which takes pieces out of a whole, and of `place`, which makes a
/// whole of pieces and zeros. Pieces do not overlap.
struct GLIA_PRIVATE_API Pieces {
  std::int64_t axis;
  std::vector<Piece> pieces;
  /// The whole's size along the axis, and the order of its axes in memory.
  std::int64_t size;
  Shape order;
  /// In a literal trace, the start and the stop that `slice` was given, before it clipped them.
  Shape bounds = {};

  Layout layout_of(const Piece& piece, Layout whole) const;
  friend bool operator==(const Pieces&, const Pieces&) = default;
};

/// The rule for `vmap` of a primitive that works element by element on operands of one shape.
template <Op op>
Tensors batched_elements(const Batch& at) {
  Tensors inputs;
  for (std::size_t i = 0; i < at.inputs.size(); ++i) inputs.push_back(at[i]);
  return perform_all(op, std::move(inputs), at.attributes);
}

}  // namespace glia::ir
