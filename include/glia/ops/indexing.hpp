#pragma once

#include <glia/tensor.hpp>

#pragma GCC visibility push(default)

namespace glia {

// Indices are integer tensors with values from 0 up to the axis' size. Any other value is an error
// that names it; a compiled step reports it before it changes any cell.

/// The entries at `indices`, whose shape takes the place of the axis.
Tensor index_select(const Tensor& x, AxisIndex axis, const Tensor& indices);
/// `x` with entry `i` of `values` added to entry `indices[i]`, in a fixed order.
Tensor index_add(const Tensor& x, AxisIndex axis, const Tensor& indices, const Tensor& values);
/// `x` with entry `indices[i]` replaced by entry `i` of `values`; by the last if an index repeats.
Tensor index_copy(const Tensor& x, AxisIndex axis, const Tensor& indices, const Tensor& values);
/// Row `s` of the result is the sum of the rows of `values` whose entry in `segments` is `s`.
/// Bools sum to int64.
Tensor segment_sum(const Tensor& values, const Tensor& segments, std::int64_t segment_count);
/// The same for the greatest, the least and the product. An empty segment gives 0, or as a product
/// 1. NaN wins, and ties share the gradient.
Tensor segment_max(const Tensor& values, const Tensor& segments, std::int64_t segment_count);
Tensor segment_min(const Tensor& values, const Tensor& segments, std::int64_t segment_count);
Tensor segment_prod(const Tensor& values, const Tensor& segments, std::int64_t segment_count);
/// The softmax over the rows of each segment, in the shape of `values`.
Tensor segment_softmax(const Tensor& values, const Tensor& segments, std::int64_t segment_count);

/// Element by element, as `torch.gather`: `indices` has the rank of `x` and the result's shape.
Tensor gather(const Tensor& x, AxisIndex axis, const Tensor& indices);
/// As `torch.scatter_add`; `values` has the shape of `indices`.
Tensor scatter_add(const Tensor& x, AxisIndex axis, const Tensor& indices, const Tensor& values);
/// As `torch.scatter_reduce`, in which the elements of `x` take part.
Tensor scatter_max(const Tensor& x, AxisIndex axis, const Tensor& indices, const Tensor& values);
Tensor scatter_min(const Tensor& x, AxisIndex axis, const Tensor& indices, const Tensor& values);
Tensor scatter_prod(const Tensor& x, AxisIndex axis, const Tensor& indices, const Tensor& values);
/// As `torch.scatter`, with the last value where an index repeats.
Tensor scatter(const Tensor& x, AxisIndex axis, const Tensor& indices, const Tensor& values);

/// Adds a last axis of `classes` entries.
Tensor one_hot(const Tensor& labels, std::int64_t classes, DType dtype = DType::float32);

}  // namespace glia

#pragma GCC visibility pop
