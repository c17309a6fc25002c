#include "ops/padded_rows.hpp"

#include <glia/ops/creation.hpp>
#include <glia/ops/indexing.hpp>
#include <glia/ops/reductions.hpp>
#include <glia/ops/shaping.hpp>

#include "core/layout.hpp"
#include "ir/checks.hpp"
#include "ir/padding.hpp"

#include <algorithm>

namespace glia::ir {

Tensor real_entries(const Tensor& x, const Shape& axes) {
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

Tensor zeroed_padding(const Tensor& x) {
  return paddings_of(x).empty() ? x : zeroed_padding(x, identity_order(x.rank()));
}

void pass_padding_to_pieces(const Tensor& whole, const Pieces& cut, Tensors& pieces) {
  const Tensor is_real = real_entries(whole, {cut.axis});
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
    const Tensor known = pointing_at(real_targets(*first), part);
    masks.push_back(is_padded(known) ? flatten(real_entries(known, {axis}))
                                     : ones({part.size(axis)}, DType::boolean, whole.device()));
  }
  return with_padding(whole, {concat(masks), real_targets(*first), {axis, 1}});
}

Tensor with_padding_of_targets(const Tensor& x, std::int64_t axis, const Tensor& indices) {
  const Tensor is_real = real_targets(indices);
  if (!is_real.defined() || is_real.numel() != x.size(axis)) return x;
  return with_padding(x, {is_real, {}, {axis, 1}});
}

Tensor pointing_at(const Tensor& is_real, const Tensor& indices) {
  const Shape& shape = indices.shape();
  const auto* const axis = std::ranges::find(shape, indices.numel());
  if (!is_real.defined() || !paddings_of(indices).empty() || !is_integer(indices.dtype()) ||
      indices.numel() < 2 || axis == shape.end()) {
    return indices;
  }
  const Tensor rows = flatten(indices).to(DType::int64), targets = flatten(is_real);
  const Tensor is_outside = logical_or(rows < 0, rows >= targets.numel());
  const Tensor own = logical_or(is_outside, index_select(targets, 0, where(is_outside, 0, rows)));
  return with_padding(indices, {own, targets, {axis - shape.begin(), 1}});
}

Tensor as_rows_of(const Tensor& indices, const Tensor& rows) {
  const Tensor is_real = real_targets(indices);
  if (!is_real.defined() || !rows.defined() || rows.numel() != is_real.numel()) return rows;
  const Shape pairs = broadcast_shapes("equal", indices.shape(), rows.shape());
  return pairs.numel() == indices.numel() * rows.numel() ? pointing_at(is_real, rows) : rows;
}

}  // namespace glia::ir
