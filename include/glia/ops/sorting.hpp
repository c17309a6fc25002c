#pragma once

#include <glia/tensor.hpp>

#pragma GCC visibility push(default)

namespace glia {

// NaN counts as the greatest value, and equal entries keep their order.

Tensor sort(const Tensor& x, AxisIndex axis = -1, bool descending = false);
/// The positions, as int64, from which `sort` takes its entries.
Tensor argsort(const Tensor& x, AxisIndex axis = -1, bool descending = false);

struct TopK {
  Tensor values;
  Tensor indices;
};

/// The `count` largest or smallest entries, the most extreme first.
TopK topk(const Tensor& x, std::int64_t count, AxisIndex axis = -1, bool largest = true);

/// For each of `values`, how many entries on the last axis of `sorted` are less, or with `right`
/// not greater. `sorted` is a vector, or has the leading axes of `values`.
Tensor searchsorted(const Tensor& sorted, const Tensor& values, bool right = false);

}  // namespace glia

#pragma GCC visibility pop
