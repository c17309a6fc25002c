// The primitives that slide windows over points, and their rules.
#include "ops/windows.hpp"

#include <glia/ops/elementwise.hpp>
#include <glia/ops/products.hpp>
#include <glia/ops/reductions.hpp>
#include <glia/ops/shaping.hpp>

#include "core/elements.hpp"
#include "ir/trace.hpp"
#include "ir/views.hpp"
#include "ops/constants.hpp"
#include "ops/products.hpp"

#include <algorithm>

namespace glia::ir {
namespace {

Tensor wide(const Tensor& x) { return x.to(compute_dtype(x.dtype())); }

Tensor slide_over(Op op, const Tensor& x, const Windows& windows) {
  return perform_all(op, {wide(x)}, Attributes::of(windows))[0].to(x.dtype());
}

Tensor convolution(Op op, Tensors factors, const Windows& windows) {
  const Precision precision = precision_for(factors[0].dtype());
  return perform(op, std::move(factors), Attributes::of(Convolution{windows, precision}));
}

bool has_unit_strides(const Windows& windows) { return windows.each(&Slide::stride).numel() == 1; }

Tensor depthwise_weights(const Tensor& gradient, const Tensor& x, const Windows& windows) {
  return perform(Op::depthwise_weights, {gradient, x}, Attributes::of(Depthwise{windows}));
}

double depthwise_flops(const Operation& operation) {
  const Windows& windows = operation.attributes.as<Depthwise>().windows;
  const Shape& shape = operation.inputs[0].layout.shape;
  return 2 * static_cast<double>(shape[0] * windows.places()) *
         static_cast<double>(windows.taps() * shape[2]);
}

/// The type of [batch, points, channels] for an input with the batch first and the channels last.
std::vector<Access> infer_points(const Attributes& attributes, const Tensors& inputs) {
  const Tensor& x = inputs[0];
  return {{x.dtype(), dense({x.size(0), attributes.as<Windows>().points(), x.size(-1)})}};
}

/// Where a place's `winners` name the tap: [batch, places, taps, channels].
Tensor is_winner(const Tensor& winners, const Windows& windows, DType dtype) {
  return unsqueeze(winners, 2).to(dtype) ==
         unsqueeze(arange(windows.taps(), dtype, winners.device()), 1);
}

}  // namespace

Windows reversed(Windows windows) {
  for (Slide& axis : windows.axes) {
    const std::int64_t before = (axis.taps - 1) * axis.dilation - axis.before;
    axis = {axis.places, axis.taps, 1, axis.dilation, before, axis.size};
  }
  return windows;
}

Tensor patches(const Tensor& x, const Windows& windows) {
  return slide_over(Op::patches, x, windows);
}

Tensor fold(const Tensor& x, const Windows& windows) { return slide_over(Op::fold, x, windows); }

Tensor max_pool(const Tensor& x, const Windows& windows) {
  return slide_over(Op::max_pool, x, windows);
}

Tensor convolve(const Tensor& x, const Tensor& w, const Windows& windows) {
  const auto stays_in_place = [](const Slide& axis) {
    return axis.taps == 1 && axis.stride == 1 && axis.before == 0 && axis.places == axis.size;
  };
  if (std::ranges::all_of(windows.axes, stays_in_place)) return matmul(x, transpose(flatten(w, 1)));
  return convolution(Op::convolve, {wide(x), wide(w)}, windows).to(x.dtype());
}

Tensor convolve_adjoint(const Tensor& y, const Tensor& w, const Windows& windows) {
  // The reversed convolution stores no patches. But it multiplies for every point, even one that
  // few windows reach, and fills no vector unless there are enough channels. That matters only if
  // its sums are long.
  const bool is_wasteful =
      2 * windows.points() > 3 * windows.places() || (w.size(2) < 8 && w.size(0) > 12);
  if (has_unit_strides(windows) && !is_wasteful && !Trace::is_literal()) {
    return convolve(y, flip(transpose(w, 0, 2), 1), reversed(windows));
  }
  return fold(unflatten(matmul(y, flatten(w, 1)), 2, {w.size(1), w.size(2)}), windows);
}

Tensor depthwise(const Tensor& x, const Tensor& w, const Depthwise& settings) {
  return perform(Op::depthwise, {wide(x), wide(w)}, Attributes::of(settings)).to(x.dtype());
}

Tensor window_sums(const Tensor& x, const Windows& windows) {
  // The kernel holds several whole windows at once.
  constexpr std::int64_t most_taps = 1024;
  if (Trace::is_literal() || windows.taps() > most_taps) return sum(patches(x, windows), 2);
  return depthwise(x, constant(1, {{windows.taps(), x.size(2)}, x.dtype(), x.device()}), {windows});
}

Primitive describe_patches() {
  return {.infer = [](const Attributes& attributes, const Tensors& inputs) -> std::vector<Access> {
            const auto& windows = attributes.as<Windows>();
            const Tensor& x = inputs[0];
            return {{x.dtype(), dense({x.size(0), windows.places(), windows.taps(), x.size(2)})}};
          },
          .gradient = [](const Backward& backward) -> Tensors {
            return {fold(backward.gradients[0], backward.attributes.as<Windows>())};
          },
          .linearity = Linearity::in_each,
          .batch_inputs = 1,
          .needs_row_major = true};
}

Primitive describe_fold() {
  return {.form = Form::product,
          .infer = infer_points,
          .gradient = [](const Backward& backward) -> Tensors {
            return {patches(backward.gradients[0], backward.attributes.as<Windows>())};
          },
          .flops = one_per_input_element,
          .linearity = Linearity::in_each,
          .batch_inputs = 1,
          .needs_row_major = true};
}

Primitive describe_max_pool() {
  return {.infer = [](const Attributes& attributes, const Tensors& inputs) -> std::vector<Access> {
            const Tensor& x = inputs[0];
            const Layout pooled = dense({x.size(0), attributes.as<Windows>().places(), x.size(2)});
            return {{x.dtype(), pooled}, {DType::int32, pooled}};
          },
          .gradient = [](const Backward& backward) -> Tensors {
            return {perform(Op::unpool, {backward.gradients[0], backward.outputs[1]},
                            backward.attributes)};
          },
          .flops = one_per_input_element,
          .batch_inputs = 1,
          .needs_row_major = true};
}

Primitive describe_unpool() {
  return {.form = Form::product,
          .infer = infer_points,
          .gradient = [](const Backward& backward) -> Tensors {
            const auto& windows = backward.attributes.as<Windows>();
            const Tensor& g = backward.gradients[0];
            const Tensor wins = is_winner(backward.inputs[1], windows, g.dtype());
            return {sum(where(wins, patches(g, windows), 0), 2)};
          },
          .flops = one_per_input_element,
          .linearity = Linearity::in_each,
          .batch_inputs = 2,
          .needs_row_major = true};
}

Primitive describe_convolve() {
  return {.form = Form::product,
          .infer = [](const Attributes& attributes, const Tensors& inputs) -> std::vector<Access> {
            const std::int64_t places = attributes.as<Convolution>().windows.places();
            return {{inputs[0].dtype(), dense({inputs[0].size(0), places, inputs[1].size(0)})}};
          },
          .gradient = [](const Backward& backward) -> Tensors {
            const auto& [windows, precision] = backward.attributes.as<Convolution>();
            const PrecisionScope scope(precision);
            const Tensor& x = backward.inputs[0];
            const Tensor& g = backward.gradients[0];
            const Tensor& w = backward.inputs[1];
            const Tensor by_x = backward.needs[0] ? convolve_adjoint(g, w, windows) : Tensor();
            if (!backward.needs[1]) return {by_x};
            const Tensors factors{transpose(flatten(g, 0, 1)), x};
            return {by_x, reshape(convolution(Op::convolve_weights, factors, windows), w.shape())};
          },
          .flops =
              [](const Operation& operation) {
                return 2 * static_cast<double>(operation.outputs[0].layout.shape.numel()) *
                       static_cast<double>(operation.inputs[1].layout.shape.range(1, 3).numel());
              },
          .linearity = Linearity::in_each,
          .batch_inputs = 1};
}

Primitive describe_convolve_weights() {
  return {
      .form = Form::product,
      .infer = [](const Attributes& attributes, const Tensors& inputs) -> std::vector<Access> {
        const std::int64_t taps = attributes.as<Convolution>().windows.taps();
        return {{inputs[0].dtype(), dense({inputs[0].size(0), taps * inputs[1].size(2)})}};
      },
      .gradient = [](const Backward& backward) -> Tensors {
        const auto& [windows, precision] = backward.attributes.as<Convolution>();
        const PrecisionScope scope(precision);
        const Tensor& x = backward.inputs[1];
        const Tensor w = unflatten(backward.gradients[0], 1, {windows.taps(), x.size(2)});
        const Tensor y = unflatten(transpose(backward.inputs[0]), 0, {x.size(0), windows.places()});
        return {backward.needs[0] ? transpose(flatten(convolve(x, w, windows), 0, 1)) : Tensor(),
                backward.needs[1] ? convolve_adjoint(y, w, windows) : Tensor()};
      },
      .flops =
          [](const Operation& operation) {
            return 2 * static_cast<double>(operation.outputs[0].layout.shape.numel()) *
                   static_cast<double>(operation.inputs[0].layout.shape[1]);
          },
      .linearity = Linearity::in_each};
}

Primitive describe_depthwise() {
  return {.form = Form::product,
          .infer = [](const Attributes& attributes, const Tensors& inputs) -> std::vector<Access> {
            const auto& [windows, is_adjoint] = attributes.as<Depthwise>();
            const Tensor& x = inputs[0];
            const std::int64_t rows = is_adjoint ? windows.points() : windows.places();
            return {{x.dtype(), dense({x.size(0), rows, x.size(2)})}};
          },
          .gradient = [](const Backward& backward) -> Tensors {
            const auto& [windows, is_adjoint] = backward.attributes.as<Depthwise>();
            const Tensor& x = backward.inputs[0];
            const Tensor& g = backward.gradients[0];
            return {backward.needs[0] ? depthwise(g, backward.inputs[1], {windows, !is_adjoint})
                                      : Tensor(),
                    backward.needs[1]
                        ? depthwise_weights(is_adjoint ? x : g, is_adjoint ? g : x, windows)
                        : Tensor()};
          },
          .decompose = [](const Attributes& attributes, const Tensors& inputs) -> Tensors {
            const auto& [windows, is_adjoint] = attributes.as<Depthwise>();
            return {is_adjoint ? fold(unsqueeze(inputs[0], 2) * inputs[1], windows)
                               : sum(patches(inputs[0], windows) * inputs[1], 2)};
          },
          .flops = depthwise_flops,
          .linearity = Linearity::in_each,
          .batch_inputs = 1};
}

Primitive describe_depthwise_weights() {
  return {.form = Form::product,
          .infer = [](const Attributes& attributes, const Tensors& inputs) -> std::vector<Access> {
            const std::int64_t taps = attributes.as<Depthwise>().windows.taps();
            return {{inputs[0].dtype(), dense({taps, inputs[0].size(2)})}};
          },
          .gradient = [](const Backward& backward) -> Tensors {
            const Windows& windows = backward.attributes.as<Depthwise>().windows;
            const Tensor& w = backward.gradients[0];
            return {
                backward.needs[0] ? depthwise(backward.inputs[1], w, {windows}) : Tensor(),
                backward.needs[1] ? depthwise(backward.inputs[0], w, {windows, true}) : Tensor()};
          },
          .decompose = [](const Attributes& attributes, const Tensors& inputs) -> Tensors {
            const Tensor all = patches(inputs[1], attributes.as<Depthwise>().windows);
            return {sum(unsqueeze(inputs[0], 2) * all, {0, 1})};
          },
          .flops = depthwise_flops,
          .linearity = Linearity::in_each};
}

}  // namespace glia::ir
