#pragma once

#include "elements.cuh"

namespace glia::device {

/// The source of a product in which each thread sums an element by itself. That suits a short
/// depth, where what follows the product costs more than it does.
template <class T, class Left, class Right>
struct Dots {
  Left a;
  Right b;

  __device__ T operator()(Index position) const {
    const Index line = position / b.columns, index = line / a.rows;
    const auto left = a[index].from(line - index * a.rows, 0);
    const auto right = b[index].from(0, position - line * b.columns);
    T total = 0;
    for (Index k = 0; k < a.columns; ++k) total += convert<T>(left(0, k)) * convert<T>(right(k, 0));
    return total;
  }
};

}  // namespace glia::device
