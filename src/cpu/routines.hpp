#pragma once

#include <glia/context.hpp>

#include "core/kernel.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

// The inner loops. "cpu/simd/" compiles them once for each instruction set, and a kernel looks its
// own up when it is prepared. Strides count elements.
namespace glia::cpu {

struct Range {
  std::int64_t begin;
  std::int64_t end;

  std::int64_t size() const { return end - begin; }
};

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

/// The right side of a product, as groups of columns that are a few vectors wide.
template <class T>
struct Panels {
  T* data;
  std::int64_t row_stride;
  std::int64_t panel_stride;
};

/// Where a matrix's element (i, k) lies, if strides cannot say so: at `rows[i] + columns[k]`.
struct Offsets {
  const std::int64_t* rows = nullptr;
  const std::int64_t* columns = nullptr;
};

/// Packed panels that will be needed next, and are fetched meanwhile.
struct Ahead {
  const std::byte* first_panel = nullptr;
  /// How far a strip moves on in each panel, for each step of the depth.
  std::int64_t bytes_per_step = 0;
};

/// `c = a b`. Rows of `c` are contiguous, and are written up to a whole vector.
template <class T>
struct Multiplication {
  Matrix<T> c;
  Matrix<const T> a;
  Panels<T> b;
  std::int64_t rows;
  std::int64_t depth;
  std::int64_t columns;
  bool accumulates = false;
  Offsets offsets = {};
  /// If not null, `a` is first copied here in the order of its use. It has room for whole strips.
  T* gathered = nullptr;
  /// Matrices in the shape of `c` that the caller needs next. They are fetched meanwhile.
  std::span<const Matrix<const T>> upcoming = {};
  Ahead ahead = {};
};

/// `c = a b` for contiguous rows of `a` and columns of `b`, at least one vector deep. It packs
/// nothing, and so suits a result with very few rows or columns.
template <class T>
using Dots = void (*)(Matrix<T> c, Matrix<const T> a, const Grid& b, std::int64_t rows,
                      std::int64_t depth, std::int64_t columns);

/// The matrix product, in steps, so that a packed right side can serve many rows.
template <class T>
struct Products {
  /// The rows that are multiplied together.
  static constexpr std::int64_t strip_rows = 6;
  using Multiply = void (*)(const Multiplication<T>& product);

  Panels<T> packed_at(T* data, std::int64_t depth) const {
    return {data, panel_columns, depth * panel_columns};
  }

  std::int64_t lanes;
  std::int64_t panel_columns;
  void (*pack)(Panels<T> to, Matrix<const T> b, std::int64_t depth, std::int64_t columns);
  /// Null at full precision. Otherwise it must follow packing, and `a` must be gathered.
  void (*narrow)(Panels<T> packed, std::int64_t depth, std::int64_t columns);
  Multiply multiply;
  /// Each column has a left side of its own: `c(i, j)` is the sum of `a(i, k)[j] * b(k, j)`. It
  /// needs offsets.
  Multiply multiply_by_columns;
  Dots<T> dots;
  /// For a `b` of bfloat16, and an `a` of float32.
  Dots<T> widening_dots = nullptr;
};
template <class T>
Products<T> products_for(Precision precision = Precision::full);

/// Winograd's F(2x2, 3x3) gives a tile of 2x2 results from one of 4x4 points with 16 products, in
/// place of 36. Each transform takes `count` tiles, and whole vectors of `width` values.
template <class T>
struct WinogradTransforms {
  static constexpr std::int64_t terms = 16;

  /// Tiles in an image: value `i` of point (y, x) of tile `n` is at
  /// `data[tiles[n] + y * line + x * point + i]`.
  struct Image {
    T* data;
    const std::int64_t* tiles;
    std::int64_t line;
    std::int64_t point;
  };
  /// A matrix for each of the terms, with a row for each tile.
  struct Terms {
    Matrix<T> first;
    std::int64_t stride;

    Matrix<T> operator[](std::int64_t term) const {
      return {first.data + term * stride, first.row_stride};
    }
  };
  /// Gives false if a result is not finite.
  using Transform = bool (*)(const Image& image, const Terms& terms, std::int64_t count,
                             std::int64_t width);

  /// From 4x4 points, 3x3 weights or the 2x2 gradients of results.
  Transform of_points, of_weights, of_gradients;
  /// Back to 2x2 results, or to the gradients of 3x3 weights.
  Transform to_results, to_weights;
};
template <class T>
WinogradTransforms<T> winograd_transforms_for();

class Links;

/// The primitives of "ops/windows.hpp", for some rows of the result.
template <class T>
struct WindowLoops {
  void (*unfold)(const Links& links, Matrix<T> to, const T* x, Range places, Range columns);
  void (*fold)(const Links& links, T* to, const T* patches, Range points);
  void (*max_pool)(const Links& links, T* maxima, std::int32_t* winners, const T* x, Range places);
  void (*unpool)(const Links& links, T* to, const T* values, const std::int32_t* winners,
                 Range points);
};
template <class T>
WindowLoops<T> window_loops_for();

/// The primitives of "ops/norms.hpp", for one row that is at least a vector long.
template <class T>
struct Norms {
  struct Row {
    const T* x;
    const T* weight;
    std::int64_t width;
    T eps;
    bool centres;
  };

  void (*forward)(const Row& row, const T* bias, T* y);
  /// Adds to `by_weight` and `by_bias`.
  void (*backward)(const Row& row, const T* gradient, T* by_x, T* by_weight, T* by_bias);
};
template <class T>
Norms<T> norms_for();

/// These work in place on a block of attention's rows, which are whole vectors.
template <class T>
struct Softmax {
  struct Rows {
    std::int64_t count;
    std::int64_t length;
    /// The entries that count in the first row, and how many more do in each next one.
    std::int64_t seen;
    std::int64_t growth;

    std::int64_t seen_in(std::int64_t row) const { return std::min(seen + row * growth, length); }
  };

  /// `exp(scale * score - peak)` of the entries that count, with zeros after them, and each row's
  /// sum. All is 0 if all is -inf.
  void (*exponentiate)(Matrix<T> scores, const Rows& rows, T scale, T* sums);
  /// From the weights' gradient to that of the scores. `weights` have yet to be multiplied by
  /// `inverses`, which this does.
  void (*backward)(Matrix<T> gradient, Matrix<T> weights, const Rows& rows, T scale,
                   const T* inverses);
};
template <class T>
Softmax<T> softmax_for();

/// Fills `out` with the numbers in [0, 1) that Philox gives from `position` on.
template <class T>
using Draw = void (*)(T* out, std::int64_t count, std::uint64_t seed, std::uint64_t draw,
                      std::uint64_t position);
template <class T>
Draw<T> draw_for();

}  // namespace glia::cpu
