#include <glia/autodiff.hpp>
#include <glia/ops/elementwise.hpp>
#include <glia/ops/reductions.hpp>
#include <glia/ops/shaping.hpp>

#include "ir/checks.hpp"
#include "ir/history.hpp"
#include "ops/reduce.hpp"

#include <algorithm>

namespace glia {

using ir::check_axes;
using ir::Op;

ir::Primitive ir::describe_reduce() {
  return {.form = Form::reduction,
          .infer = [](const Attributes&, const Tensors& inputs) -> std::vector<Access> {
            const Tensor& x = inputs[0];
            return {{x.dtype(), dense({x.size(0), 1, x.size(2)})}};
          },
          // Only sums have history: `extreme` gives the others their gradient.
          .gradient = [](const Backward& backward) -> Tensors {
            return {broadcast_to(backward.gradients[0], backward.inputs[0].shape())};
          },
          .flops = one_per_input_element};
}

namespace {

Axes all_axes(const Tensor& x) { return identity_order(x.rank()); }

bool contains(const Shape& axes, std::int64_t axis) {
  return std::find(axes.begin(), axes.end(), axis) != axes.end();
}

/// Reduces checked axes to size 1. Axes that are neighbours in memory take one pass together.
Tensor reduce(Op combine, const Tensor& x, const Shape& axes) {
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
  return permute(reshape(result, shape), inverse_order(order));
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
  const Tensor tied = sum(where(places, x, 0), axes, true) / sum(places, axes, true).to(x.dtype());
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

}  // namespace

Tensor sum(const Tensor& x, const Axes& axes, bool keep_dims) {
  const Shape checked = check_axes("sum", axes, x.shape());
  const Tensor terms = is_floating(x.dtype()) ? x : x.to(DType::int64);
  return finish(reduce(Op::add, terms, checked), checked, keep_dims);
}

Tensor mean(const Tensor& x, const Axes& axes, bool keep_dims) {
  const std::int64_t count = count_over(x, check_real("mean", x, axes));
  return sum(x, axes, keep_dims) / count;
}

Tensor variance(const Tensor& x, const Axes& axes, bool keep_dims, std::int64_t correction) {
  const std::int64_t count = count_over(x, check_real("variance", x, axes));
  return sum(square(x - mean(x, axes, true)), axes, keep_dims) /
         std::max<std::int64_t>(count - correction, 0);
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
  const Tensor squares = sum(square(x), check_real("norm", x, axes), keep_dims);
  const Tensor at_zero = squares == 0;
  return where(at_zero, 0, sqrt(where(at_zero, 1, squares)));
}

Tensor logsumexp(const Tensor& x, const Axes& axes, bool keep_dims) {
  const Shape checked = check_real("logsumexp", x, axes);
  const Tensor peak = reduce(Op::maximum, detach(x), checked);
  const Tensor shift = where(isfinite(peak), peak, 0);
  return finish(log(sum(exp(x - shift), axes, true)) + shift, checked, keep_dims);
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

Standardized standardize(const Tensor& x, const Axes& axes) {
  check_real("standardize", x, axes);
  // The second term removes the first one's rounding, so a constant is exactly its own mean.
  const Tensor rough = detach(mean(x, axes, true));
  const Tensor centre = rough + mean(x - rough, axes, true);
  const Tensor centred = x - centre;
  const Tensor spread = mean(square(centred), axes, true);
  const Tensor deviation = sqrt(where(spread == 0, 1, spread));
  return {centred / deviation, centre, deviation};
}

Tensor unstandardize(const Tensor& values, const Tensor& mean, const Tensor& deviation) {
  return values * deviation + mean;
}

}  // namespace glia
