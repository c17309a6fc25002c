#pragma once

#include <glia/ops/elementwise.hpp>

#include "ir/views.hpp"

// How operations along an axis treat the rows of "ir/padding.hpp".
namespace glia::ir {

/// Which entries of `x` are real, in a shape that broadcasts over it. Undefined unless it has
/// padding along one of these axes.
Tensor real_entries(const Tensor& x, const Shape& axes);

/// How many entries a reduction over these axes takes in. A tensor is in the dtype of `x`.
Operand real_count(const Tensor& x, const Shape& axes);

/// `x` with zeros in any padding along these axes.
Tensor zeroed_padding(const Tensor& x, const Shape& axes);
/// Along all axes. An undefined tensor stays so.
Tensor zeroed_padding(const Tensor& x);

/// Gives the pieces that were cut from `whole` their parts of its padding. A single row has none.
void pass_padding_to_pieces(const Tensor& whole, const Pieces& cut, Tensors& pieces);
/// `whole`, which joins these parts along an axis, with all of their padding.
Tensor with_padding_of_parts(const Tensor& whole, const Tensors& parts, std::int64_t axis);
/// `x`, with the padding of the rows that `indices` point to if it has those along this axis.
Tensor with_padding_of_targets(const Tensor& x, std::int64_t axis, const Tensor& indices);

/// Indices of the user's own, which vary along one axis, as padding where they point to a row that
/// is not real. Indices that have padding already stay as they are.
Tensor pointing_at(const Tensor& is_real, const Tensor& indices);
/// `rows`, which is about to be compared with `indices`. If that pairs each index with the number
/// of each row that it may point to, as in `one_hot`, it gets the padding of those rows.
Tensor as_rows_of(const Tensor& indices, const Tensor& rows);

}  // namespace glia::ir
