#pragma once

#include <glia/tensor.hpp>

#include <string_view>
#include <vector>

#pragma GCC visibility push(default)

namespace glia {

/// As NumPy's `@`: matrices in the last two axes, broadcast batches before them, and a vector on
/// either side. A transposed operand costs no copy.
Tensor matmul(const Tensor& a, const Tensor& b);

/// `x @ transpose(weight) + bias` for a weight of [out, in], applied along one axis of `x`.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, AxisIndex axis = -1);

/// Sums over pairs of axes. The first `batch_axes` axes of both are shared; the result has those,
/// then the remaining axes of `a`, then those of `b`.
Tensor contract(const Tensor& a, const Tensor& b, const Axes& a_axes, const Axes& b_axes,
                std::int64_t batch_axes = 0);

/// A sum of products in Einstein's notation, as in `einsum("bij,bjk->bik", {a, b})`.
Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands);

/// The cross product of the vectors of 3 along an axis.
Tensor cross(const Tensor& a, const Tensor& b, AxisIndex axis = -1);

}  // namespace glia

#pragma GCC visibility pop
