#include "ops/padded_rows.hpp"

#include <glia/ops/creation.hpp>
#include <glia/ops/reductions.hpp>
#include <glia/ops/shaping.hpp>

#include "ir/padding.hpp"
#include "ir/trace.hpp"

#include <algorithm>

namespace glia::ir {
namespace {

/// The trace, or null for none, in which an `AllRows` lives.
thread_local std::optional<const Trace*> takes_all_rows;

Tensor real_along(const Tensor& x, const Shape& axes) {
  Tensor all;
  for (const Padding& padding : paddings_of(x)) {
    const auto [axis, run] = padding.at;
    if (std::ranges::count(axes, axis) == 0) continue;
    const std::int64_t rows = padding.is_real.numel();
    Shape shape = Shape::filled(x.rank(), 1);
    shape[axis] = x.size(axis);
    const Tensor column = reshape(padding.is_real.to(x.device()), {rows, 1});
    const Tensor own =
        reshape(broadcast_to(column, {shape[axis] / (rows * run), rows, run}), shape);
    all = all.defined() ? logical_and(all, own) : own;
  }
  return all;
}

}  // namespace

Tensor real_entries(const Tensor& x, const Shape& axes) {
  return takes_all_rows == Trace::current() ? Tensor() : real_along(x, axes);
}

Operand real_count(const Tensor& x, const Shape& axes) {
  const std::int64_t count = permuted(x.shape(), axes).numel();
  const Tensor is_real = real_entries(x, axes);
  if (!is_real.defined()) return count;
  return (sum(is_real) * (count / is_real.numel())).to(x.dtype());
}

Tensor zeroed_padding(const Tensor& x, const Shape& axes) {
  const Tensor is_real = real_entries(x, axes);
  return is_real.defined() ? where(is_real, x, 0) : x;
}

void pass_padding_to_pieces(const Tensor& whole, const Pieces& cut, Tensors& pieces) {
  const Tensor is_real = real_along(whole, {cut.axis});
  if (!is_real.defined()) return;
  const Tensors masks = perform_all(Op::slice, {is_real}, Attributes::of(cut));
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    if (masks[i].numel() < 2) continue;
    pieces[i] = with_padding(pieces[i], {flatten(masks[i]), real_targets(whole), {cut.axis, 1}});
  }
}

Tensor with_padding_of_parts(const Tensor& whole, const Tensors& parts, std::int64_t axis) {
  const auto is_padded = [&](const Tensor& part) {
    return std::ranges::any_of(paddings_of(part), [&](auto& each) { return each.at.axis == axis; });
  };
  const auto first = std::ranges::find_if(parts, is_padded);
  if (first == parts.end()) return whole;
  Tensors masks;
  masks.reserve(parts.size());
  for (const Tensor& part : parts) {
    masks.push_back(is_padded(part) ? flatten(real_along(part, {axis}))
                                    : ones({part.size(axis)}, DType::boolean, whole.device()));
  }
  return with_padding(whole, {concat(masks), real_targets(*first), {axis, 1}});
}

Tensor with_padding_of_targets(const Tensor& x, std::int64_t axis, const Tensor& indices) {
  const Tensor is_real = real_targets(indices);
  if (!is_real.defined() || is_real.numel() != x.size(axis)) return x;
  return with_padding(x, {is_real, {}, {axis, 1}});
}

AllRows::AllRows() : outer_(std::exchange(takes_all_rows, Trace::current())) {}

AllRows::~AllRows() { takes_all_rows = outer_; }

}  // namespace glia::ir
