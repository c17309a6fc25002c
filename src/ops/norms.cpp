#include "ops/norms.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops/elementwise.hpp>
#include <glia/ops/norms.hpp>
#include <glia/ops/reductions.hpp>
#include <glia/ops/shaping.hpp>

#include "ir/checks.hpp"
#include "ir/trace.hpp"
#include "ir/views.hpp"
#include "ops/constants.hpp"
#include "ops/dtypes.hpp"
#include "ops/padded_rows.hpp"
#include "ops/reduce.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace glia {

using ir::Normalize;

namespace {

/// Without the weight and the bias.
struct Normalized {
  Normalized(const Tensor& x, const Axes& over, const Normalize& settings) {
    Tensor centred = settings.centres ? x - mean(x, over, true) : x;
    if (ir::Trace::is_literal()) {  // The form that runtimes know, and fuse.
      scale = rsqrt(mean(square(centred), over, true) + settings.eps);
    } else {
      // The second mean removes the first one's rounding, which a large offset would magnify.
      if (settings.centres) centred -= mean(centred, over, true);
      const Tensor unit =
          maximum(ir::unit_for_squares(centred, over), std::min(std::sqrt(settings.eps), 1.0));
      scale = rsqrt(mean(square(centred / unit), over, true) + settings.eps / unit / unit) / unit;
    }
    values = centred * scale;
  }

  Tensor scale;
  Tensor values;
};

bool suits_kernel(const Tensor& x, std::int64_t width) {
  return width >= ir::least_normalized && width <= ir::most_normalized && x.numel() > 0 &&
         is_dense(ir::layout_of(x)) && !ir::Trace::is_literal();
}

Tensor normalize(std::string_view operation, bool centres, const Tensor& x, const Tensor& weight,
                 const Tensor& bias, double eps, std::int64_t axes) {
  ir::check_floating(operation, x);
  if (axes < 1 || axes > x.rank()) {
    fail("{}: cannot normalise the last {} axes of shape {}", operation, axes, x.shape());
  }
  if (!(eps >= 0)) fail("{}: eps must not be negative, but is {}", operation, eps);
  for (const Tensor* term : {&weight, &bias}) {
    if (!term->defined()) continue;
    ir::check_same_dtype(operation, x, *term);
    if (term->shape() != x.shape().range(x.rank() - axes, x.rank())) {
      fail("{}: a weight or bias of {} does not fit the last {} axes of {}", operation,
           term->shape(), axes, x.shape());
    }
  }
  if (x.dtype() == DType::bfloat16) {
    return normalize(operation, centres, ir::widened(x), ir::widened(weight), ir::widened(bias),
                     eps, axes)
        .to(x.dtype());
  }
  const Normalize settings{eps, centres};
  const std::int64_t width = x.shape().range(x.rank() - axes, x.rank()).numel();
  const Axes over = identity_order(x.rank()).range(x.rank() - axes, x.rank());
  if (suits_kernel(x, width) && !ir::real_entries(x, over).defined()) {
    const auto as_row = [&](const Tensor& term, double otherwise) {
      return ir::contiguous(term.defined()
                                ? flatten(term)
                                : ir::constant(otherwise, {{width}, x.dtype(), x.device()}));
    };
    const Tensor y = ir::perform(ir::Op::normalize,
                                 {reshape(x, {-1, width}), as_row(weight, 1), as_row(bias, 0)},
                                 ir::Attributes::of(settings));
    return reshape(y, x.shape());
  }
  Tensor y = Normalized(x, over, settings).values;
  if (weight.defined()) y *= weight;
  return bias.defined() ? y + bias : y;
}

/// The mean of `x` needs only to be near `rough`, which has no history. The two sums that are left
/// take one pass, as do those of their gradient, and the first removes the rounding of `rough`.
template <class Average>
ir::ChannelMoments moments_around(const Tensor& rough, const Tensor& deviations, Average average) {
  const Tensor fine = average(deviations);
  const Tensor variance = average(square(deviations)) - square(fine);
  return {rough + fine, deviations - fine, where(variance < 0, 0, variance)};
}

template <int per_element>
double flops_per_element(const ir::Operation& operation) {
  return per_element * ir::one_per_input_element(operation);
}

}  // namespace

ir::Primitive ir::describe_normalize() {
  return {
      .infer = [](const Attributes&, const Tensors& inputs) -> std::vector<Access> {
        return {{inputs[0].dtype(), dense(inputs[0].shape())}};
      },
      .gradient =
          [](const Backward& backward) {
            return perform_all(Op::normalize_backward,
                               {backward.inputs[0], backward.inputs[1], backward.gradients[0]},
                               backward.attributes);
          },
      .decompose = [](const Attributes& settings, const Tensors& inputs) -> Tensors {
        return {Normalized(inputs[0], 1, settings.as<Normalize>()).values * inputs[1] + inputs[2]};
      },
      .flops = flops_per_element<7>,
      .batch_inputs = 1,
      .needs_row_major = true};
}

ir::Primitive ir::describe_normalize_backward() {
  return {.infer = [](const Attributes&, const Tensors& inputs) -> std::vector<Access> {
            const Access row{inputs[0].dtype(), dense(inputs[1].shape())};
            return {{row.dtype, dense(inputs[0].shape())}, row, row};
          },
          .decompose = [](const Attributes& attributes, const Tensors& inputs) -> Tensors {
            const auto& settings = attributes.as<Normalize>();
            const auto [scale, unit] = Normalized(inputs[0], 1, settings);
            const Tensor& g = inputs[2];
            const Tensor by_unit = g * inputs[1];
            Tensor by_x = by_unit - unit * mean(by_unit * unit, 1, true);
            if (settings.centres) by_x -= mean(by_unit, 1, true);
            return {by_x * scale, sum(g * unit, 0), sum(g, 0)};
          },
          .flops = flops_per_element<12>,
          .needs_row_major = true};
}

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps,
                  std::int64_t axes) {
  return normalize("layer_norm", true, x, weight, bias, eps, axes);
}

Tensor rms_norm(const Tensor& x, const Tensor& weight, const Tensor& bias,
                std::optional<double> eps, std::int64_t axes) {
  const double epsilon = x.dtype() == DType::float64 ? DBL_EPSILON : FLT_EPSILON;
  return normalize("rms_norm", false, x, weight, bias, eps.value_or(epsilon), axes);
}

ir::ChannelMoments ir::batch_moments(const Tensor& x) {
  Axes axes = identity_order(x.rank());
  axes.erase(1);
  const auto average = [&](const Tensor& values) { return mean(values, axes, true); };
  const Tensor rough = average(detach(x));
  return moments_around(rough, x - rough, average);
}

Tensor ir::group_norm(const Tensor& x, std::int64_t groups, const Tensor& gain, double eps) {
  const std::int64_t size = x.shape().range(1, x.rank()).numel() / groups;
  const auto with_gain = [&](const Tensor& y) { return gain.defined() ? y * gain : y; };
  if (suits_kernel(x, size) || x.rank() == 2 || x.numel() == 0 || Trace::is_literal()) {
    const Tensor y = layer_norm(reshape(x, {x.size(0), groups, size}), {}, {}, eps);
    return with_gain(reshape(y, x.shape()));
  }
  // Space is reduced first, and the few channels of a group after that.
  using Reducer = Tensor (*)(const Tensor&, const Axes&, bool);
  const auto over_groups = [&](Reducer reduce, const Tensor& values) {
    const Tensor channels = reduce(values, identity_order(x.rank()).range(2, x.rank()), true);
    const Tensor grouped = reshape(channels, {x.size(0), groups, x.size(1) / groups});
    return reshape(broadcast_to(reduce(grouped, 2, true), grouped.shape()), channels.shape());
  };
  const Tensor values = detach(x);
  const Tensor middle = over_groups(mean, values);
  const Tensor low = over_groups(min, values), high = over_groups(max, values);
  const Tensor rough = clamp(middle, low, high), range = high - low;
  const Tensor unit =
      maximum(unit_for_squares(unsqueeze(range, -1), -1), std::min(std::sqrt(eps), 1.0));
  const Tensor inverse = 1 / squeeze(unit, -1);
  const auto [centre, centred, variance] = moments_around(
      rough, (x - rough) * inverse, [&](const Tensor& terms) { return over_groups(mean, terms); });
  return centred * with_gain(rsqrt(variance + eps * inverse * inverse));
}

}  // namespace glia
