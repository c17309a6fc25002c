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

/// What the lanes of the left factor hold: one number, one pair of bfloat16, or each its own.
enum class Lane : std::uint8_t { number, pair, native_pair, own };

template <Lane lane, class V>
HWY_INLINE V add_product(V a, V b, V sum) {
  if constexpr (lane == Lane::number || lane == Lane::own) {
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

/// One strip of the left side by a few vectors of the right.
template <class T>
struct Tile {
  Matrix<T> c;
  std::array<const T*, strip_rows> a;
  /// How a row of `a` goes on: by a stride, or else by a list.
  std::int64_t step;
  const std::int64_t* offsets;
  Panels<T> b;
  std::int64_t depth;
  bool accumulates;
  Ahead ahead;
};

template <class T, Lane lane, bool is_listed, int rows, int vectors>
void multiply_tile(const Tile<T>& tile) {
  using V = Real<T>;
  // Constructors would be run by a loop, and so through memory.
  hn::Vec<typename V::Tag> sums[rows][vectors];
#pragma GCC unroll 24
  for (int i = 0; i < rows * vectors; ++i) sums[i / vectors][i % vectors] = V().v;
  const T* left[rows];
#pragma GCC unroll 6
  for (int row = 0; row < rows; ++row) left[row] = tile.a[row];
  const T* right = tile.b.data;
  const std::int64_t* offsets = tile.offsets;
  const std::byte* ahead = tile.ahead.first_panel;
  const std::int64_t step = tile.step, right_step = tile.b.row_stride;
  std::int64_t at = 0;
  const auto add_products = [&]() HWY_ATTR __attribute__((always_inline)) {
    if constexpr (is_listed) at = *offsets++;
#pragma GCC unroll 6
    for (int row = 0; row < rows; ++row) {
#pragma GCC unroll 8
      for (int i = 0; i < vectors; ++i) {
        const V factor = lane == Lane::own ? V::load(left[row] + at + i * V::lanes)
                                           : V(hn::Set(typename V::Tag(), left[row][at]));
        const T* const place =
            right + i / panel_vectors * tile.b.panel_stride + i % panel_vectors * V::lanes;
        sums[row][i] = add_product<lane, V>(factor, V::load(place), sums[row][i]).v;
      }
    }
    at += step;
    right += right_step;
  };
  for (std::int64_t pairs = tile.depth / 2; pairs > 0; --pairs) {
    __builtin_prefetch(ahead, 0, 2);
    ahead += tile.ahead.bytes_per_step;
    add_products();
    add_products();
  }
  if (tile.depth % 2 != 0) add_products();
  T* const out = tile.c.data;
  const std::int64_t out_stride = tile.c.row_stride;
  const bool accumulates = tile.accumulates;
#pragma GCC unroll 6
  for (int row = 0; row < rows; ++row) {
#pragma GCC unroll 8
    for (int i = 0; i < vectors; ++i) {
      T* const place = out + row * out_stride + i * V::lanes;
      const V sum = sums[row][i];
      (accumulates ? V::load(place) + sum : sum).store(place);
    }
  }
}

/// By `(rows - 1) * panel_vectors + vectors - 1`.
template <class T, Lane lane, bool is_listed, int... index>
constexpr auto make_tiles(std::integer_sequence<int, index...> /*indices*/) {
  return std::array{
      multiply_tile<T, lane, is_listed, index / panel_vectors + 1, index % panel_vectors + 1>...};
}

template <class T, Lane lane, bool is_listed>
constexpr auto tiles =
    make_tiles<T, lane, is_listed>(std::make_integer_sequence<int, strip_rows * panel_vectors>());

/// Up to three rows take several panels at once, to have enough sums to hide the latency of the
/// multiply-add.
constexpr std::array wide_vectors{8, 4, 4};
template <class T>
constexpr std::array wide_tiles{multiply_tile<T, Lane::number, false, 1, wide_vectors[0]>,
                                multiply_tile<T, Lane::number, false, 2, wide_vectors[1]>,
                                multiply_tile<T, Lane::number, false, 3, wide_vectors[2]>};

/// Asks for the cache lines of a strip's columns.
template <class T>
HWY_INLINE void prefetch(Matrix<const T> strip, std::int64_t columns) {
  for (std::int64_t column = 0; column < columns; column += memory_alignment / sizeof(T)) {
#pragma GCC unroll 6
    for (int row = 0; row < strip_rows; ++row) __builtin_prefetch(&strip(row, 0) + column);
  }
}

/// Points the tile at a strip of the left side, in the form that its lanes need. `gathered` is
/// that strip if it has been gathered.
template <class T, Lane lane>
HWY_INLINE void aim(Tile<T>& tile, const Multiplication<T>& product, Range rows, T* gathered) {
  const auto [row_offsets, column_offsets] = product.offsets;
  const Matrix<const T> a = gathered != nullptr ? Matrix<const T>{gathered, 1, strip_rows}
                                                : product.a.from(rows.begin, 0);
  tile.step = a.column_stride;
  for (std::int64_t i = 0; i < rows.size(); ++i)
    tile.a[i] = row_offsets != nullptr ? product.a.data + row_offsets[rows.begin + i] : &a(i, 0);
  if constexpr (lane == Lane::pair || lane == Lane::native_pair) {
    if (gathered != nullptr) return pair_rows(gathered, gathered, product.depth, strip_rows);
    for (std::int64_t i = 0; i < rows.size(); ++i) {
      T* const paired = product.gathered + i * tile.depth;
      if (column_offsets != nullptr) {
        for (std::int64_t k = 0; k < product.depth; ++k) paired[k] = tile.a[i][column_offsets[k]];
      }
      pair_rows(paired, column_offsets != nullptr ? paired : tile.a[i], product.depth, 1);
      tile.a[i] = paired;
    }
  }
}

template <class T, Lane lane>
void multiply(const Multiplication<T>& product) {
  const auto& [c, a, b, rows, depth, columns, accumulates, offsets, room, upcoming, ahead] =
      product;
  constexpr bool is_paired = lane == Lane::pair || lane == Lane::native_pair;
  constexpr std::int64_t lanes = Real<T>::lanes;
  const bool is_listed = offsets.rows != nullptr;
  const bool gathers = room != nullptr && a.column_stride != 1;
  if (columns == 0) return;
  if (gathers) gather_strips(room, a, rows, depth);
  // Each tile fetches its share of the next strip, so that no burst of requests has to wait.
  const std::int64_t fetched =
      a.column_stride == 1 && !is_listed
          ? round_up(ceil_divide(depth, ceil_divide(columns, panel_columns<T>)),
                     memory_alignment / sizeof(T))
          : 0;
  const auto& chosen = lane == Lane::own || (is_listed && !is_paired)
                           ? tiles<T, lane, !is_paired>
                           : tiles<T, lane, lane == Lane::own>;

  Tile<T> tile{.offsets = offsets.columns,
               .b = b,
               .depth = is_paired ? (depth + 1) / 2 : depth,
               .accumulates = accumulates,
               .ahead = {nullptr, 2 * ahead.bytes_per_step}};
  for (std::int64_t row = 0, strip = 0, height = 0; row < rows; row += height, ++strip) {
    height = next_height(rows - row);
    aim<T, lane>(tile, product, {row, row + height},
                 gathers ? room + strip * depth * strip_rows : nullptr);
    const std::int64_t wide =
        lane == Lane::number && !is_listed && height <= 3 ? wide_vectors[height - 1] * lanes : 0;
    const std::byte* const next = ahead.first_panel != nullptr
                                      ? ahead.first_panel + strip * depth * ahead.bytes_per_step
                                      : reinterpret_cast<const std::byte*>(b.data);
    for (std::int64_t column = 0, width = 0, k = 0; column < columns; column += width) {
      const bool is_wide = wide > 0 && columns - column > wide - lanes;
      width = std::min(columns - column, is_wide ? wide : panel_columns<T>);
      if (row + height < rows || rows == strip_rows)
        prefetch(a.from(row + height, k), std::min(fetched, depth - k));
      k += fetched;
      for (const Matrix<const T>& operand : upcoming) prefetch(operand.from(row, column), width);
      const std::int64_t panel = column / panel_columns<T> * b.panel_stride;
      tile.c = c.from(row, column);
      tile.b.data = b.data + panel;
      tile.ahead.first_panel = next + panel * sizeof(T);
      (is_wide ? wide_tiles<T>[height - 1]
               : chosen[(height - 1) * panel_vectors + (width - 1) / lanes])(tile);
      if constexpr (lane == Lane::own) {
        for (std::int64_t i = 0; i < height; ++i) tile.a[i] += width;
      }
    }
  }
}

template <class T, class Stored>
HWY_INLINE Real<T> load_widened(const Stored* from) {
  if constexpr (std::is_same_v<T, Stored>) {
    return Real<T>::load(from);
  } else {
    const hn::RebindToUnsigned<typename Real<T>::Tag> words;
    const auto halves = hn::LoadU(hn::Rebind<std::uint16_t, decltype(words)>(), from);
    return hn::BitCast(typename Real<T>::Tag(), hn::ShiftLeft<16>(hn::PromoteTo(words, halves)));
  }
}

/// One row of `a` by a few columns of `b`.
template <class T, int columns, class Stored>
HWY_INLINE void dot_columns(Matrix<T> c, const T* a, Matrix<const Stored> b, std::int64_t depth) {
  using V = Real<T>;
  hn::Vec<typename V::Tag> sums[columns];
#pragma GCC unroll 8
  for (int i = 0; i < columns; ++i) sums[i] = V().v;
  const std::int64_t last = depth - V::lanes;
  for (std::int64_t k = 0; k <= last; k += V::lanes) {
    // Columns are too short for the processor to see the next ones coming.
    __builtin_prefetch(&b(0, columns) + k * columns);
    if constexpr (columns * V::lanes * sizeof(Stored) > memory_alignment) {
#pragma GCC unroll 8
      for (std::size_t i = memory_alignment / sizeof(Stored); i < columns * V::lanes;
           i += memory_alignment / sizeof(Stored)) {
        __builtin_prefetch(&b(0, columns) + k * columns + i);
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < columns; ++i)
      sums[i] = multiply_add(V::load(a + k), load_widened<T>(&b(0, i) + k), V(sums[i])).v;
  }
  const std::int64_t rest = depth % V::lanes;
#pragma GCC unroll 8
  for (int i = 0; i < columns; ++i) {
    V sum = sums[i];
    if (rest > 0)
      sum = sum + last_lanes(rest, V::load(a + last) * load_widened<T>(&b(0, i) + last));
    c(0, i) = hn::GetLane(sum_of_lanes(sum).v);
  }
}

template <class T, class Stored>
void dots(Matrix<T> c, Matrix<const T> a, const Grid& right, std::int64_t rows, std::int64_t depth,
          std::int64_t columns) {
  const auto b = right.as<const Stored>();
  if constexpr (std::is_same_v<T, Stored>) {
    const Matrix<T> left{const_cast<T*>(a.data), a.column_stride, a.row_stride};
    if (rows > columns)
      return dots<T, T>(c.transposed(), b.transposed(), left.untyped(), columns, depth, rows);
  }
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
                       nullptr,        multiply<T, Lane::number>, multiply<T, Lane::own>,
                       dots<T, T>};
  if constexpr (std::is_same_v<T, float>) {
    products.widening_dots = dots<T, std::uint16_t>;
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
