// The matrix product's register tile, and the packing that feeds it.
#include "cpu/routines.hpp"
#include "cpu/simd/targets.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/products.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace glia::cpu::HWY_NAMESPACE {

constexpr int strip_rows = Products<float>::strip_rows;
/// Six rows of sums, a row of the right side and one broadcast fill 16 or 32 registers.
constexpr int panel_vectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;
template <class T>
constexpr std::int64_t panel_columns = panel_vectors* Real<T>::lanes;

template <class T, int rows, int vectors>
void multiply_tile(const Matrix<T>& c, const Matrix<const T>& a, const T* b, std::int64_t depth,
                   bool accumulate) {
  using V = Real<T>;
  V sums[rows][vectors];
  const T* left = a.data;
  const std::int64_t row_stride = a.row_stride;
  const std::int64_t depth_stride = a.column_stride;
#pragma GCC unroll 2
  for (; depth > 0; --depth, left += depth_stride, b += panel_columns<T>) {
#pragma GCC unroll 6
    for (int row = 0; row < rows; ++row) {
      const V factor = hn::Set(typename V::Tag(), left[row * row_stride]);
#pragma GCC unroll 4
      for (int i = 0; i < vectors; ++i) {
        sums[row][i] = multiply_add(factor, V::load(b + i * V::lanes), sums[row][i]);
      }
    }
  }
  T* out = c.data;
  const std::int64_t out_stride = c.row_stride;
#pragma GCC unroll 6
  for (int row = 0; row < rows; ++row) {
#pragma GCC unroll 4
    for (int i = 0; i < vectors; ++i) {
      T* const place = out + row * out_stride + i * V::lanes;
      (accumulate ? V::load(place) + sums[row][i] : sums[row][i]).store(place);
    }
  }
}

/// By `(rows - 1) * panel_vectors + vectors - 1`.
template <class T, int... index>
constexpr auto make_tiles(std::integer_sequence<int, index...> /*indices*/) {
  return std::array{multiply_tile<T, index / panel_vectors + 1, index % panel_vectors + 1>...};
}

template <class T>
void multiply(Matrix<T> c, Matrix<const T> a, typename Products<T>::Packed b, std::int64_t rows,
              std::int64_t depth, std::int64_t columns, bool accumulate) {
  constexpr std::int64_t lanes = Real<T>::lanes;
  static constexpr auto tiles =
      make_tiles<T>(std::make_integer_sequence<int, strip_rows * panel_vectors>());
  // A transposed strip touches a cache line for every step, so it is gathered if it is used often.
  constexpr std::int64_t deepest_gather = 512;
  T gathered[deepest_gather * strip_rows];
  const bool gathers = a.row_stride == 1 && a.column_stride > strip_rows &&
                       depth <= deepest_gather && columns > panel_columns<T>;
  for (std::int64_t row = 0, height = 0; row < rows; row += height) {
    // Fewer than three rows have too few sums to hide the latency of the multiply-add.
    const std::int64_t remaining = rows - row;
    height = remaining == 7 || remaining == 8 ? 4 : std::min<std::int64_t>(remaining, strip_rows);
    Matrix<const T> strip = a.from(row, 0);
    if (gathers) {
      for (std::int64_t k = 0; k < depth; ++k) {
        T* const to = gathered + k * strip_rows;
        if (remaining >= strip_rows) {
          std::memcpy(to, &strip(0, k), strip_rows * sizeof(T));
        } else {
          for (std::int64_t i = 0; i < strip_rows; ++i) to[i] = strip(std::min(i, height - 1), k);
        }
      }
      strip = {gathered, 1, strip_rows};
    }
    for (std::int64_t column = 0; column < columns; column += panel_columns<T>) {
      const std::int64_t width = std::min(columns - column, panel_columns<T>);
      tiles[(height - 1) * panel_vectors + (width - 1) / lanes](
          c.from(row, column), strip, b.data + column * b.depth, depth, accumulate);
    }
  }
}

/// Transposes a square whose side is one 128-bit vector.
template <class T>
HWY_INLINE void transpose_square(T* to, const T* from, std::int64_t from_stride) {
#if HWY_TARGET == HWY_SCALAR
  for (std::size_t i = 0; i < 16 / sizeof(T); ++i) {
    for (std::size_t j = 0; j < 16 / sizeof(T); ++j) {
      to[i * panel_columns<T> + j] = from[j * from_stride + i];
    }
  }
#else
  const hn::Full128<T> tag;
  auto first = hn::LoadU(tag, from);
  auto second = hn::LoadU(tag, from + from_stride);
  if constexpr (sizeof(T) == sizeof(double)) {
    hn::StoreU(hn::InterleaveLower(tag, first, second), tag, to);
    hn::StoreU(hn::InterleaveUpper(tag, first, second), tag, to + panel_columns<T>);
  } else {
    const auto third = hn::LoadU(tag, from + 2 * from_stride);
    const auto fourth = hn::LoadU(tag, from + 3 * from_stride);
    const auto low_even = hn::InterleaveLower(tag, first, third);
    const auto low_odd = hn::InterleaveLower(tag, second, fourth);
    const auto high_even = hn::InterleaveUpper(tag, first, third);
    const auto high_odd = hn::InterleaveUpper(tag, second, fourth);
    hn::StoreU(hn::InterleaveLower(tag, low_even, low_odd), tag, to);
    hn::StoreU(hn::InterleaveUpper(tag, low_even, low_odd), tag, to + panel_columns<T>);
    hn::StoreU(hn::InterleaveLower(tag, high_even, high_odd), tag, to + 2 * panel_columns<T>);
    hn::StoreU(hn::InterleaveUpper(tag, high_even, high_odd), tag, to + 3 * panel_columns<T>);
  }
#endif
}

/// One panel of any strides, with zeros to the right of `width`.
template <class T>
void pack_panel(T* panel, Matrix<const T> b, std::int64_t depth, std::int64_t width) {
  constexpr std::int64_t side = 16 / sizeof(T);
  if (width < panel_columns<T>) std::fill_n(panel, depth * panel_columns<T>, T{});
  const bool is_transposed = b.row_stride == 1 && b.column_stride != 1;
  const std::int64_t square_depth = is_transposed ? depth / side * side : 0;
  const std::int64_t square_width = width / side * side;
  // Eight columns at a time: more of them, a power of two apart, would evict each other.
  for (std::int64_t first = 0; first < square_width; first += 8) {
    const std::int64_t last = std::min(first + 8, square_width);
    for (std::int64_t k = 0; k < square_depth; k += side) {
      for (std::int64_t column = first; column < last; column += side) {
        transpose_square(panel + k * panel_columns<T> + column, &b(k, column), b.column_stride);
      }
    }
  }
  for (std::int64_t k = square_width == width ? square_depth : 0; k < depth; ++k) {
    for (std::int64_t column = k < square_depth ? square_width : 0; column < width; ++column) {
      panel[k * panel_columns<T> + column] = b(k, column);
    }
  }
}

template <class T>
void pack(typename Products<T>::Packed to, Matrix<const T> b, std::int64_t columns) {
  using V = Real<T>;
  constexpr std::int64_t width = panel_columns<T>;
  const std::int64_t copied = b.column_stride == 1 ? columns / width * width : 0;
  // Bands of rows are read in order, and fill several cache lines of each panel at once.
  constexpr std::int64_t band = 8;
  for (std::int64_t first = 0; first < to.depth; first += band) {
    const std::int64_t last = std::min(first + band, to.depth);
    for (std::int64_t column = 0; column < copied; column += width) {
      for (std::int64_t k = first; k < last; ++k) {
#pragma GCC unroll 4
        for (std::int64_t i = 0; i < width; i += V::lanes) {
          V::load(&b(k, 0) + column + i).store(to.data + column * to.depth + k * width + i);
        }
      }
    }
  }
  for (std::int64_t column = copied; column < columns; column += width) {
    pack_panel(to.data + column * to.depth, b.from(0, column), to.depth,
               std::min(columns - column, width));
  }
}

template <class T>
Products<T> find_products() {
  return {Real<T>::lanes, panel_columns<T>, pack<T>, multiply<T>};
}

}  // namespace glia::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glia::cpu {

template <class T>
Products<T> products_for() {
  return GLIA_DISPATCH(find_products<T>)();
}
template Products<float> products_for();
template Products<double> products_for();

}  // namespace glia::cpu
#endif
