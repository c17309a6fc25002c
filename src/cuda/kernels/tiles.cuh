#pragma once

#include "elements.cuh"

namespace glia::device {

/// A square of a matrix in a block's registers. Each thread has a small square of it, and those
/// with the same rows are neighbours in a warp. The whole block must make each call.
template <class T, int side>
struct Tile {
  static constexpr int threads_per_row = 16;
  static constexpr int span = side / threads_per_row;
  static_assert(threads_per_row * threads_per_row == block_threads);

  T values[span][span] = {};

  /// Of this thread's entries.
  static __device__ int row(int i) { return threadIdx.x / threads_per_row * span + i; }
  static __device__ int column(int j) { return threadIdx.x % threads_per_row * span + j; }

  template <class Body>
  static __device__ void each_row(Body body) {
#pragma unroll
    for (int i = 0; i < span; ++i) body(i);
  }
  template <class Body>
  static __device__ void each(Body body) {
    each_row([&](int i) { each_row([&](int j) { body(i, j); }); });
  }

  /// Adds the corner of `a` times `b`. Both count as zero beyond their edges.
  __device__ void add_product(const Matrix<T>& a, const Matrix<T>& b) {
    __shared__ Slab left, right;
    for (Index first = 0; first < a.columns; first += Slab::depth) {
      __syncthreads();
      left.load(a.transposed().from(first, 0));
      right.load(b.from(first, 0));
      __syncthreads();
#pragma unroll 4
      for (int k = 0; k < Slab::depth; ++k) {
        each([&](int i, int j) { values[i][j] += left.at[k][row(i)] * right.at[k][column(j)]; });
      }
    }
  }

  /// A copy in shared memory, as a factor for the next `add_product`.
  __device__ Matrix<T> as_factor() const {
    __shared__ T copy[side][side + 1];
    each([&](int i, int j) { copy[row(i)][column(j)] = values[i][j]; });
    return {&copy[0][0], side, side, side + 1, 1};
  }

  __device__ void store_in(const Matrix<T>& corner) const {
    each([&](int i, int j) {
      if (corner.has(row(i), column(j))) corner(row(i), column(j)) = values[i][j];
    });
  }

 private:
  struct alignas(16) Slab {
    static constexpr int depth = 16;
    /// The padding spreads a column over the banks, and keeps rows aligned for wide loads.
    T at[depth][side + 4];

    __device__ void load(const Matrix<T>& from) {
      const bool by_rows = from.column_stride == 1;
      for (int n = threadIdx.x; n < depth * side; n += block_threads) {
        const int k = by_rows ? n / side : n % depth, i = by_rows ? n % side : n / depth;
        at[k][i] = from.has(k, i) ? from(k, i) : 0;
      }
    }
  };
};

}  // namespace glia::device
