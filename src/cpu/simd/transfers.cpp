#include "core/elements.hpp"
#include "cpu/routines.hpp"
#include "cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/transfers.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace glia::cpu::HWY_NAMESPACE {

/// Compilers vectorise loops over bytes, but not over bools.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;

/// From contiguous columns to contiguous rows. The last block of each side overlaps the one before.
template <class T>
void transpose(Matrix<T> to, Matrix<const T> from, std::int64_t rows, std::int64_t columns) {
  constexpr std::int64_t side = 16 / sizeof(T), lanes = Real<T>::lanes;
  for (std::int64_t next_column = 0; next_column < columns; next_column += lanes) {
    const std::int64_t column = std::min(next_column, columns - lanes);
    for (std::int64_t next_row = 0; next_row < rows; next_row += side) {
      const std::int64_t row = std::min(next_row, rows - side);
      transpose_columns(&to(row, column), to.row_stride, &from(row, column), from.column_stride);
    }
  }
}

template <class To, class From>
void transfer(const Grid& to, const Grid& from, std::int64_t rows, std::int64_t columns) {
  auto outs = to.as<Stored<To>>();
  auto ins = from.as<const Stored<From>>();
  // The inner loop runs along the result's rows, unless those are too short for a vector.
  if ((outs.column_stride != 1 && outs.row_stride == 1) || (columns < 4 && rows > columns)) {
    outs = outs.transposed();
    ins = ins.transposed();
    std::swap(rows, columns);
  }
  if constexpr (std::is_same_v<To, From> && std::is_floating_point_v<To>) {
    const bool has_blocks = rows * sizeof(To) >= 16 && columns >= Real<To>::lanes;
    if (has_blocks && outs.column_stride == 1 && ins.row_stride == 1 && ins.column_stride != 1)
      return transpose(outs, ins, rows, columns);
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    auto* const out = &outs(row, 0);
    const auto* const in = &ins(row, 0);
    if (outs.column_stride == 1 && ins.column_stride == 1) {
#pragma omp simd
      for (std::int64_t i = 0; i < columns; ++i) out[i] = convert_element<To>(in[i]);
    } else if (outs.column_stride == 1 && ins.column_stride == 0) {
      const Stored<To> repeated = convert_element<To>(*in);
#pragma omp simd
      for (std::int64_t i = 0; i < columns; ++i) out[i] = repeated;
    } else {
      for (std::int64_t i = 0; i < columns; ++i) outs(row, i) = convert_element<To>(ins(row, i));
    }
  }
}

template <class To, class From>
constexpr Transfer transfer_if_used() {
  constexpr DType to = dtype_of<To>();
  constexpr DType from = dtype_of<From>();
  // Loads go from any dtype, and stores to those of their own kind or to bool.
  if constexpr (to == compute_dtype(to) || from == compute_dtype(to) ||
                (to == DType::boolean && from == compute_dtype(from))) {
    return transfer<To, From>;
  } else {
    return nullptr;
  }
}

Transfer find_transfer(DType to, DType from) {
  return with_element_type(to, [&]<class To>(To) {
    return with_element_type(from, []<class From>(From) { return transfer_if_used<To, From>(); });
  });
}

}  // namespace glia::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
glia::cpu::Transfer glia::cpu::transfer_for(DType to, DType from) {
  return GLIA_DISPATCH(find_transfer)(to, from);
}
#endif
