#pragma once

#include "launch.cuh"

// Elements, and the ways to find them.
namespace glia::device {

template <class A, class B>
constexpr bool is_same = false;
template <class A>
constexpr bool is_same<A, A> = true;
template <class T>
constexpr bool is_real = is_same<T, float> || is_same<T, double>;

constexpr Index largest_index = 0x7fffffffffffffff;

template <class T>
__device__ T infinity() {
  return __uint_as_float(0x7f800000);
}

struct BFloat16 {
  unsigned short bits;
};

/// As `convert_element` on the host.
template <class To, class From>
__device__ To convert(From value) {
  if constexpr (is_same<To, From>) {
    return value;
  } else if constexpr (is_same<From, BFloat16>) {
    return convert<To>(__uint_as_float(static_cast<unsigned>(value.bits) << 16));
  } else if constexpr (is_same<To, BFloat16>) {
    const float real = static_cast<float>(value);
    const unsigned bits = __float_as_uint(real);
    const unsigned rounded = real != real ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1);
    return {static_cast<unsigned short>(rounded >> 16)};
  } else if constexpr (is_same<To, bool>) {
    return value != 0;
  } else if constexpr (is_real<From> && !is_real<To>) {
    if (fabs(value) < From(0x1p63)) return static_cast<To>(static_cast<Index>(value));
    return static_cast<To>(value != value ? 0 : value > 0 ? largest_index : -largest_index - 1);
  } else {
    return static_cast<To>(value);
  }
}

template <class To, class From>
__device__ void store(To& place, From value) {
  place = convert<To>(value);
}

// An operand gives the element at a row-major position. Anything else that can be called with a
// position, to compute a value, is a source.

template <class T>
struct Dense {
  T* data;

  __device__ T& operator()(Index position) const { return data[position]; }
};

template <class T>
struct Repeated {
  T* data;

  __device__ T& operator()(Index /*position*/) const { return *data; }
};

template <class T, int rank>
struct Strided {
  T* data;
  struct {
    Index size, stride;
  } axes[rank];

  __device__ T& operator()(Index position) const {
    Index offset = 0;
#pragma unroll
    for (int axis = rank - 1; axis > 0; --axis) {
      const Index outer = position / axes[axis].size;
      offset += (position - outer * axes[axis].size) * axes[axis].stride;
      position = outer;
    }
    return data[offset + position * axes[0].stride];
  }
};

template <class T>
struct Matrix {
  T* data;
  Index rows, columns, row_stride, column_stride;

  __device__ bool has(Index row, Index column) const { return row < rows && column < columns; }
  __device__ T& operator()(Index row, Index column) const {
    return data[row * row_stride + column * column_stride];
  }
  __device__ Matrix from(Index row, Index column) const {
    return {&(*this)(row, column), rows - row, columns - column, row_stride, column_stride};
  }
  __device__ Matrix transposed() const { return {data, columns, rows, column_stride, row_stride}; }
};

template <class T, int batch_rank>
struct Matrices {
  Strided<T, batch_rank> corners;
  Index rows, columns, row_stride, column_stride;

  __device__ Matrix<T> operator[](Index index) const {
    return {&corners(index), rows, columns, row_stride, column_stride};
  }
};

__device__ inline Index thread_in_grid() { return Index{blockIdx.x} * block_threads + threadIdx.x; }

/// Combines a value of each of `lanes` neighbouring threads, and gives all of them the result. The
/// whole warp must call it.
template <int lanes, class T, class Combine>
__device__ T across_lanes(T value, Combine combine) {
#pragma unroll
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(0xffffffff, value, distance));
  }
  return value;
}

template <int lanes, class T>
__device__ T sum_of_lanes(T value) {
  return across_lanes<lanes>(value, [](T a, T b) { return a + b; });
}

}  // namespace glia::device
