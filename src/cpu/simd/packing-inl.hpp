// Copies the two sides of a product into the order in which the register tile reads them.
#if defined(GLIA_CPU_PACKING_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GLIA_CPU_PACKING_INL
#undef GLIA_CPU_PACKING_INL
#else
#define GLIA_CPU_PACKING_INL
#endif

#include "cpu/routines.hpp"
#include "cpu/simd/vector-inl.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace glia::cpu::HWY_NAMESPACE {

constexpr int strip_rows = Products<float>::strip_rows;
/// Six rows of sums, a row of the right side and one broadcast fill 16 or 32 registers.
constexpr int panel_vectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
template <class T>
constexpr std::int64_t panel_columns = panel_vectors* Real<T>::lanes;

/// The height of the next strip. Fewer than three rows have too few sums to hide the latency of the
/// multiply-add.
HWY_INLINE std::int64_t next_height(std::int64_t rows_left) {
  return rows_left == 7 || rows_left == 8 ? 4 : std::min<std::int64_t>(rows_left, strip_rows);
}

/// Copies each strip of `a` to `depth` consecutive columns of `strip_rows` elements.
template <class T>
void gather_strips(T* to, Matrix<const T> a, std::int64_t rows, std::int64_t depth) {
  // The strips that lie across a transposed row are copied together, to read its cache lines once.
  std::int64_t whole = 0;
  while (a.row_stride == 1 && next_height(rows - whole * strip_rows) == strip_rows) ++whole;
  for (std::int64_t k = 0; k < depth && whole > 0; ++k) {
    const T* const from = &a(0, k);
    for (std::int64_t strip = 0; strip < whole; ++strip) {
      std::memcpy(to + (strip * depth + k) * strip_rows, from + strip * strip_rows,
                  strip_rows * sizeof(T));
    }
  }
  to += whole * depth * strip_rows;
  for (std::int64_t row = whole * strip_rows, height = 0; row < rows; row += height) {
    height = next_height(rows - row);
    for (std::int64_t k = 0; k < depth; ++k, to += strip_rows) {
      if (a.row_stride == 1 && height == 4) {
        std::memcpy(to, &a(row, k), 4 * sizeof(T));
        continue;
      }
#pragma GCC unroll 6
      for (std::int64_t i = 0; i < strip_rows; ++i) to[i] = a(row + std::min(i, height - 1), k);
    }
  }
}

/// One panel of any strides, with zeros from `width` to the end of its vector.
template <class T>
void pack_panel(T* panel, Matrix<const T> b, std::int64_t depth, std::int64_t width) {
  using V = Real<T>;
  constexpr std::int64_t side = 16 / sizeof(T);
  for (std::int64_t column = 0; column < width; column += V::lanes) {
    const std::int64_t count = std::min(width - column, V::lanes);
    std::int64_t k = 0;
    for (; count == V::lanes && b.row_stride == 1 && k + side <= depth; k += side) {
      transpose_columns(panel + k * panel_columns<T> + column, panel_columns<T>, &b(k, column),
                        b.column_stride);
    }
    for (; k < depth; ++k) {
      T* const to = panel + k * panel_columns<T> + column;
      if (count == V::lanes && b.column_stride == 1) {
        V::load(&b(k, column)).store(to);
        continue;
      }
      V().store(to);
      for (std::int64_t i = 0; i < count; ++i) to[i] = b(k, column + i);
    }
  }
}

template <class T>
void pack(Panels<T> to, Matrix<const T> b, std::int64_t depth, std::int64_t columns) {
  using V = Real<T>;
  constexpr std::int64_t width = panel_columns<T>;
  const std::int64_t copied = b.column_stride == 1 ? columns / width : 0;
  // Bands of rows are read in order, and fill several cache lines of each panel at once.
  constexpr std::int64_t band = 8;
  for (std::int64_t first = 0; first < depth; first += band) {
    const std::int64_t last = std::min(first + band, depth);
    for (std::int64_t panel = 0; panel < copied; ++panel) {
      for (std::int64_t k = first; k < last; ++k) {
#pragma GCC unroll 4
        for (std::int64_t i = 0; i < width; i += V::lanes) {
          V::load(&b(k, 0) + panel * width + i)
              .store(to.data + panel * to.panel_stride + k * width + i);
        }
      }
    }
  }
  for (std::int64_t panel = copied; panel * width < columns; ++panel) {
    pack_panel(to.data + panel * to.panel_stride, b.from(0, panel * width), depth,
               std::min(columns - panel * width, width));
  }
}

// In bfloat16 a 32-bit word holds two terms of a sum. Any pairs will do if both sides agree, and
// pairing the first half of the depth with the second needs no shuffles.

/// To nearest, ties to even, in the upper 16 bits.
HWY_INLINE std::uint32_t rounded_bits(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const bool is_nan = static_cast<std::int32_t>(bits & 0x7fffffff) > 0x7f800000;
  return is_nan ? 0x7fc00000 : bits + 0x7fff + (bits >> 16 & 1);
}

/// Pairs up `depth` consecutive rows of `width` elements. `to` may be `from`.
HWY_INLINE void pair_rows(float* to, const float* from, std::int64_t depth, std::int64_t width) {
  const std::int64_t words = (depth + 1) / 2 * width;
  const std::int64_t full = depth / 2 * width;
#pragma omp simd
  for (std::int64_t i = 0; i < full; ++i) {
    to[i] = std::bit_cast<float>(rounded_bits(from[i]) >> 16 |
                                 (rounded_bits(from[words + i]) & 0xffff0000));
  }
  for (std::int64_t i = full; i < words; ++i)
    to[i] = std::bit_cast<float>(rounded_bits(from[i]) >> 16);
}

inline void narrow(Panels<float> packed, std::int64_t depth, std::int64_t columns) {
  for (float* panel = packed.data; columns > 0; panel += packed.panel_stride) {
    pair_rows(panel, panel, depth, panel_columns<float>);
    columns -= panel_columns<float>;
  }
}

}  // namespace glia::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
