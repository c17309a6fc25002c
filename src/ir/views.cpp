#include "ir/views.hpp"

#include "ir/value.hpp"

namespace glia::ir {

Tensor copy(const Tensor& x) {
  return perform(Op::copy, {x}, Attributes::of(Copy{x.dtype(), true}));
}

Tensor contiguous(const Tensor& x) { return is_dense(layout_of(x)) ? x : copy(x); }

Tensor owned(const Tensor& x) { return Value::of(x).is_borrowed() ? copy(x) : x; }

Tensor convert(const Tensor& x, DType dtype) {
  return perform(Op::copy, {x}, Attributes::of(Copy{dtype, false}));
}

Layout Pieces::layout_of(const Piece& piece, Layout whole) const {
  whole.offset += piece.start * whole.strides[axis];
  whole.shape[axis] = piece.count;
  whole.strides[axis] *= piece.step;
  return whole;
}

}  // namespace glia::ir
