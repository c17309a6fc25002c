#include <glia/ops/elementwise.hpp>
#include <glia/ops/indexing.hpp>
#include <glia/ops/shaping.hpp>

#include "ir/checks.hpp"
#include "ir/trace.hpp"

#include <algorithm>

namespace glia {
namespace {

void check_has_diagonals(std::string_view operation, const Tensor& x) {
  if (x.rank() < 2) fail("{}: needs matrices, not shape {}", operation, x.shape());
}

/// An offset that is as far outside any matrix, but cannot overflow.
std::int64_t tamed_offset(std::int64_t offset) {
  constexpr std::int64_t far = std::int64_t{1} << 62;
  return std::clamp(offset, -far, far);
}

Tensor column_numbers(const Tensor& x) { return arange(x.size(-1), DType::int64, x.device()); }

/// For each row of `x`, the column in which it meets a diagonal.
Tensor diagonal_columns(const Tensor& x, std::int64_t offset) {
  return unsqueeze(arange(x.size(-2), DType::int64, x.device()) + tamed_offset(offset), 1);
}

}  // namespace

Tensor tril(const Tensor& x, std::int64_t offset) {
  check_has_diagonals("tril", x);
  return where(column_numbers(x) <= diagonal_columns(x, offset), x, 0);
}

Tensor triu(const Tensor& x, std::int64_t offset) {
  check_has_diagonals("triu", x);
  return where(column_numbers(x) >= diagonal_columns(x, offset), x, 0);
}

Tensor diagonal(const Tensor& x, std::int64_t offset) {
  check_has_diagonals("diagonal", x);
  const std::int64_t rows = x.size(-2), columns = x.size(-1), step = columns + 1;
  const std::int64_t row = std::max<std::int64_t>(-tamed_offset(offset), 0),
                     column = std::max<std::int64_t>(tamed_offset(offset), 0);
  const Tensor flat = flatten(x, -2, -1);
  // In an exported graph, the bounds of a slice can follow a dynamic axis, but its step cannot.
  if (ir::Trace::is_literal()) {
    const Tensor i = slice(arange(rows, DType::int64, x.device()) * columns, 0, row, INT64_MAX),
                 j = slice(column_numbers(x), 0, column, INT64_MAX);
    return index_select(flat, -1, slice(i, 0, 0, j.size(0)) + slice(j, 0, 0, i.size(0)));
  }
  const std::int64_t count = std::min(rows - row, columns - column);
  if (count <= 0) return slice(flat, -1, 0, 0);
  const std::int64_t start = row * columns + column;
  return slice(flat, -1, start, start + count * step, step);
}

Tensor diag_embed(const Tensor& x, std::int64_t offset) {
  if (x.rank() == 0) fail("diag_embed: needs vectors, not shape {}", x.shape());
  const std::int64_t margin = std::abs(tamed_offset(offset)), size = x.size(-1) + margin;
  ir::check_shape("diag_embed", {size, size});
  const Tensor rows = unsqueeze(offset < 0 ? pad(x, -1, margin, 0) : pad(x, -1, 0, margin), -1);
  return where(arange(size, DType::int64, x.device()) == diagonal_columns(rows, offset), rows, 0);
}

Tensor diag(const Tensor& x, std::int64_t offset) {
  if (x.rank() == 1) return diag_embed(x, offset);
  if (x.rank() == 2) return diagonal(x, offset);
  fail("diag: needs a vector or a matrix, not shape {}; `diagonal` and `diag_embed` take batches",
       x.shape());
}

}  // namespace glia
