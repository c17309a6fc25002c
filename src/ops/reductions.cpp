#include <glia/autodiff.hpp>
#include <glia/ops/elementwise.hpp>
#include <glia/ops/reductions.hpp>
#include <glia/ops/shaping.hpp>

#include "ir/checks.hpp"
#include "ir/history.hpp"
#include "ir/padding.hpp"
#include "ops/dtypes.hpp"
#include "ops/padded_rows.hpp"
#include "ops/reduce.hpp"
#include "ops/replicas.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace glia {

using ir::check_axes;
using ir::Op;
using ir::widened;

ir::Primitive ir::describe_reduce() {
  return {.form = Form::reduction,
          .infer = [](const Attributes&, const Tensors& inputs) -> std::vector<Access> {
            const Tensor& x = inputs[0];
            return {{x.dtype(), dense({x.size(0), 1, x.size(2)})}};
          },
          // Only sums have history: `extreme` and `prod` give the others their gradient.
          .gradient = [](const Backward& backward) -> Tensors {
            return {broadcast_to(backward.gradients[0], backward.inputs[0].shape())};
          },
          .flops = one_per_input_element,
          .linearity = Linearity::in_all,
          .batch_inputs = 1};
}

namespace {

Axes all_axes(const Tensor& x) { return identity_order(x.rank()); }

bool contains(const Shape& axes, std::int64_t axis) {
  return std::find(axes.begin(), axes.end(), axis) != axes.end();
}

/// `x`, with entries that change nothing in place of any padding.
Tensor with_neutral_padding(Op combine, const Tensor& x, const Shape& axes) {
  if (combine == Op::add) return ir::zeroed_padding(x, axes);
  const Tensor is_real = ir::real_entries(x, axes);
  if (!is_real.defined()) return x;
  if (combine == Op::multiply) return where(is_real, x, 1);
  const int sign = combine == Op::minimum ? 1 : -1;
  if (is_floating(x.dtype())) return where(is_real, x, sign * INFINITY);
  return where(is_real, x.to(DType::int64), sign * std::numeric_limits<std::int64_t>::max());
}

/// Reduces checked axes to size 1. Axes that are neighbours in memory take one pass together.
Tensor reduce(Op combine, const Tensor& given, const Shape& axes) {
  const Tensor x = with_neutral_padding(combine, given, axes);
  const Shape order = memory_order(ir::layout_of(x));
  Shape shape = permuted(x.shape(), order);
  Tensor result = permute(x, order);
  for (std::size_t last = shape.size(); last > 0;) {
    std::size_t first = last;
    while (first > 0 && (contains(axes, order[first - 1]) || shape[first - 1] == 1)) --first;
    if (const std::int64_t length = shape.range(first, last).numel(); length != 1) {
      const Shape folded{shape.range(0, first).numel(), length,
                         shape.range(last, shape.size()).numel()};
      result = ir::perform(Op::reduce, {reshape(result, folded)},
                           ir::Attributes::of(ir::Reduce{combine, length}));
      std::fill(shape.begin() + first, shape.begin() + last, 1);
    }
    last = first == 0 ? 0 : first - 1;
  }
  result = permute(reshape(result, shape), inverse_order(order));
  return ir::marked_as_reduced(result.to(given.dtype()), x, axes);
}

Tensor finish(const Tensor& reduced, const Shape& axes, bool keep_dims) {
  if (keep_dims) return reduced;
  Shape shape;
  for (std::int64_t axis = 0; axis < reduced.rank(); ++axis) {
    if (!contains(axes, axis)) shape.push_back(reduced.size(axis));
  }
  return reshape(reduced, shape);
}

std::int64_t count_over(const Tensor& x, const Shape& axes) {
  return permuted(x.shape(), axes).numel();
}

Shape check_real(std::string_view operation, const Tensor& x, const Axes& axes) {
  ir::check_floating(operation, x);
  return check_axes(operation, axes, x.shape());
}

/// The extreme over checked axes, without history, and where `x` reaches it.
struct Extreme {
  Extreme(std::string_view operation, Op combine, const Tensor& x, const Shape& axes)
      : of(detach(x)) {
    if (count_over(x, axes) == 0)
      fail("{}: axes {} of shape {} are empty", operation, axes, x.shape());
    value = reduce(combine, of, axes);
  }
  Tensor places() const { return logical_or(of == value, isnan(of)); }

  Tensor of;
  Tensor value;
};

Tensor extreme(std::string_view operation, Op combine, const Tensor& x, const Axes& given,
               bool keep_dims) {
  const Shape axes = check_axes(operation, given, x.shape());
  const Extreme found(operation, combine, x, axes);
  if (!has_history(x) || !GradMode::recording()) return finish(found.value, axes, keep_dims);
  // Locally the extreme is the mean of the entries that reach it. Its value stays the exact one.
  const Tensor places = found.places();
  const Tensor total = sum(where(places, widened(x), 0), axes, true);
  const Tensor tied = (total / sum(places, axes, true).to(total.dtype())).to(x.dtype());
  return finish(ir::with_gradient_of(tied, found.value), axes, keep_dims);
}

Tensor position_of_extreme(std::string_view operation, Op combine, const Tensor& x,
                           const Axes& given, bool keep_dims) {
  const Shape axes = check_axes(operation, given, x.shape());
  const Tensor places = Extreme(operation, combine, x, axes).places();
  Shape spread = Shape::filled(x.rank(), 1);
  for (const std::int64_t axis : axes) spread[axis] = x.size(axis);
  const Tensor positions = reshape(arange(spread.numel(), DType::int64, x.device()), spread);
  return finish(reduce(Op::minimum, where(places, positions, spread.numel()), axes), axes,
                keep_dims);
}

/// Multiplies one half by the other until one entry is left. Nothing is divided, so all
/// derivatives are exact at zeros.
Tensor product_by_halves(const Tensor& x, std::int64_t axis) {
  const std::int64_t size = x.size(axis), half = size / 2;
  if (size == 0) return pad(x, axis, 0, 1, PadMode::constant, 1);
  if (size == 1) return x;
  const std::vector<Tensor> parts = split(x, {half, half, size % 2}, axis);
  const Tensor of_pairs = product_by_halves(parts[0] * parts[1], axis);
  return size % 2 == 0 ? of_pairs : of_pairs * parts[2];
}

/// How many of the bools hold.
Tensor count_of(std::string_view operation, const Tensor& holds, const Axes& given,
                bool keep_dims) {
  const Shape axes = check_axes(operation, given, holds.shape());
  return finish(reduce(Op::add, holds.to(DType::int64), axes), axes, keep_dims);
}

}  // namespace

Tensor ir::unit_for_squares(const Tensor& x, const Axes& axes) {
  const Tensor peak = reduce(Op::maximum, abs(detach(x)), check_axes("axes", axes, x.shape()));
  const Tensor is_huge = logical_and(peak > 0x1p30, peak < INFINITY);
  return where(logical_or(is_huge, logical_and(peak > 0, peak < 0x1p-30)), peak, 1);
}

ir::Deviations::Deviations(const Tensor& x, const Axes& axes) : unit(unit_for_squares(x, axes)) {
  // The second mean removes the first one's rounding, so a constant is exactly its own mean.
  const Tensor rough = detach(glia::mean(x / unit, axes, true)) * unit;
  const Tensor rest = (x - rough) / unit;
  const Tensor fine = glia::mean(rest, axes, true);
  mean = rough + fine * unit;
  scaled = rest - fine;
}

Tensor sum(const Tensor& x, const Axes& axes, bool keep_dims) {
  const Shape checked = check_axes("sum", axes, x.shape());
  const DType dtype = is_floating(x.dtype()) ? x.dtype() : DType::int64;
  const Tensor total = reduce(Op::add, widened(x.to(dtype)), checked).to(dtype);
  return ir::marked_as_summary(finish(total, checked, keep_dims), x, checked);
}

Tensor mean(const Tensor& x, const Axes& axes, bool keep_dims) {
  const Shape checked = check_real("mean", x, axes);
  const Tensor wide = widened(x);
  const Operand count = ir::real_count(wide, checked);
  return ir::marked_as_summary((sum(wide, axes, keep_dims) / count).to(x.dtype()), x, checked,
                               &count);
}

Tensor variance(const Tensor& x, const Axes& axes, bool keep_dims, std::int64_t correction) {
  const Shape checked = check_real("variance", x, axes);
  const auto [centre, unit, scaled] = ir::Deviations(widened(x), axes);
  Operand degrees = std::max<std::int64_t>(count_over(x, checked) - correction, 0);
  if (const Operand count = ir::real_count(scaled, checked); count.tensor().defined()) {
    degrees = maximum(count.tensor() - correction, 0);
  }
  const Tensor spread = sum(square(scaled), axes, true) / degrees;
  return finish((spread * unit * unit).to(x.dtype()), checked, keep_dims);
}

Tensor min(const Tensor& x, const Axes& axes, bool keep_dims) {
  return extreme("min", Op::minimum, x, axes, keep_dims);
}

Tensor max(const Tensor& x, const Axes& axes, bool keep_dims) {
  return extreme("max", Op::maximum, x, axes, keep_dims);
}

Tensor argmin(const Tensor& x, const Axes& axes, bool keep_dims) {
  return position_of_extreme("argmin", Op::minimum, x, axes, keep_dims);
}

Tensor argmax(const Tensor& x, const Axes& axes, bool keep_dims) {
  return position_of_extreme("argmax", Op::maximum, x, axes, keep_dims);
}

Tensor norm(const Tensor& x, const Axes& axes, bool keep_dims) {
  const Shape checked = check_real("norm", x, axes);
  const Tensor wide = widened(x);
  const Tensor unit = ir::unit_for_squares(wide, axes);
  const Tensor squares = sum(square(wide / unit), axes, true);
  const Tensor at_zero = squares == 0;
  const Tensor length = where(at_zero, 0, sqrt(where(at_zero, 1, squares))) * unit;
  return finish(length.to(x.dtype()), checked, keep_dims);
}

Tensor logsumexp(const Tensor& x, const Axes& axes, bool keep_dims) {
  const Shape checked = check_real("logsumexp", x, axes);
  const Tensor wide = widened(x);
  const Tensor peak = reduce(Op::maximum, detach(wide), checked);
  const Tensor shift = where(isfinite(peak), peak, 0);
  return finish((log(sum(exp(wide - shift), axes, true)) + shift).to(x.dtype()), checked,
                keep_dims);
}

Tensor prod(const Tensor& x, const Axes& axes, bool keep_dims) {
  const Shape checked = check_axes("prod", axes, x.shape());
  const DType dtype = is_floating(x.dtype()) ? x.dtype() : DType::int64;
  const Tensor wide = widened(x.to(dtype));
  Tensor product = reduce(Op::multiply, detach(wide), checked);
  if (has_history(x) && GradMode::recording()) {
    Tensor halves = ir::without_padding(with_neutral_padding(Op::multiply, wide, checked));
    for (const std::int64_t axis : checked) halves = product_by_halves(halves, axis);
    product = ir::with_gradient_of(halves, product);
  }
  return finish(product.to(dtype), checked, keep_dims);
}

Tensor any(const Tensor& x, const Axes& axes, bool keep_dims) {
  return count_of("any", x != 0, axes, keep_dims) != 0;
}

Tensor all(const Tensor& x, const Axes& axes, bool keep_dims) {
  return count_of("all", x == 0, axes, keep_dims) == 0;
}

Tensor sum(const Tensor& x) { return sum(x, all_axes(x)); }
Tensor mean(const Tensor& x) { return mean(x, all_axes(x)); }
Tensor variance(const Tensor& x) { return variance(x, all_axes(x)); }
Tensor min(const Tensor& x) { return min(x, all_axes(x)); }
Tensor max(const Tensor& x) { return max(x, all_axes(x)); }
Tensor argmin(const Tensor& x) { return argmin(x, all_axes(x)); }
Tensor argmax(const Tensor& x) { return argmax(x, all_axes(x)); }
Tensor norm(const Tensor& x) { return norm(x, all_axes(x)); }
Tensor logsumexp(const Tensor& x) { return logsumexp(x, all_axes(x)); }
Tensor prod(const Tensor& x) { return prod(x, all_axes(x)); }
Tensor any(const Tensor& x) { return any(x, all_axes(x)); }
Tensor all(const Tensor& x) { return all(x, all_axes(x)); }

Standardized standardize(const Tensor& x, const Axes& axes) {
  check_real("standardize", x, axes);
  const auto [centre, unit, scaled] = ir::Deviations(widened(x), axes);
  const Tensor spread = mean(square(scaled), axes, true);
  const Tensor is_constant = spread == 0;
  const Tensor root = sqrt(where(is_constant, 1, spread));
  return {(scaled / root).to(x.dtype()), centre.to(x.dtype()),
          where(is_constant, 1, root * unit).to(x.dtype())};
}

Tensor unstandardize(const Tensor& values, const Tensor& mean, const Tensor& deviation) {
  return values * deviation + mean;
}

}  // namespace glia
