// Operators that slide windows over space.
#include "ops/windows.hpp"

#include "core/arithmetic.hpp"
#include "core/layout.hpp"
#include "nn/weights.hpp"
#include "onnx/interpreter.hpp"

#include <algorithm>

namespace glia::onnx {
namespace {

using ir::Slide;

Shape space_of(const Tensor& x) {
  if (x.rank() < 3 || x.rank() > 5) fail("{} axes of space are not supported", x.rank() - 2);
  return x.shape().range(2, x.rank());
}

Integer reach_of(const Slide& axis) { return (axis.taps - 1) * axis.dilation + 1; }

/// The windows that a call describes, with the padding at the end of each axis.
struct Sliding : ir::Windows {
  /// As yet without sizes and places.
  Sliding(const Call& call, const Shape& kernel)
      : padding(call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"})) {
    const std::size_t count = kernel.size();
    const Shape strides = call.each("strides", count, 1),
                dilations = call.each("dilations", count, 1);
    const Shape pads = call.each("pads", 2 * count, 0);
    for (std::size_t i = 0; i < count; ++i) {
      if (kernel[i] < 1 || kernel[i] > INT32_MAX) fail("a kernel cannot be {}", kernel);
      axes.push_back({0, kernel[i], strides[i], dilations[i], pads[i]});
    }
    after = pads.range(count, 2 * count);
  }

  Sliding(const Call& call, const Shape& kernel, const Shape& space) : Sliding(call, kernel) {
    if (kernel.size() != space.size())
      fail("a kernel of {} does not fit a space of {}", kernel, space);
    for (std::size_t i = 0; i < axes.size(); ++i) {
      Slide& axis = axes[i];
      axis.size = space[i];
      if (keeps_size()) {
        const Integer last_start = (ceil_divide(axis.size, axis.stride) - 1) * axis.stride;
        share_padding(i, std::max<Integer>(last_start + reach_of(axis) - axis.size, 0));
      }
      const bool rounds_up = call.flag("ceil_mode") && padding == "NOTSET";
      const Integer room =
          axis.before + axis.size + after[i] - reach_of(axis) + (rounds_up ? axis.stride - 1 : 0);
      if (room < 0 || axis.size == 0)
        fail("a kernel of {} is larger than a space of {}", kernel, space);
      axis.places = room / axis.stride + 1;
      if (rounds_up && axis.point(axis.places - 1, 0) >= axis.size) --axis.places;
    }
  }

  bool keeps_size() const { return padding.starts_with("SAME"); }
  void share_padding(std::size_t i, Integer total) {
    const Integer half = total >> 1;  // Rounds down below 0 too.
    axes[i].before = padding == "SAME_UPPER" ? half : total - half;
    after[i] = total - axes[i].before;
  }

  std::string padding;
  Shape after;
};

/// From [batch, channels, space...] to [batch, points, channels], and back.
Tensor by_points(const Tensor& x) { return transpose(flatten(x, 2)); }
Tensor by_channels(const Tensor& x, const Shape& space) {
  return unflatten(transpose(x), 2, space);
}

Tensor convolution_transposed(const Call& call) {
  const Shape space = space_of(call[0]);
  Sliding sliding(call, space_of(call[1]));
  Tensor y = conv_transpose(call[0], call[1], {},
                            {.stride = sliding.each(&Slide::stride),
                             .dilation = sliding.each(&Slide::dilation),
                             .groups = call.integer("group", 1)});
  const Shape extra = call.each("output_padding", space.size(), 0);
  const bool has_shape = call.has("output_shape");
  for (std::size_t i = 0; i < space.size(); ++i) {
    const Integer axis = 2 + i, whole = y.size(axis) + extra[i];
    Integer size = whole - sliding.axes[i].before - sliding.after[i];
    if (has_shape || sliding.keeps_size()) {
      size = has_shape ? call.each("output_shape", space.size(), 1)[i]
                       : space[i] * sliding.axes[i].stride;
      sliding.share_padding(i, std::max<Integer>(whole - size, 0));
    }
    if (size < 1) fail("the padding leaves no output");
    const Integer start = sliding.axes[i].before;
    y = slice(pad(y, axis, 0, std::max<Integer>(start + size - y.size(axis), 0)), axis, start,
              start + size);
  }
  return call.has(2) ? y + nn::along(call[2], 1, y.rank()) : y;
}

Sliding pooling(const Call& call) {
  return {call, call.node.attributes.get<Axes>("kernel_shape"), space_of(call[0])};
}

Tensor pooled_sums(const Tensor& x, const ir::Windows& windows) {
  return by_channels(window_sums(by_points(x), windows), windows.each(&Slide::places));
}

Values max_pooled(const Call& call) {
  const Tensor x = is_floating(call[0].dtype()) ? call[0] : call[0].to(DType::float64);
  const Sliding sliding = pooling(call);
  for (const Slide& axis : sliding.axes) {
    if (axis.before >= reach_of(axis) || axis.point(axis.places - 1, 0) >= axis.size) {
      fail("a window that lies wholly in the padding is not supported");
    }
  }
  const Shape places = sliding.each(&Slide::places);
  const Tensor peaks = max_pool(by_points(x), sliding);
  Values results{by_channels(peaks, places).to(call[0].dtype())};
  if (!call.wants(1)) return results;

  // Each element's number, from 1 so that the padding has none.
  Shape order = identity_order(x.rank());
  if (call.flag("storage_order")) std::reverse(order.begin() + 2, order.end());
  const Tensor numbers = permute(
      reshape(arange(x.numel(), DType::float64, x.device()), permuted(x.shape(), order)), order);
  const Tensor candidates = patches(by_points(numbers) + 1, sliding);
  const Tensor wins =
      logical_and(candidates > 0, patches(by_points(x), sliding) == unsqueeze(peaks, 2));
  const Tensor winners = gather(candidates, 2, argmax(wins.to(DType::int32), 2, true));
  results.emplace_back(by_channels(squeeze(winners, 2) - 1, places).to(DType::int64));
  return results;
}

Tensor average_pooled(const Call& call) {
  const Sliding sliding = pooling(call);
  Sliding counted = sliding;
  for (std::size_t i = 0; i < counted.axes.size() && call.flag("count_include_pad"); ++i) {
    Slide& axis = counted.axes[i];
    axis.size += std::exchange(axis.before, 0) + counted.after[i];
    // ONNX's own test and its runtimes differ on whether the taps beyond the padding count.
    if (axis.dilation > 1 && axis.point(axis.places - 1, axis.taps - 1) >= axis.size)
      fail("count_include_pad with dilations and ceil_mode is not supported");
  }
  const Tensor each_point = ones({1, 1, counted.points()}, call[0].dtype(), call[0].device());
  return pooled_sums(call[0], sliding) / pooled_sums(each_point, counted);
}

Tensor norm_pooled(const Call& call) {
  const double p = call.real("p", 2);
  return pow(pooled_sums(pow(abs(call[0]), p), pooling(call)), 1 / p);
}

Axes spatial_axes(const Tensor& x) {
  return identity_order(x.rank()).range(checked_axis(1, x) + 1, x.rank());
}

Tensor max_unpooled(const Call& call) {
  const Shape space = space_of(call[0]);
  const Sliding sliding(call, call.each("kernel_shape", space.size(), 1));
  Shape shape = call[0].shape();
  for (std::size_t i = 0; i < space.size(); ++i) {
    const Slide& axis = sliding.axes[i];
    shape[2 + i] = axis.point(space[i] - 1, axis.taps) - sliding.after[i];
  }
  // ONNX's own test and its runtimes differ on which of two shapes the indices count in.
  if (call.has(2) && call.integers(2) != shape)
    fail("an output_shape other than {} is not supported", shape);
  const Tensor places = flatten(call[1]), values = flatten(call[0]);
  const Tensor counts = segment_sum(ones_like(values), places, shape.numel());
  return reshape(segment_sum(values, places, shape.numel()) / maximum(counts, 1), shape);
}

Tensor columns_to_image(const Call& call) {
  const Shape space = call.integers(1);
  if (space.empty() || space.size() > 3) fail("{} axes of space are not supported", space.size());
  const Sliding sliding(call, call.integers(2), space);
  const Tensor blocks = reshape(call[0], {call[0].size(0), -1, sliding.taps(), sliding.places()});
  return by_channels(fold(transpose(blocks, 1, 3), sliding), space);
}

}  // namespace

Tensor convolution(const Call& call, const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const Sliding sliding(call, space_of(weight), space_of(x));
  ConvOptions options{.stride = sliding.each(&Slide::stride),
                      .padding = sliding.each(&Slide::before),
                      .dilation = sliding.each(&Slide::dilation),
                      .groups = call.integer("group", 1)};
  Tensor padded = x;
  for (std::size_t i = 0; i < sliding.axes.size(); ++i) {
    const Integer before = sliding.axes[i].before, both = std::min(before, sliding.after[i]);
    padded = pad(padded, 2 + i, before - both, sliding.after[i] - both);
    options.padding[i] = both;
  }
  return conv(padded, weight, bias, options);
}

Operators window_operators() {
  return {
      {"Conv", "auto_pad dilations group kernel_shape pads strides",
       [](const Call& call) { return convolution(call, call[0], call[1], call.optional(2)); }},
      {"ConvTranspose",
       "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
       convolution_transposed},
      {"MaxPool", "auto_pad ceil_mode dilations kernel_shape pads storage_order strides",
       max_pooled},
      {"AveragePool", "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides",
       average_pooled},
      {"LpPool", "auto_pad ceil_mode dilations kernel_shape p pads strides", norm_pooled},
      {"MaxUnpool", "kernel_shape pads strides", max_unpooled, 1},
      {"Col2Im", "dilations pads strides", columns_to_image, 1},
      {"GlobalMaxPool", "",
       [](const Call& call) { return max(call[0], spatial_axes(call[0]), true); }},
      {"GlobalAveragePool", "",
       [](const Call& call) { return mean(call[0], spatial_axes(call[0]), true); }},
      {"GlobalLpPool", "p", [](const Call& call) {
         const double p = call.real("p", 2);
         return pow(sum(pow(abs(call[0]), p), spatial_axes(call[0]), true), 1 / p);
       }}};
}

}  // namespace glia::onnx
