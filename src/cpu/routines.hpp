#pragma once

#include "core/kernel.hpp"

#include <array>
#include <cstddef>
#include <cstdint>

// The inner loops. "cpu/simd/" compiles them once for each instruction set, and a kernel looks its
// own up when it is prepared. Strides count elements.
namespace glia::cpu {

template <class T>
struct Matrix;

/// A matrix whose element type only the routine knows.
struct Grid {
  std::byte* data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 1;

  template <class T>
  Matrix<T> as() const {
    return {reinterpret_cast<T*>(data), row_stride, column_stride};
  }
};

template <class T>
struct Matrix {
  T* data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 1;

  T& operator()(std::int64_t row, std::int64_t column) const {
    return data[row * row_stride + column * column_stride];
  }
  Matrix from(std::int64_t row, std::int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
  Matrix transposed() const { return {data, column_stride, row_stride}; }
  Grid untyped() const { return {reinterpret_cast<std::byte*>(data), row_stride, column_stride}; }
  operator Matrix<const T>() const { return {data, row_stride, column_stride}; }
};

/// The elements in one vector of float32, float64 or int64.
std::int64_t lanes_for(DType dtype);

using Arguments = std::array<int, ir::Program::most_arguments>;
/// Computes one slot from others. Their rows are contiguous, and `columns` is whole vectors.
using Instruction = void (*)(const Grid* slots, int result, const Arguments& arguments,
                             std::int64_t rows, std::int64_t columns);
Instruction instruction_for(ir::Op op, DType dtype);

/// Copies with any strides, and converts. One side has a dtype that kernels compute in.
using Transfer = void (*)(const Grid& to, const Grid& from, std::int64_t rows,
                          std::int64_t columns);
Transfer transfer_for(DType to, DType from);

/// What a reduction of `T` keeps its totals in. Long sums of float32 would lose their last terms.
template <class T>
using Total = std::conditional_t<std::is_same_v<T, float>, double, T>;

/// Combines contiguous rows of values into totals.
template <class T>
struct Folds {
  using Fold = void (*)(Total<T>* totals, Matrix<const T> values, std::int64_t rows,
                        std::int64_t columns);
  Total<T> identity;
  Fold into_rows;
  Fold into_columns;
};
template <class T>
Folds<T> folds_for(ir::Op combine);

/// The matrix product, in two steps so that a packed right side can serve many rows.
template <class T>
struct Products {
  /// The rows that are multiplied together.
  static constexpr std::int64_t strip_rows = 6;

  /// A right side in panels of `panel_columns`, each of `depth` contiguous rows.
  struct Packed {
    T* data;
    std::int64_t depth;
  };

  std::int64_t lanes;
  std::int64_t panel_columns;
  void (*pack)(Packed to, Matrix<const T> b, std::int64_t columns);
  /// Sets `c` to `a` times the leading part of `b`, or adds that to it. Rows of `c` are contiguous,
  /// and are written up to a whole vector.
  void (*multiply)(Matrix<T> c, Matrix<const T> a, Packed b, std::int64_t rows, std::int64_t depth,
                   std::int64_t columns, bool accumulate);
};
template <class T>
Products<T> products_for();

/// These work in place on a row of whole vectors.
template <class T>
struct Softmax {
  /// Of `scale` times the first `count` scores, with zeros after them. All is 0 if all is -inf.
  void (*forward)(T* scores, std::int64_t count, std::int64_t length, T scale);
  /// From the weights' gradient to that of the scores.
  void (*backward)(T* gradient, const T* weights, std::int64_t count, std::int64_t length, T scale);
};
template <class T>
Softmax<T> softmax_for();

}  // namespace glia::cpu
