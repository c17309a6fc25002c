#pragma once

#include "ir/sample_tracker.hpp"

// The rows that `Graph::padded` adds. A tensor that has some says so, and so does what is computed
// from it row by row. Reductions, products and gradients then leave those rows out.
namespace glia::detail {
struct Packed;
}

namespace glia::ir {

/// Along one axis. A tensor of all pairs of rows has two.
struct Padding {
  /// A bool for each row.
  Tensor is_real;
  /// Of indices: the same for the rows that they point to.
  Tensor is_real_target = {};
  SampleAxis at = {0, 1};
};

std::span<const Padding> paddings_of(const Tensor& x);
bool have_same_padding(const Tensor& x, const Tensor& other);
/// Of `indices`: which of the rows that they point to are real, if those have padding.
Tensor real_targets(const Tensor& indices);

/// `x` with this padding, in place of any along the same axis. An undefined tensor stays so.
Tensor with_padding(const Tensor& x, Padding padding);
Tensor without_padding(const Tensor& x);
/// `x`, with the padding of `other` too along the axes that have the same size in both.
Tensor with_padding_like(const Tensor& x, const Tensor& other);
/// That of an output of a primitive, whose type and layout are known.
SharedPaddings padding_of_result(Op op, const Attributes& attributes,
                                 std::span<const Tensor> inputs, const Value& output);

/// The rule of `alias` for `vmap`. An alias may set the padding.
Tensors batched_alias(const Batch& at);

/// Padding enters and leaves a compiled function as further tensors and integers, after its own.
void pack_padding(detail::Packed& packed);
void unpack_padding(detail::Packed& packed);

}  // namespace glia::ir
