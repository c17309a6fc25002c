#pragma once

#include <glia/ops/elementwise.hpp>

#include "ir/views.hpp"

#include <optional>

// How operations along an axis treat the rows of "ir/padding.hpp".
namespace glia::ir {

class Trace;

/// Which entries of `x` are real, in a shape that broadcasts over it. Undefined unless it has
/// padding along one of these axes.
Tensor real_entries(const Tensor& x, const Shape& axes);

/// How many entries a reduction over these axes takes in. A tensor is in the dtype of `x`.
Operand real_count(const Tensor& x, const Shape& axes);

/// `x` with zeros in any padding along these axes.
Tensor zeroed_padding(const Tensor& x, const Shape& axes);

/// Gives the pieces that were cut from `whole` their parts of its padding. A single row has none.
void pass_padding_to_pieces(const Tensor& whole, const Pieces& cut, Tensors& pieces);
/// `whole`, which joins these parts along an axis, with all of their padding.
Tensor with_padding_of_parts(const Tensor& whole, const Tensors& parts, std::int64_t axis);
/// `x`, with the padding of the rows that `indices` point to if it has those along this axis.
Tensor with_padding_of_targets(const Tensor& x, std::int64_t axis, const Tensor& indices);

/// While it lives, reductions take in all rows. A gradient must, to be that of what was computed.
class AllRows {
 public:
  AllRows();
  ~AllRows();
  AllRows(const AllRows&) = delete;
  AllRows& operator=(const AllRows&) = delete;

 private:
  std::optional<const Trace*> outer_;
};

}  // namespace glia::ir
