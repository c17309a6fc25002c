// The matrix product's register tile, and the loops around it.
#include "core/arithmetic.hpp"
#include "cpu/routines.hpp"
#include "cpu/simd/targets.hpp"

#include <algorithm>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/products.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/packing-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace glia::cpu::HWY_NAMESPACE {

/// What a lane of a factor holds.
enum class Lane : std::uint8_t { number, pair, native_pair };

template <Lane lane, class V>
HWY_INLINE V add_product(V a, V b, V sum) {
  if constexpr (lane == Lane::number) {
    return multiply_add(a, b, sum);
  } else if constexpr (lane == Lane::pair) {
    const typename V::Tag tag;
    const hn::RebindToUnsigned<typename V::Tag> words;
    const auto lower = [&](V x) HWY_ATTR -> V {
      return hn::BitCast(tag, hn::ShiftLeft<16>(hn::BitCast(words, x.v)));
    };
    const auto upper = [&](V x) HWY_ATTR -> V {
      return hn::And(x.v, hn::BitCast(tag, hn::Set(words, 0xffff0000)));
    };
    return multiply_add(lower(a), lower(b), multiply_add(upper(a), upper(b), sum));
  } else {
    // The intrinsic would need a fourth build of everything around it.
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.v.raw) : "v"(a.v.raw), "v"(b.v.raw));
    return sum;
  }
}

/// One strip of the left side by one panel of the right.
template <class T>
struct Tile {
  Matrix<T> c;
  Matrix<const T> a;
  Matrix<const T> b;
  std::int64_t depth;
  bool accumulates;
};

template <class T, Lane lane, int rows, int vectors>
void multiply_tile(const Tile<T>& tile) {
  using V = Real<T>;
  // Constructors would be run by a loop, and so through memory.
  hn::Vec<typename V::Tag> sums[rows][vectors];
#pragma GCC unroll 24
  for (int i = 0; i < rows * vectors; ++i) sums[i / vectors][i % vectors] = V().v;
  const T* left = tile.a.data;
  const T* right = tile.b.data;
  const std::int64_t row_stride = tile.a.row_stride;
  const std::int64_t left_step = tile.a.column_stride;
  const std::int64_t right_step = tile.b.row_stride;
#pragma GCC unroll 2
  for (std::int64_t k = tile.depth; k > 0; --k, left += left_step, right += right_step) {
#pragma GCC unroll 6
    for (int row = 0; row < rows; ++row) {
      const V factor = hn::Set(typename V::Tag(), left[row * row_stride]);
#pragma GCC unroll 4
      for (int i = 0; i < vectors; ++i) {
        sums[row][i] = add_product<lane, V>(factor, V::load(right + i * V::lanes), sums[row][i]).v;
      }
    }
  }
  T* const out = tile.c.data;
  const std::int64_t out_stride = tile.c.row_stride;
  const bool accumulates = tile.accumulates;
#pragma GCC unroll 6
  for (int row = 0; row < rows; ++row) {
#pragma GCC unroll 4
    for (int i = 0; i < vectors; ++i) {
      T* const place = out + row * out_stride + i * V::lanes;
      const V sum = sums[row][i];
      (accumulates ? V::load(place) + sum : sum).store(place);
    }
  }
}

/// By `(rows - 1) * panel_vectors + vectors - 1`.
template <class T, Lane lane, int... index>
constexpr auto make_tiles(std::integer_sequence<int, index...> /*indices*/) {
  return std::array{
      multiply_tile<T, lane, index / panel_vectors + 1, index % panel_vectors + 1>...};
}

/// Asks for the cache lines of a strip's columns.
template <class T>
HWY_INLINE void prefetch(Matrix<const T> strip, std::int64_t columns) {
  for (std::int64_t column = 0; column < columns; column += memory_alignment / sizeof(T)) {
#pragma GCC unroll 6
    for (int row = 0; row < strip_rows; ++row) __builtin_prefetch(&strip(row, 0) + column);
  }
}

template <class T, Lane lane>
void multiply(const Multiplication<T>& product) {
  static constexpr auto tiles =
      make_tiles<T, lane>(std::make_integer_sequence<int, strip_rows * panel_vectors>());
  const auto& [c, a, b, rows, depth, columns, accumulates, room, upcoming] = product;
  constexpr bool is_paired = lane != Lane::number;
  const bool has_rows = a.column_stride == 1;
  const bool gathers = room != nullptr && !has_rows;
  if (columns == 0) return;
  if (gathers) gather_strips(room, a, rows, depth);
  // Each tile fetches its share of the next strip, so that no burst of requests has to wait.
  const std::int64_t fetched =
      has_rows ? round_up(ceil_divide(depth, ceil_divide(columns, panel_columns<T>)),
                          memory_alignment / sizeof(T))
               : 0;

  Tile<T> tile{.depth = is_paired ? (depth + 1) / 2 : depth, .accumulates = accumulates};
  T* gathered = room;
  for (std::int64_t row = 0, height = 0; row < rows; row += height) {
    height = next_height(rows - row);
    tile.a = gathers ? Matrix<const T>{gathered, 1, strip_rows} : a.from(row, 0);
    if constexpr (is_paired) {
      if (gathers) {
        pair_rows(gathered, gathered, depth, strip_rows);
      } else {
        for (int i = 0; i < height; ++i) pair_rows(room + i * tile.depth, &a(row + i, 0), depth, 1);
        tile.a = {room, tile.depth};
      }
    }
    if (gathers) gathered += depth * strip_rows;
    tile.b = {b.data, b.row_stride};
    for (std::int64_t column = 0, k = 0; column < columns; column += panel_columns<T>) {
      const std::int64_t width = std::min(columns - column, panel_columns<T>);
      prefetch(a.from(row + height, k), std::min(fetched, depth - k));
      k += fetched;
      for (const Matrix<const T>& operand : upcoming) prefetch(operand.from(row, column), width);
      tile.c = c.from(row, column);
      tiles[(height - 1) * panel_vectors + (width - 1) / Real<T>::lanes](tile);
      tile.b.data += b.panel_stride;
    }
  }
}

/// One row of `a` by a few columns of `b`.
template <class T, int columns>
HWY_INLINE void dot_columns(Matrix<T> c, const T* a, Matrix<const T> b, std::int64_t depth) {
  using V = Real<T>;
  V sums[columns];
  const std::int64_t last = depth - V::lanes;
  for (std::int64_t k = 0; k <= last; k += V::lanes) {
#pragma GCC unroll 8
    for (int i = 0; i < columns; ++i) {
      sums[i] = multiply_add(V::load(a + k), V::load(&b(0, i) + k), sums[i]);
    }
  }
  const std::int64_t rest = depth % V::lanes;
#pragma GCC unroll 8
  for (int i = 0; i < columns; ++i) {
    if (rest > 0)
      sums[i] = sums[i] + last_lanes(rest, V::load(a + last) * V::load(&b(0, i) + last));
    c(0, i) = hn::GetLane(sum_of_lanes(sums[i]).v);
  }
}

template <class T>
void dots(Matrix<T> c, Matrix<const T> a, Matrix<const T> b, std::int64_t rows, std::int64_t depth,
          std::int64_t columns) {
  if (rows > columns)
    return dots(c.transposed(), b.transposed(), a.transposed(), columns, depth, rows);
  constexpr int together = 8;  // Enough sums to hide the latency of the multiply-add.
  for (std::int64_t column = 0; column < columns;) {
    const bool is_full = column + together <= columns;
    for (std::int64_t row = 0; row < rows; ++row) {
      if (is_full) {
        dot_columns<T, together>(c.from(row, column), &a(row, 0), b.from(0, column), depth);
      } else {
        dot_columns<T, 1>(c.from(row, column), &a(row, 0), b.from(0, column), depth);
      }
    }
    column += is_full ? together : 1;
  }
}

template <class T>
Products<T> find_products(Precision precision) {
  Products<T> products{Real<T>::lanes, panel_columns<T>,          pack<T>,
                       nullptr,        multiply<T, Lane::number>, dots<T>};
  if constexpr (std::is_same_v<T, float>) {
    if (precision == Precision::bfloat16) {
      products.narrow = narrow;
      products.multiply = multiply<T, Lane::pair>;
#if HWY_TARGET == HWY_AVX3
      if (has_bfloat16_instructions()) products.multiply = multiply<T, Lane::native_pair>;
#endif
    }
  }
  return products;
}

}  // namespace glia::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glia::cpu {

template <class T>
Products<T> products_for(Precision precision) {
  return GLIA_DISPATCH(find_products<T>)(precision);
}
template Products<float> products_for(Precision precision);
template Products<double> products_for(Precision precision);

}  // namespace glia::cpu
#endif
