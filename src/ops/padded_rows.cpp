#include "ops/padded_rows.hpp"

#include <glia/ops/reductions.hpp>
#include <glia/ops/shaping.hpp>

#include "ir/padding.hpp"
#include "ir/trace.hpp"

#include <algorithm>

namespace glia::ir {
namespace {

/// The trace, or null for none, in which an `AllRows` lives.
thread_local std::optional<const Trace*> takes_all_rows;

}  // namespace

Tensor real_entries(const Tensor& x, const Shape& axes) {
  const Padding* padding = Value::of(x).padding.get();
  if (padding == nullptr || takes_all_rows == Trace::current() ||
      std::ranges::count(axes, padding->at.axis) == 0) {
    return {};
  }
  const auto [axis, run] = padding->at;
  const std::int64_t rows = padding->is_real.numel();
  Shape shape = Shape::filled(x.rank(), 1);
  shape[axis] = x.size(axis);
  const Tensor column = reshape(padding->is_real.to(x.device()), {rows, 1});
  return reshape(broadcast_to(column, {shape[axis] / (rows * run), rows, run}), shape);
}

Operand real_count(const Tensor& x, const Shape& axes) {
  const std::int64_t count = permuted(x.shape(), axes).numel();
  const Tensor is_real = real_entries(x, axes);
  if (!is_real.defined()) return count;
  return (sum(is_real) * (count / is_real.numel())).to(x.dtype());
}

AllRows::AllRows() : outer_(std::exchange(takes_all_rows, Trace::current())) {}

AllRows::~AllRows() { takes_all_rows = outer_; }

}  // namespace glia::ir
