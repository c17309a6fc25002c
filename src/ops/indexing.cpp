#include "ops/indexing.hpp"

#include <glia/ops/elementwise.hpp>
#include <glia/ops/indexing.hpp>
#include <glia/ops/shaping.hpp>

#include "core/elements.hpp"
#include "ir/checks.hpp"
#include "ir/views.hpp"
#include "ops/constants.hpp"

namespace glia {

using ir::Attributes;
using ir::check_axis;
using ir::contiguous;
using ir::Op;

namespace {

/// `indices` as int64. Reading the result fails unless all are in [0, size).
Tensor checked(std::string_view operation, const Tensor& indices, std::int64_t size) {
  if (!is_integer(indices.dtype())) {
    fail("{}: indices must be integers, not {}", operation, indices.type());
  }
  return ir::perform(Op::check_indices, {contiguous(indices.to(DType::int64))},
                     Attributes::of(ir::IndexRange{operation, size}));
}

Tensor take_rows(const Tensor& x, const Tensor& indices) {
  return ir::perform(Op::take, {contiguous(x), contiguous(flatten(indices))});
}

Tensor sum_rows(const Tensor& values, const Tensor& indices, std::int64_t size) {
  const Tensor wide = contiguous(values.to(compute_dtype(values.dtype())));
  return ir::perform(Op::scatter_add, {wide, contiguous(flatten(indices))}, Attributes::of(size))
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

/// Zeros of `shape` with entry `i` of `values` added to entry `indices[i]` along the axis.
Tensor spread(std::string_view operation, const Shape& shape, std::int64_t axis,
              const Tensor& indices, const Tensor& values) {
  if (const Shape expected = with_axes(shape, axis, indices.shape()); values.shape() != expected) {
    fail("{}: indices of {} on axis {} of {} need values of {}, not {}", operation, indices.shape(),
         axis, shape, expected, values.shape());
  }
  const Tensor rows = reshape(values, around(shape, axis, indices.numel()));
  return reshape(sum_rows(rows, checked(operation, indices, shape[axis]), shape[axis]), shape);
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

/// Zeros in the shape of `x` with `values` added element by element.
Tensor spread_elements(std::string_view operation, const Tensor& x, std::int64_t axis,
                       const Tensor& indices, const Tensor& values) {
  if (values.shape() != indices.shape()) {
    fail("{}: values of {} do not match indices of {}", operation, values.shape(), indices.shape());
  }
  const Tensor rows = reshape(values, {1, values.numel(), 1});
  return reshape(sum_rows(rows, positions(operation, x, axis, indices), x.numel()), x.shape());
}

Tensor trues(const Tensor& like) {
  return ir::constant(true, {like.shape(), DType::boolean, like.device()});
}

}  // namespace

ir::Primitive ir::describe_check_indices() {
  return {.infer = [](const Attributes&, const Tensors& inputs) -> std::vector<Access> {
            return {{DType::int64, dense(inputs[0].shape())}};
          },
          .may_fail = true};
}

ir::Primitive ir::describe_take() {
  return {
      .infer = [](const Attributes&, const Tensors& inputs) -> std::vector<Access> {
        return {{inputs[0].dtype(), dense(around(inputs[0].shape(), 1, inputs[1].numel()))}};
      },
      .gradient = [](const Backward& backward) -> Tensors {
        return {sum_rows(backward.gradients[0], backward.inputs[1], backward.inputs[0].size(1))};
      }};
}

ir::Primitive ir::describe_scatter_add() {
  return {
      .infer = [](const Attributes& size, const Tensors& inputs) -> std::vector<Access> {
        return {{inputs[0].dtype(), dense(around(inputs[0].shape(), 1, size.as<std::int64_t>()))}};
      },
      .gradient = [](const Backward& backward) -> Tensors {
        return {take_rows(backward.gradients[0], backward.inputs[1])};
      },
      .flops = one_per_input_element};
}

Tensor index_select(const Tensor& x, std::int64_t axis, const Tensor& indices) {
  axis = check_axis("index_select", axis, x.shape());
  const Tensor rows = take_rows(reshape(x, around(x.shape(), axis, x.size(axis))),
                                checked("index_select", indices, x.size(axis)));
  return reshape(rows, with_axes(x.shape(), axis, indices.shape()));
}

Tensor index_add(const Tensor& x, std::int64_t axis, const Tensor& indices, const Tensor& values) {
  ir::check_same_dtype("index_add", x, values);
  return x +
         spread("index_add", x.shape(), check_axis("index_add", axis, x.shape()), indices, values);
}

Tensor index_copy(const Tensor& x, std::int64_t axis, const Tensor& indices, const Tensor& values) {
  ir::check_same_dtype("index_copy", x, values);
  axis = check_axis("index_copy", axis, x.shape());
  const Tensor replaced = spread("index_copy", {x.size(axis)}, 0, indices, trues(indices));
  const Shape along_axis = with_axes(Shape::filled(x.rank(), 1), axis, {x.size(axis)});
  return where(reshape(replaced, along_axis),
               spread("index_copy", x.shape(), axis, indices, values), x);
}

Tensor segment_sum(const Tensor& values, const Tensor& segments, std::int64_t segment_count) {
  if (values.rank() == 0 || segments.shape() != Shape{values.size(0)}) {
    fail("segment_sum: segments of {} do not match the rows of {}", segments.shape(),
         values.shape());
  }
  const Shape shape = with_axes(values.shape(), 0, {segment_count});
  ir::check_shape("segment_sum", shape);
  return spread("segment_sum", shape, 0, segments, values);
}

Tensor gather(const Tensor& x, std::int64_t axis, const Tensor& indices) {
  return reshape(take_rows(reshape(x, {1, x.numel(), 1}), positions("gather", x, axis, indices)),
                 indices.shape());
}

Tensor scatter_add(const Tensor& x, std::int64_t axis, const Tensor& indices,
                   const Tensor& values) {
  ir::check_same_dtype("scatter_add", x, values);
  return x + spread_elements("scatter_add", x, axis, indices, values);
}

Tensor scatter(const Tensor& x, std::int64_t axis, const Tensor& indices, const Tensor& values) {
  ir::check_same_dtype("scatter", x, values);
  return where(spread_elements("scatter", x, axis, indices, trues(indices)),
               spread_elements("scatter", x, axis, indices, values), x);
}

Tensor one_hot(const Tensor& labels, std::int64_t classes, DType dtype) {
  if (classes < 0) fail("one_hot: the class count must not be negative, but is {}", classes);
  const Tensor each_class = arange(classes, DType::int64, labels.device());
  return (unsqueeze(checked("one_hot", labels, classes), -1) == each_class).to(dtype);
}

}  // namespace glia
