#pragma once

#include "formulas.cuh"

namespace glia::device {

template <class T>
struct Sum {
  using Total = T;
  static __device__ T identity() { return 0; }
  static __device__ T combine(T a, T b) { return a + b; }
};

template <class T>
struct Product {
  using Total = T;
  static __device__ T identity() { return 1; }
  static __device__ T combine(T a, T b) { return a * b; }
};

template <class T>
struct Least {
  using Total = T;
  static __device__ T identity() {
    if constexpr (is_real<T>) {
      return infinity<T>();
    } else {
      return largest_index;
    }
  }
  static __device__ T combine(T a, T b) { return minimum(a, b); }
};

template <class T>
struct Greatest {
  using Total = T;
  static __device__ T identity() { return -Least<T>::identity() - 1; }
  static __device__ T combine(T a, T b) { return maximum(a, b); }
};

/// Folds [outer, length, inner] along the middle, into [pieces, outer, inner]. It asks the source
/// for each position once, and combines in an order that the sizes alone decide.
template <class Rule, class Source, class Operand>
struct Reduce {
  Index outer, length, inner;
  /// The blocks that share a result, and the threads in each that do: a power of two.
  Index pieces, sharers;
  Source source;
  Operand out;

  __device__ void run() const {
    using Total = typename Rule::Total;
    __shared__ Total totals[block_threads];
    // Neighbouring threads read neighbouring elements.
    const int thread = threadIdx.x, along = sharers, across = block_threads / along;
    const int spacing = inner == 1 ? 1 : across;
    const int turn = thread / spacing % along;
    const Index piece = blockIdx.x % pieces;
    const Index result =
        blockIdx.x / pieces * across + (inner == 1 ? thread / along : thread % across);
    const bool has_result = result < outer * inner;

    Total total = Rule::identity();
    const Index first = result / inner * length * inner + result % inner;
    for (Index at = piece * along + turn; has_result && at < length; at += pieces * along) {
      total = Rule::combine(total, convert<Total>(source(first + at * inner)));
    }
    totals[thread] = total;
    for (int half = along / 2; half > 0; half /= 2) {
      __syncthreads();
      if (turn < half)
        totals[thread] = total = Rule::combine(total, totals[thread + half * spacing]);
    }
    if (has_result && turn == 0) store(out(piece * outer * inner + result), total);
  }
};

}  // namespace glia::device
