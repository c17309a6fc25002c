#pragma once

#include "reduce.cuh"

namespace glia::device {

/// Cuts the middle axis of [outer, length, inner] into `count` stretches, in the order in which
/// they accumulate. It is the source of their totals, [outer, count, inner].
template <class Rule, class T>
struct Stretches {
  using Total = typename Rule::Total;

  const T* x;
  Index length, inner, stretch, count, is_reversed;

  /// Goes on from `total` through one stretch, and stores each step unless `out` is null.
  __device__ Total run_through(Index i, Total total, T* out) const {
    const Index start = i / inner % count * stretch;
    const Index column = i / inner / count * length * inner + i % inner;
    for (Index step = start; step < start + stretch && step < length; ++step) {
      const Index at = column + (is_reversed != 0 ? length - 1 - step : step) * inner;
      total = Rule::combine(total, convert<Total>(x[at]));
      if (out != nullptr) store(out[at], total);
    }
    return total;
  }

  __device__ Total operator()(Index i) const { return run_through(i, Rule::identity(), nullptr); }
};

/// Finishes one stretch, from the running totals of all stretches.
template <class Rule, class T>
struct Accumulate {
  Stretches<Rule, T> stretches;
  const typename Rule::Total* totals;
  T* out;

  __device__ void operator()(Index i) const {
    const bool is_first = i / stretches.inner % stretches.count == 0;
    stretches.run_through(i, is_first ? Rule::identity() : totals[i - stretches.inner], out);
  }
};

}  // namespace glia::device
