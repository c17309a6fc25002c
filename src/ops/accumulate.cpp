#include "ops/accumulate.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops/elementwise.hpp>
#include <glia/ops/reductions.hpp>
#include <glia/ops/shaping.hpp>

#include "ir/checks.hpp"
#include "ir/history.hpp"
#include "ir/padding.hpp"
#include "ops/dtypes.hpp"
#include "ops/padded_rows.hpp"
#include "ops/replicas.hpp"

namespace glia {
namespace {

/// Follows `x` through memory, so that channels that lie last need no copy.
Tensor accumulate_along(ir::Op combine, const Tensor& x, std::int64_t axis) {
  const Shape order = memory_order(ir::layout_of(x)), back = inverse_order(order);
  const Shape shape = permuted(x.shape(), order);
  const Shape folded{shape.range(0, back[axis]).numel(), x.size(axis),
                     shape.range(back[axis] + 1, shape.size()).numel()};
  const Tensor totals = ir::perform(ir::Op::accumulate, {reshape(permute(x, order), folded)},
                                    ir::Attributes::of(ir::Accumulate{combine}));
  return permute(reshape(totals, shape), back);
}

Tensor products_along(const Tensor& x, std::int64_t axis) {
  const auto composed = [&] {
    return ir::with_padding_like(ir::running_product(ir::without_padding(x), axis), x);
  };
  // The operator sets that Glia writes have no running product.
  if (ir::Trace::is_literal()) return composed();
  const Tensor values = accumulate_along(ir::Op::multiply, detach(x), axis);
  return has_history(x) && GradMode::recording() ? ir::with_gradient_of(composed(), values)
                                                 : values;
}

Tensor accumulated(std::string_view operation, ir::Op combine, const Tensor& x, std::int64_t axis) {
  axis = ir::check_axis(operation, axis, x.shape());
  const bool adds = combine == ir::Op::add;
  Tensor terms = is_floating(x.dtype()) ? ir::widened(x) : x.to(DType::int64);
  if (const Tensor is_real = ir::real_entries(x, {axis}); is_real.defined())
    terms = where(is_real, terms, adds ? 0 : 1);
  const Tensor totals = adds ? accumulate_along(combine, terms, axis) : products_along(terms, axis);
  // Integers are taken for the counts of a rank's own rows.
  return is_floating(x.dtype()) ? ir::marked_as_reduced(totals.to(x.dtype()), x, {axis}) : totals;
}

}  // namespace

ir::Primitive ir::describe_accumulate() {
  return {.infer = [](const Attributes&, const Tensors& inputs) -> std::vector<Access> {
            return {{inputs[0].dtype(), dense(inputs[0].shape())}};
          },
          // Only sums have history: `running_product` gives products their gradient.
          .gradient = [](const Backward& backward) -> Tensors {
            const Accumulate reverse{Op::add, !backward.attributes.as<Accumulate>().is_reversed};
            return {perform(Op::accumulate, {backward.gradients[0]}, Attributes::of(reverse))};
          },
          .flops = one_per_input_element,
          .linearity = Linearity::in_all,
          .batch_inputs = 1,
          .needs_row_major = true};
}

// The running product of the pairs gives every second result, and each other one is a step from
// there. The length halves each time, so work and memory are linear.
Tensor ir::running_product(const Tensor& x, std::int64_t axis, const Tensor& restarts) {
  const std::int64_t size = x.size(axis), pairs = (size + 1) / 2;
  if (size < 2) return x;
  const auto firsts_and_seconds = [&](const Tensor& whole) {
    if (!whole.defined()) return Tensors(2);
    const Tensor even = pad(whole, axis, 0, size % 2, PadMode::constant, 1);
    return unbind(unflatten(even, axis, {pairs, 2}), axis + 1);
  };
  const Tensors factors = firsts_and_seconds(x), begins = firsts_and_seconds(restarts);
  const auto continued = [&](const Tensor& before, int which) {
    return (restarts.defined() ? where(begins[which], 1, before) : before) * factors[which];
  };
  const Tensor seconds =
      running_product(continued(factors[0], 1), axis,
                      restarts.defined() ? logical_or(begins[0], begins[1]) : Tensor());
  const Tensor firsts =
      continued(pad(slice(seconds, axis, 0, pairs - 1), axis, 1, 0, PadMode::constant, 1), 0);
  return slice(flatten(stack({firsts, seconds}, axis + 1), axis, axis + 1), axis, 0, size);
}

Tensor cumsum(const Tensor& x, AxisIndex axis) {
  return accumulated("cumsum", ir::Op::add, x, axis);
}

Tensor cumprod(const Tensor& x, AxisIndex axis) {
  return accumulated("cumprod", ir::Op::multiply, x, axis);
}

}  // namespace glia
