#include "ops/indexing.hpp"

#include <glia/ops/elementwise.hpp>
#include <glia/ops/indexing.hpp>
#include <glia/ops/shaping.hpp>

#include "core/elements.hpp"
#include "ir/checks.hpp"
#include "ir/padding.hpp"
#include "ir/trace.hpp"
#include "ir/views.hpp"
#include "ops/dtypes.hpp"
#include "ops/padded_rows.hpp"
#include "ops/replicas.hpp"
#include "ops/targets.hpp"

namespace glia {

using ir::Attributes;
using ir::check_axis;
using ir::Op;

namespace {

/// `indices` as int64. Reading the result fails unless all are in [0, size).
Tensor checked(std::string_view operation, const Tensor& indices, std::int64_t size) {
  if (!is_integer(indices.dtype())) {
    fail("{}: indices must be integers, not {}", operation, indices.type());
  }
  return ir::in_range(
      indices, {0, size, fmt::format("{}: index {{}} is out of range [0, {})", operation, size)});
}

Tensor take_rows(const Tensor& x, const Tensor& indices) {
  return ir::perform(Op::take, {x, flatten(indices)});
}

Tensor sum_rows(const Tensor& values, const Tensor& indices, std::int64_t size) {
  // A graph's indices send padding to padding, but the user's own may send it anywhere.
  const Tensor counted =
      ir::real_targets(indices).defined() ? values : ir::zeroed_padding(values, {1});
  return ir::perform(Op::scatter_add, {counted.to(compute_dtype(values.dtype())), flatten(indices)},
                     Attributes::of(ir::Scatter{size}))
      .to(values.dtype());
}

/// [outer, `rows`, inner] around an axis of `shape`.
Shape around(const Shape& shape, std::int64_t axis, std::int64_t rows) {
  return {shape.range(0, axis).numel(), rows, shape.range(axis + 1, shape.size()).numel()};
}

/// `shape` with one axis replaced by several.
Shape with_axes(Shape shape, std::int64_t axis, const Shape& sizes) {
  shape.erase(axis);
  for (const std::int64_t size : sizes) shape.insert(axis++, size);
  return shape;
}

/// `x` with row `indices[i]` replaced by row `i` of `values`, or by the last of several.
Tensor replace_rows(const Tensor& x, const Tensor& indices, const Tensor& values) {
  const std::int64_t count = values.size(1);
  if (count == 0) return x;
  const Tensor turns = reshape(arange(count, DType::int64, x.device()) + 1, {1, count, 1});
  const Tensor last = ir::perform(Op::scatter_add, {turns, flatten(indices)},
                                  Attributes::of(ir::Scatter{x.size(1), Op::maximum}));
  return where(last > 0, take_rows(values, maximum(last - 1, 0)), x);
}

/// `values`, with an entry for each index along an axis of `shape`, as [outer, indices, inner].
Tensor entries(std::string_view operation, const Shape& shape, std::int64_t axis,
               const Tensor& indices, const Tensor& values) {
  if (const Shape expected = with_axes(shape, axis, indices.shape()); values.shape() != expected) {
    fail("{}: indices of {} on axis {} of {} need values of {}, not {}", operation, indices.shape(),
         axis, shape, expected, values.shape());
  }
  return reshape(values, around(shape, axis, indices.numel()));
}

/// The row-major positions in `x` that `gather` and `scatter` touch.
Tensor positions(std::string_view operation, const Tensor& x, std::int64_t axis,
                 const Tensor& indices) {
  axis = check_axis(operation, axis, x.shape());
  const Shape strides = row_major(x.shape());
  bool fits = indices.rank() == x.rank();
  Tensor starts = scalar(0, DType::int64, x.device());
  for (std::int64_t other = 0; fits && other < x.rank(); ++other) {
    fits = other == axis || indices.size(other) <= x.size(other);
    const std::int64_t count = other == axis ? 1 : indices.size(other);
    starts = unsqueeze(starts, -1) + arange(count, DType::int64, x.device()) * strides[other];
  }
  if (!fits) {
    fail("{}: indices of {} do not fit shape {} on axis {}", operation, indices.shape(), x.shape(),
         axis);
  }
  return checked(operation, indices, x.size(axis)) * strides[axis] + starts;
}

// Under `vmap`, the samples' rows form one list, and each sample's indices point to its own.

Tensor side_by_side(const Tensor& rows) { return flatten(transpose(rows, 0, 1), 1, 2); }

Tensor one_by_one(const Tensor& rows, std::int64_t samples) {
  return transpose(unflatten(rows, 1, {samples, rows.size(1) / samples}), 0, 1);
}

Tensor apart(const Tensor& indices, std::int64_t size) {
  return indices + unsqueeze(arange(indices.size(0), DType::int64, indices.device()) * size, 1);
}

/// Each element of `x` as a row of its own.
Tensor elements_of(const Tensor& x) { return reshape(x, {1, x.numel(), 1}); }

}  // namespace

Tensor ir::segment_targets(std::string_view operation, const Tensor& values, const Tensor& segments,
                           std::int64_t segment_count) {
  if (values.rank() == 0 || segments.shape() != Shape{values.size(0)}) {
    fail("{}: segments of {} do not match the rows of {}", operation, segments.shape(),
         values.shape());
  }
  check_shape(operation, with_axes(values.shape(), 0, {segment_count}));
  return checked(operation, segments, segment_count);
}

Tensor ir::scatter_targets(std::string_view operation, const Tensor& x, std::int64_t axis,
                           const Tensor& indices, const Tensor& values) {
  check_same_dtype(operation, x, values);
  if (values.shape() != indices.shape()) {
    fail("{}: values of {} do not match indices of {}", operation, values.shape(), indices.shape());
  }
  return positions(operation, x, axis, indices);
}

Tensor ir::in_range(const Tensor& values, IndexRange range) {
  return perform(Op::check_indices, {values.to(DType::int64)}, Attributes::of(std::move(range)));
}

Tensor ir::requiring(const Tensor& x, const Tensor& holds, std::string complaint) {
  return where(in_range(holds, {1, 2, std::move(complaint)}) == 1, x, 0);
}

Tensor ir::requiring_each(const Tensor& x, const Tensor& holds, const std::string& complaint) {
  const Tensor is_real = real_entries(holds, identity_order(holds.rank()));
  const Tensor counted = is_real.defined() ? logical_or(holds, logical_not(is_real)) : holds;
  Shape shape = holds.shape();
  while (std::ssize(shape) < x.rank()) shape.push_back(1);
  return where(reshape(in_range(counted, {1, 2, complaint}) == 1, shape), x, 0);
}

ir::Primitive ir::describe_check_indices() {
  return {.infer = [](const Attributes&, const Tensors& inputs) -> std::vector<Access> {
            return {{DType::int64, dense(inputs[0].shape())}};
          },
          .batched = batched_elements<Op::check_indices>,
          .needs_row_major = true,
          .may_fail = true};
}

ir::Primitive ir::describe_take() {
  return {
      .infer = [](const Attributes&, const Tensors& inputs) -> std::vector<Access> {
        return {{inputs[0].dtype(), dense(around(inputs[0].shape(), 1, inputs[1].numel()))}};
      },
      .gradient = [](const Backward& backward) -> Tensors {
        return {sum_rows(backward.gradients[0], backward.inputs[1], backward.inputs[0].size(1))};
      },
      .batched = [](const Batch& at) -> Tensors {
        const Tensor& indices = at.inputs[1];
        const Tensor rows = at.is_batched[0]
                                ? take_rows(side_by_side(at[0]), apart(indices, at[0].size(2)))
                                : take_rows(at.inputs[0], indices);
        return {one_by_one(rows, at.size)};
      },
      .linearity = Linearity::in_all,
      .batch_inputs = 1,
      .needs_row_major = true};
}

ir::Primitive ir::describe_put() {
  return {.infer = [](const Attributes&, const Tensors& inputs) -> std::vector<Access> {
            return {{inputs[0].dtype(), dense(inputs[0].shape())}};
          },
          .decompose = [](const Attributes&, const Tensors& inputs) -> Tensors {
            return {replace_rows(inputs[0], inputs[1], inputs[2])};
          },
          .needs_row_major = true,
          .works_in_place = true};
}

ir::Primitive ir::describe_scatter_add() {
  return {.infer = [](const Attributes& scatter, const Tensors& inputs) -> std::vector<Access> {
            return {{inputs[0].dtype(),
                     dense(around(inputs[0].shape(), 1, scatter.as<Scatter>().size))}};
          },
          .gradient = [](const Backward& backward) -> Tensors {
            return {take_rows(backward.gradients[0], backward.inputs[1])};
          },
          .batched = [](const Batch& at) -> Tensors {
            Scatter scatter = at.attributes.as<Scatter>();
            const Tensor indices = flatten(apart(at[1], scatter.size));
            scatter.size *= at.size;
            return {one_by_one(
                perform(Op::scatter_add, {side_by_side(at[0]), indices}, Attributes::of(scatter)),
                at.size)};
          },
          .flops = one_per_input_element,
          .linearity = Linearity::in_all,
          .batch_inputs = 1,
          .needs_row_major = true};
}

Tensor index_select(const Tensor& x, AxisIndex axis, const Tensor& indices) {
  axis = check_axis("index_select", axis, x.shape());
  // Channels that lie last stay there, and are copied as whole rows.
  const Shape order = memory_order(ir::layout_of(x));
  if (x.rank() > 2 && indices.rank() > 0 && order.back() != axis && !is_dense(ir::layout_of(x)) &&
      is_dense(permuted(ir::layout_of(x), order)) && !ir::Trace::is_literal()) {
    const Shape back = inverse_order(order);
    const Tensor rows = index_select(permute(x, order), back[axis], flatten(indices));
    return unflatten(permute(rows, back), axis, indices.shape());
  }
  const Tensor rows = take_rows(
      reshape(x, around(x.shape(), axis, x.size(axis))),
      checked("index_select", ir::pointing_at(ir::real_entries(x, {axis}), indices), x.size(axis)));
  return reshape(rows, with_axes(x.shape(), axis, indices.shape()));
}

Tensor index_add(const Tensor& x, AxisIndex axis, const Tensor& indices, const Tensor& values) {
  ir::check_same_dtype("index_add", x, values);
  axis = check_axis("index_add", axis, x.shape());
  const Tensor rows = entries("index_add", x.shape(), axis, indices, ir::widened(values));
  const Tensor sums = sum_rows(rows, checked("index_add", indices, x.size(axis)), x.size(axis));
  return (ir::widened(x) + reshape(sums, x.shape())).to(x.dtype());
}

Tensor index_copy(const Tensor& x, AxisIndex axis, const Tensor& indices, const Tensor& values) {
  ir::check_same_dtype("index_copy", x, values);
  axis = check_axis("index_copy", axis, x.shape());
  const Tensor rows = entries("index_copy", x.shape(), axis, indices, values);
  const Tensor whole = reshape(x, around(x.shape(), axis, x.size(axis)));
  const Tensor targets = checked("index_copy", indices, x.size(axis));
  // Only the composition follows padded rows and the ranks' samples.
  const auto is_plain = [](const Tensor& y) { return !ir::Value::of(y).padding; };
  const bool suits_kernel = !ir::replicas() && is_plain(x) && is_plain(rows) && is_plain(targets);
  return reshape(suits_kernel ? ir::perform(Op::put, {whole, flatten(targets), rows})
                              : replace_rows(whole, targets, rows),
                 x.shape());
}

Tensor segment_sum(const Tensor& values, const Tensor& segments, std::int64_t segment_count) {
  const Tensor targets = ir::segment_targets("segment_sum", values, segments, segment_count);
  const Tensor rows = reshape(values.dtype() == DType::boolean ? values.to(DType::int64) : values,
                              around(values.shape(), 0, values.size(0)));
  return reshape(sum_rows(rows, targets, segment_count),
                 with_axes(values.shape(), 0, {segment_count}));
}

Tensor gather(const Tensor& x, AxisIndex axis, const Tensor& indices) {
  return reshape(take_rows(elements_of(x), positions("gather", x, axis, indices)), indices.shape());
}

Tensor scatter_add(const Tensor& x, AxisIndex axis, const Tensor& indices, const Tensor& values) {
  const Tensor targets = ir::scatter_targets("scatter_add", x, axis, indices, values);
  const Tensor sums = sum_rows(elements_of(ir::widened(values)), targets, x.numel());
  return ir::with_padding_of_targets((ir::widened(x) + reshape(sums, x.shape())).to(x.dtype()),
                                     check_axis("scatter_add", axis, x.shape()), indices);
}

Tensor scatter(const Tensor& x, AxisIndex axis, const Tensor& indices, const Tensor& values) {
  const Tensor targets = ir::scatter_targets("scatter", x, axis, indices, values);
  return reshape(replace_rows(elements_of(x), targets, elements_of(values)), x.shape());
}

Tensor one_hot(const Tensor& labels, std::int64_t classes, DType dtype) {
  if (classes < 0) fail("one_hot: the class count must not be negative, but is {}", classes);
  const Tensor each_class = arange(classes, DType::int64, labels.device());
  return (unsqueeze(checked("one_hot", labels, classes), -1) == each_class).to(dtype);
}

}  // namespace glia
