#pragma once

#include <glia/ops/creation.hpp>
#include <glia/tensor.hpp>

#include <vector>

#pragma GCC visibility push(default)

namespace glia {

/// One size may be -1, and is then inferred.
Tensor reshape(const Tensor& x, const Shape& shape);
/// Merges the axes from `first` to `last`, both included.
Tensor flatten(const Tensor& x, AxisIndex first = 0, AxisIndex last = -1);
/// Splits one axis into `sizes`, of which one may be -1.
Tensor unflatten(const Tensor& x, AxisIndex axis, const Shape& sizes);
Tensor squeeze(const Tensor& x, AxisIndex axis);
Tensor unsqueeze(const Tensor& x, AxisIndex axis);
/// Axis `i` of the result is axis `order[i]` of `x`.
Tensor permute(const Tensor& x, const Shape& order);
/// Swaps two axes.
Tensor transpose(const Tensor& x, AxisIndex a = -2, AxisIndex b = -1);
/// Moves one axis and keeps the order of the others.
Tensor move_axis(const Tensor& x, AxisIndex from, AxisIndex to);
Tensor broadcast_to(const Tensor& x, const Shape& shape);

/// As Python's `start:stop:step` on one axis, with a positive step: bounds are clipped.
Tensor slice(const Tensor& x, AxisIndex axis, std::int64_t start, std::int64_t stop,
             std::int64_t step = 1);
/// One entry along an axis, without that axis.
Tensor select(const Tensor& x, AxisIndex axis, std::int64_t index);
Tensor flip(const Tensor& x, AxisIndex axis);
/// Moves the entries on by `shift`. Those that leave one end enter at the other.
Tensor roll(const Tensor& x, std::int64_t shift, AxisIndex axis);
/// Repeats `x` so many times along each of its last axes.
Tensor tile(const Tensor& x, const Shape& repeats);
/// Pieces of these sizes, which add up to the axis.
std::vector<Tensor> split(const Tensor& x, const Shape& sizes, AxisIndex axis = 0);
/// `count` pieces of equal size.
std::vector<Tensor> chunk(const Tensor& x, std::int64_t count, AxisIndex axis = 0);
/// Every entry along an axis, without that axis.
std::vector<Tensor> unbind(const Tensor& x, AxisIndex axis = 0);

Tensor concat(const std::vector<Tensor>& parts, AxisIndex axis = 0);
/// Joins tensors of one shape along a new axis.
Tensor stack(const std::vector<Tensor>& parts, AxisIndex axis = 0);
/// `x` grown by `values` before `index`. `values` is a slice, or one entry without the axis.
Tensor insert(const Tensor& x, AxisIndex axis, std::int64_t index, const Tensor& values);
/// `x` with the entries from `index` on replaced by `values`, which is as for `insert`.
Tensor update_slice(const Tensor& x, AxisIndex axis, std::int64_t index, const Tensor& values);

// These work on matrices in the last two axes. A positive `offset` is above the main diagonal.

/// With zeros above, or below, that diagonal.
Tensor tril(const Tensor& x, std::int64_t offset = 0);
Tensor triu(const Tensor& x, std::int64_t offset = 0);
Tensor diagonal(const Tensor& x, std::int64_t offset = 0);
/// Matrices that have the last axis of `x` on a diagonal.
Tensor diag_embed(const Tensor& x, std::int64_t offset = 0);
/// `diag_embed` of a vector, or `diagonal` of a matrix.
Tensor diag(const Tensor& x, std::int64_t offset = 0);

enum class PadMode : std::uint8_t { constant, circular, reflect, replicate };

/// Extends one axis at both ends.
Tensor pad(const Tensor& x, AxisIndex axis, std::int64_t before, std::int64_t after,
           PadMode mode = PadMode::constant, Scalar value = 0);

/// All elements of the tensors in one vector, and back.
Tensor to_flat(const std::vector<Tensor>& tensors);
std::vector<Tensor> from_flat(const Tensor& flat, const std::vector<Shape>& shapes);

}  // namespace glia

#pragma GCC visibility pop
