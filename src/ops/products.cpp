#include "ops/products.hpp"

#include <glia/ops/elementwise.hpp>
#include <glia/ops/products.hpp>
#include <glia/ops/shaping.hpp>

#include "core/elements.hpp"
#include "ir/checks.hpp"
#include "ir/value.hpp"
#include "ops/dtypes.hpp"
#include "ops/padded_rows.hpp"

#include <algorithm>

namespace glia {
namespace {

/// `a @ b`, laid out as `like` is. A weight's gradient then lines up with the weight.
Tensor product_like(const Tensor& like, const Tensor& a, const Tensor& b) {
  const Shape& strides = ir::Value::of(like).strides;
  const bool by_columns = strides[strides.size() - 2] == 1 && strides.back() > 1;
  return by_columns ? transpose(matmul(transpose(b), transpose(a))) : matmul(a, b);
}

Shape batch_of(const Tensor& x) { return x.shape().range(0, x.rank() - 2); }

Shape joined(Shape front, const Shape& back) {
  for (const std::int64_t size : back) front.push_back(size);
  return front;
}

/// `x` as [batch..., free axes merged, summed axes merged], and the sizes of its free axes.
std::pair<Tensor, Shape> as_matrices(const Tensor& x, const Shape& summed,
                                     std::int64_t batch_axes) {
  Shape free;
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    const bool is_summed = std::count(summed.begin(), summed.end(), axis) > 0;
    if (axis < batch_axes && is_summed) fail("contract: axis {} is a batch axis", axis);
    if (axis >= batch_axes && !is_summed) free.push_back(axis);
  }
  const Shape sizes = permuted(x.shape(), free);
  const Tensor arranged = permute(x, joined(joined(identity_order(batch_axes), free), summed));
  const Shape matrix{sizes.numel(), permuted(x.shape(), summed).numel()};
  return {reshape(arranged, joined(x.shape().range(0, batch_axes), matrix)), sizes};
}

}  // namespace

Precision ir::precision_for(DType dtype) {
  return dtype == DType::float32 ? PrecisionScope::current() : Precision::full;
}

/// [batch..., rows, depth] by [batch..., depth, columns], in float32 or float64, at a `Precision`.
ir::Primitive ir::describe_matmul() {
  return {.form = Form::product,
          .infer = [](const Attributes&, const Tensors& inputs) -> std::vector<Access> {
            Shape shape = inputs[0].shape();
            shape.back() = inputs[1].shape().back();
            return {{inputs[0].dtype(), dense(shape)}};
          },
          .gradient = [](const Backward& backward) -> Tensors {
            const Tensor& a = backward.inputs[0];
            const Tensor& b = backward.inputs[1];
            const Tensor& g = backward.gradients[0];
            const PrecisionScope precision(backward.attributes.as<Precision>());
            return {backward.needs[0] ? product_like(a, g, transpose(b)) : Tensor(),
                    backward.needs[1] ? product_like(b, transpose(a), g) : Tensor()};
          },
          .batched = [](const Batch& at) -> Tensors {
            const Tensor &a = at.inputs[0], &b = at.inputs[1];
            const PrecisionScope precision(at.attributes.as<Precision>());
            // A matrix that all samples share meets them in one tall product.
            if (a.rank() == 2) return {transpose(matmul(transpose(b), transpose(a)))};
            return {matmul(a, b)};
          },
          .flops =
              [](const Operation& operation) {
                return 2 * static_cast<double>(operation.inputs[0].layout.shape.numel()) *
                       static_cast<double>(operation.inputs[1].layout.shape.back());
              },
          .linearity = Linearity::in_each};
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  ir::check_same_dtype("matmul", a, b);
  ir::check_floating("matmul", a);
  if (a.rank() == 0 || b.rank() == 0) {
    fail("matmul: needs vectors or matrices: {} x {}", a.shape(), b.shape());
  }
  if (a.size(-1) != b.size(b.rank() == 1 ? 0 : -2)) {
    fail("matmul: inner sizes differ: {} x {}", a.shape(), b.shape());
  }
  if (const DType wide = compute_dtype(a.dtype()); wide != a.dtype()) {
    return matmul(a.to(wide), b.to(wide)).to(a.dtype());
  }
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, 1)), -1);
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, 0), b), -2);
  if (a.rank() > 2 && b.rank() == 2) {  // One tall product is faster than many short ones.
    return unflatten(matmul(flatten(a, 0, -2), b), 0, a.shape().range(0, a.rank() - 1));
  }
  Shape batch;
  try {
    batch = ir::broadcast_shapes("matmul", batch_of(a), batch_of(b));
  } catch (const Error&) {
    fail("matmul: batch sizes do not broadcast: {} x {}", a.shape(), b.shape());
  }
  const auto operand = [&](const Tensor& x, std::int64_t summed_axis) {
    return broadcast_to(ir::zeroed_padding(x, {x.rank() + summed_axis}),
                        joined(batch, {x.size(-2), x.size(-1)}));
  };
  return ir::perform(ir::Op::matmul, {operand(a, -1), operand(b, -2)},
                     ir::Attributes::of(ir::precision_for(a.dtype())));
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias, AxisIndex axis) {
  ir::check_same_dtype("linear", x, weight);
  ir::check_axis("linear", axis, x.shape());
  if (weight.rank() != 2 || weight.size(1) != x.size(axis)) {
    fail("linear: a weight of {} does not fit axis {} of an input of {}", weight.shape(), axis,
         x.shape());
  }
  Tensor y = matmul(move_axis(ir::widened(x), axis, -1), transpose(ir::widened(weight)));
  if (bias.defined()) {
    ir::check_same_dtype("linear", weight, bias);
    if (bias.shape() != Shape{weight.size(0)}) {
      fail("linear: a bias of {} does not fit a weight of {}", bias.shape(), weight.shape());
    }
    y += ir::widened(bias);
  }
  return move_axis(y.to(x.dtype()), -1, axis);
}

Tensor contract(const Tensor& a, const Tensor& b, const Axes& a_axes, const Axes& b_axes,
                std::int64_t batch_axes) {
  ir::check_same_dtype("contract", a, b);
  const Shape of_a = ir::check_axes("contract", a_axes, a.shape());
  const Shape of_b = ir::check_axes("contract", b_axes, b.shape());
  if (batch_axes < 0 || batch_axes > std::min(a.rank(), b.rank()) ||
      a.shape().range(0, batch_axes) != b.shape().range(0, batch_axes)) {
    fail("contract: shapes {} and {} do not share {} batch axes", a.shape(), b.shape(), batch_axes);
  }
  if (permuted(a.shape(), of_a) != permuted(b.shape(), of_b)) {
    fail("contract: axes {} of {} do not match axes {} of {}", a_axes, a.shape(), b_axes,
         b.shape());
  }
  const auto [left, rows] = as_matrices(a, of_a, batch_axes);
  const auto [right, columns] = as_matrices(b, of_b, batch_axes);
  return reshape(matmul(left, transpose(right)), joined(joined(batch_of(left), rows), columns));
}

Tensor cross(const Tensor& a, const Tensor& b, AxisIndex axis) {
  ir::check_same_dtype("cross", a, b);
  const Shape shape = ir::broadcast_shapes("cross", a.shape(), b.shape());
  const std::int64_t from_end = ir::check_axis("cross", axis, shape) - std::ssize(shape);
  const auto components = [&](const Tensor& x) {
    if (x.rank() < -from_end || x.size(from_end) != 3)
      fail("cross: axis {} of shapes {} and {} must have size 3", axis, a.shape(), b.shape());
    return chunk(ir::widened(x), 3, from_end);
  };
  const std::vector<Tensor> u = components(a), v = components(b);
  const auto area = [&](int i, int j) { return u[i] * v[j] - u[j] * v[i]; };
  return concat({area(1, 2), area(2, 0), area(0, 1)}, from_end).to(a.dtype());
}

}  // namespace glia
