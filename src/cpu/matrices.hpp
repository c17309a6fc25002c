#pragma once

#include "core/layout.hpp"
#include "cpu/routines.hpp"

namespace glia::cpu {

/// A layout of [batch..., rows, columns].
struct Matrices {
  explicit Matrices(const Layout& layout) {
    const std::size_t axis = layout.shape.size() - 2;
    batch = {layout.shape.range(0, axis), layout.strides.range(0, axis), layout.offset};
    rows = layout.shape[axis];
    columns = layout.shape[axis + 1];
    row_stride = layout.strides[axis];
    column_stride = layout.strides[axis + 1];
  }

  template <class T>
  Matrix<T> at(std::byte* buffer, std::int64_t index) const {
    return {reinterpret_cast<T*>(buffer) + offset_at(batch, index), row_stride, column_stride};
  }

  Layout batch;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t row_stride;
  std::int64_t column_stride;
};

}  // namespace glia::cpu
