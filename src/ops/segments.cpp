// Scatters that do not add: extremes, products and softmax.
#include <glia/autodiff.hpp>
#include <glia/ops/elementwise.hpp>
#include <glia/ops/indexing.hpp>
#include <glia/ops/shaping.hpp>
#include <glia/ops/sorting.hpp>

#include "ir/checks.hpp"
#include "ir/history.hpp"
#include "ir/padding.hpp"
#include "ops/accumulate.hpp"
#include "ops/dtypes.hpp"
#include "ops/indexing.hpp"
#include "ops/padded_rows.hpp"
#include "ops/targets.hpp"

namespace glia {
namespace {

// The next three take `rows` as [count, width], and their checked `targets`.

Tensor plain_extremes(ir::Op combine, const Tensor& rows, const Tensor& targets,
                      std::int64_t size) {
  return squeeze(ir::perform(ir::Op::scatter_add, {unsqueeze(rows, 0), targets},
                             ir::Attributes::of(ir::Scatter{size, combine})),
                 0);
}

Tensor extremes_by_target(ir::Op combine, const Tensor& rows, const Tensor& targets,
                          std::int64_t size) {
  const Tensor plain = detach(rows);
  Tensor extremes = plain_extremes(combine, plain, targets, size);
  if (!has_history(rows) || !GradMode::recording()) return extremes;
  // Locally an extreme is the mean of the entries that reach it.
  const Tensor reaches = logical_or(plain == index_select(extremes, 0, targets), isnan(plain));
  const Tensor ties = maximum(segment_sum(reaches.to(rows.dtype()), targets, size), 1);
  return ir::with_gradient_of(segment_sum(where(reaches, rows, 0), targets, size) / ties, extremes);
}

/// In the order of their targets, the rows of each form a run, whose last running product counts.
Tensor products_by_target(const Tensor& rows, const Tensor& targets, std::int64_t size) {
  const std::int64_t count = targets.numel();
  const Tensor order = argsort(targets), runs = index_select(targets, 0, order);
  const Tensor restarts = runs != slice(pad(runs, 0, 1, 0), 0, 0, count);
  const Tensor products =
      ir::running_product(index_select(rows, 0, order), 0, unsqueeze(restarts, 1));
  const Tensor numbers = unsqueeze(arange(count, DType::int64, rows.device()) + 1, 1);
  const Tensor lasts = squeeze(plain_extremes(ir::Op::maximum, numbers, runs, size), 1);
  return index_select(pad(products, 0, 1, 0, PadMode::constant, 1), 0, lasts);
}

/// `targets` without padding, which sends a graph's padded entries to `spare`. Undefined if there
/// are none.
Tensor diverted(const Tensor& targets, const Tensor& values, std::int64_t spare) {
  const Tensor is_real =
      ir::real_entries(ir::with_padding_like(targets, values), identity_order(targets.rank()));
  return is_real.defined() ? where(is_real, ir::without_padding(targets), spare) : Tensor();
}

/// Combines the rows of `values`, which have no padding, into `size` rows.
Tensor combined_rows(ir::Op combine, const Tensor& values, const Tensor& targets,
                     std::int64_t size) {
  Shape shape = values.shape();
  const Tensor wide = is_floating(values.dtype()) ? ir::widened(values) : values.to(DType::int64);
  const Tensor rows = reshape(wide, {shape[0], shape.range(1, shape.size()).numel()});
  shape[0] = size;
  return reshape(combine == ir::Op::multiply ? products_by_target(rows, targets, size)
                                             : extremes_by_target(combine, rows, targets, size),
                 shape)
      .to(values.dtype());
}

Tensor by_segment(std::string_view operation, ir::Op combine, const Tensor& values,
                  const Tensor& segments, std::int64_t count) {
  const Tensor targets = ir::segment_targets(operation, values, segments, count);
  const Tensor real_only = diverted(targets, values, count), plain = ir::without_padding(values);
  Tensor result = real_only.defined()
                      ? slice(combined_rows(combine, plain, real_only, count + 1), 0, 0, count)
                      : combined_rows(combine, plain, targets, count);
  for (const ir::Padding& padding : ir::paddings_of(values)) {
    if (padding.at.axis != 0) result = ir::with_padding(result, padding);
  }
  return ir::with_padding_of_targets(result, 0, segments);
}

/// Each element of `x` is a segment, and is the first member of it.
Tensor by_element(std::string_view operation, ir::Op combine, const Tensor& x, std::int64_t axis,
                  const Tensor& indices, const Tensor& values) {
  const Tensor targets = ir::scatter_targets(operation, x, axis, indices, values);
  const std::int64_t count = x.numel();
  const Tensor real_only = diverted(targets, values, count);
  const Tensor all = combined_rows(
      combine, concat({flatten(ir::without_padding(x)), flatten(ir::without_padding(values))}),
      concat({arange(count, DType::int64, x.device()),
              flatten(real_only.defined() ? real_only : targets)}),
      real_only.defined() ? count + 1 : count);
  return ir::with_padding_of_targets(
      ir::with_padding_like(reshape(slice(all, 0, 0, count), x.shape()), x),
      ir::check_axis(operation, axis, x.shape()), indices);
}

}  // namespace

Tensor segment_max(const Tensor& values, const Tensor& segments, std::int64_t segment_count) {
  return by_segment("segment_max", ir::Op::maximum, values, segments, segment_count);
}

Tensor segment_min(const Tensor& values, const Tensor& segments, std::int64_t segment_count) {
  return by_segment("segment_min", ir::Op::minimum, values, segments, segment_count);
}

Tensor segment_prod(const Tensor& values, const Tensor& segments, std::int64_t segment_count) {
  const Tensor factors = values.dtype() == DType::boolean ? values.to(DType::int64) : values;
  return by_segment("segment_prod", ir::Op::multiply, factors, segments, segment_count);
}

Tensor segment_softmax(const Tensor& values, const Tensor& segments, std::int64_t segment_count) {
  ir::check_floating("segment_softmax", values);
  const Tensor wide = ir::widened(values);
  const Tensor targets = ir::segment_targets("segment_softmax", values, segments, segment_count);
  const Tensor peaks = segment_max(detach(wide), targets, segment_count);
  const Tensor weights = exp(wide - index_select(peaks, 0, targets));
  return (weights / index_select(segment_sum(weights, targets, segment_count), 0, targets))
      .to(values.dtype());
}

Tensor scatter_max(const Tensor& x, AxisIndex axis, const Tensor& indices, const Tensor& values) {
  return by_element("scatter_max", ir::Op::maximum, x, axis, indices, values);
}

Tensor scatter_min(const Tensor& x, AxisIndex axis, const Tensor& indices, const Tensor& values) {
  return by_element("scatter_min", ir::Op::minimum, x, axis, indices, values);
}

Tensor scatter_prod(const Tensor& x, AxisIndex axis, const Tensor& indices, const Tensor& values) {
  return by_element("scatter_prod", ir::Op::multiply, x, axis, indices, values);
}

}  // namespace glia
