// Convolution and pooling. Their results keep the channels last in memory, where a window's points
// are long contiguous runs, and the operations that follow keep that layout.
#include <glia/ops/elementwise.hpp>
#include <glia/ops/products.hpp>
#include <glia/ops/reductions.hpp>
#include <glia/ops/shaping.hpp>
#include <glia/ops/spatial.hpp>

#include "core/arithmetic.hpp"
#include "ir/checks.hpp"
#include "ops/dtypes.hpp"
#include "ops/windows.hpp"

#include <algorithm>

namespace glia {

using ir::Slide;
using ir::widened;
using ir::Windows;

namespace {

/// From [batch, channels, space...] to [batch, points, channels].
Tensor by_points(const Tensor& x) { return transpose(flatten(x, 2)); }
/// And back, in the shape `space`.
Tensor by_channels(const Tensor& x, const Shape& space) {
  return unflatten(transpose(x), 2, space);
}

Shape space_of(const Tensor& x) { return x.shape().range(2, x.rank()); }

/// Checks an input and the options that go with its spatial axes.
class Geometry {
 public:
  Geometry(std::string_view operation, const Tensor& x) : operation_(operation), x_(x) {
    ir::check_floating(operation, x);
    if (x.rank() < 3 || x.rank() > 5) {
      fail("{}: needs [batch, channels] and one to three axes of space, not {}", operation,
           x.shape());
    }
  }

  Shape option(std::string_view name, const Shape& given, std::int64_t least) const {
    const std::size_t axes = x_.rank() - 2;
    if (given.size() != 1 && given.size() != axes) {
      fail("{}: {} {} does not fit the {} spatial axes of {}", operation_, name, given, axes,
           x_.shape());
    }
    for (const std::int64_t value : given) {
      if (value < least || value > INT32_MAX) {
        fail("{}: {} must be from {} to 2^31, not {}", operation_, name, least, given);
      }
    }
    return given.size() == 1 ? Shape::filled(axes, given[0]) : given;
  }

  /// Without their sizes and places.
  Windows windows(const Shape& kernel, const Shape& stride, const Shape& dilation,
                  const Shape& padding) const {
    const std::array options{option("the kernel size", kernel, 1), option("the stride", stride, 1),
                             option("the dilation", dilation, 1),
                             option("the padding", padding, 0)};
    Windows result;
    for (std::size_t i = 0; i < options[0].size(); ++i) {
      result.axes.push_back({0, options[0][i], options[1][i], options[2][i], options[3][i]});
    }
    return result;
  }

  /// Slides the windows over the input, and returns the padding at the end of each axis.
  Shape fit(Windows& windows, bool same = false) const {
    Shape after;
    for (Slide& axis : windows.axes) {
      axis.size = x_.size(2 + std::ssize(after));
      const std::int64_t reach = (axis.taps - 1) * axis.dilation + 1;
      std::int64_t padding = 2 * axis.before;
      if (same) {
        const std::int64_t last_start = (ceil_divide(axis.size, axis.stride) - 1) * axis.stride;
        padding = std::max<std::int64_t>(last_start + reach - axis.size, 0);
        axis.before = padding / 2;
      }
      if (axis.size == 0 || axis.size + padding < reach) {
        fail("{}: a kernel of {} is larger than the input of {} with its padding", operation_,
             windows.each(&Slide::taps), x_.shape());
      }
      axis.places = (axis.size + padding - reach) / axis.stride + 1;
      after.push_back(padding - axis.before);
    }
    return after;
  }

  void check_weight(const Tensor& weight, const Tensor& bias, std::int64_t groups,
                    bool transposed) const {
    ir::check_same_dtype(operation_, x_, weight);
    if (groups < 1) fail("{}: groups must be at least 1, not {}", operation_, groups);
    if (weight.rank() != x_.rank() || weight.size(0) % groups != 0 ||
        x_.size(1) != (transposed ? weight.size(0) : weight.size(1) * groups)) {
      fail("{}: a weight of {} does not fit an input of {} in {} group(s)", operation_,
           weight.shape(), x_.shape(), groups);
    }
    if (!bias.defined()) return;
    ir::check_same_dtype(operation_, weight, bias);
    if (bias.shape() != Shape{transposed ? weight.size(1) * groups : weight.size(0)}) {
      fail("{}: a bias of {} does not fit a weight of {}", operation_, bias.shape(),
           weight.shape());
    }
  }

 private:
  std::string_view operation_;
  const Tensor& x_;
};

/// [groups, rows of a group, taps * columns of a group] from [rows, columns of a group, kernel...].
Tensor as_matrices(const Tensor& weight, std::int64_t groups) {
  return unflatten(flatten(by_points(weight), 1), 0, {groups, weight.size(0) / groups});
}

Windows pooling_windows(std::string_view operation, const Tensor& x, const Axes& kernel_size,
                        const PoolOptions& options) {
  const Geometry geometry(operation, x);
  Windows windows = geometry.windows(
      kernel_size, options.stride.empty() ? kernel_size : options.stride, {1}, options.padding);
  for (const Slide& axis : windows.axes) {
    if (2 * axis.before > axis.taps) {
      fail("{}: the padding {} is more than half the kernel size {}", operation, options.padding,
           kernel_size);
    }
  }
  geometry.fit(windows);
  return windows;
}

}  // namespace

Tensor conv(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  const Geometry geometry("conv", x);
  const std::int64_t groups = options.groups;
  geometry.check_weight(weight, bias, groups, false);
  if (x.dtype() == DType::bfloat16) {
    return conv(widened(x), widened(weight), widened(bias), options).to(x.dtype());
  }
  Windows windows =
      geometry.windows(space_of(weight), options.stride, options.dilation, options.padding);
  if (options.same &&
      std::ranges::any_of(options.padding, [](std::int64_t size) { return size > 0; })) {
    fail("conv: give either `same` or a padding, not both");
  }
  const Shape after = geometry.fit(windows, options.same);
  Tensor padded = x;
  for (std::size_t i = 0; i < after.size() && options.padding_mode != PadMode::constant; ++i) {
    Slide& axis = windows.axes[i];
    padded = pad(padded, 2 + i, std::exchange(axis.before, 0), after[i], options.padding_mode);
    axis.size = padded.size(2 + i);
  }

  const Tensor points = by_points(padded);
  Tensor y;
  if (groups == 1) {
    y = convolve(points, by_points(weight), windows);
  } else if (groups == x.size(1)) {
    const std::int64_t copies = weight.size(0) / groups;
    const Shape repeated{x.size(0), points.size(1), groups, copies};
    y = ir::depthwise(flatten(broadcast_to(unsqueeze(points, 3), repeated), 2),
                      transpose(flatten(weight, 1)), {windows});
  } else {
    const std::vector<Tensor> weights = chunk(by_points(weight), groups);
    std::vector<Tensor> parts = chunk(points, groups, 2);
    for (std::int64_t i = 0; i < groups; ++i) parts[i] = convolve(parts[i], weights[i], windows);
    y = concat(parts, 2);
  }
  return by_channels(bias.defined() ? y + bias : y, windows.each(&Slide::places));
}

Tensor conv_transpose(const Tensor& x, const Tensor& weight, const Tensor& bias,
                      const ConvTransposeOptions& options) {
  const Geometry geometry("conv_transpose", x);
  const std::int64_t groups = options.groups;
  geometry.check_weight(weight, bias, groups, true);
  if (x.dtype() == DType::bfloat16) {
    return conv_transpose(widened(x), widened(weight), widened(bias), options).to(x.dtype());
  }
  Windows windows =
      geometry.windows(space_of(weight), options.stride, options.dilation, options.padding);
  const Shape extra = geometry.option("the output padding", options.output_padding, 0);
  for (std::size_t i = 0; i < extra.size(); ++i) {
    Slide& axis = windows.axes[i];
    if (extra[i] >= std::max(axis.stride, axis.dilation)) {
      fail("conv_transpose: the output padding {} must be less than the stride or the dilation",
           extra);
    }
    axis.places = x.size(2 + i);
    axis.size = axis.point(axis.places - 1, axis.taps - 1) + 1 - axis.before + extra[i];
    if (axis.places == 0 || axis.size < 1) {
      fail("conv_transpose: an input of {} with the padding {} leaves no output", x.shape(),
           options.padding);
    }
  }

  Tensor y;
  if (groups == 1) {
    y = convolve_adjoint(by_points(x), by_points(weight), windows);
  } else if (groups == x.size(1) && weight.size(1) == 1) {
    y = ir::depthwise(by_points(x), transpose(flatten(weight, 1)), {windows, /*is_adjoint=*/true});
  } else {
    const Tensor rows = unflatten(flatten(by_points(x), 0, 1), 1, {groups, x.size(1) / groups});
    const Tensor spread = unflatten(matmul(transpose(rows, 0, 1), as_matrices(weight, groups)), 2,
                                    {windows.taps(), weight.size(1)});
    y = fold(reshape(move_axis(spread, 0, 2),
                     {x.size(0), windows.places(), windows.taps(), groups * weight.size(1)}),
             windows);
  }
  return by_channels(bias.defined() ? y + bias : y, windows.each(&Slide::size));
}

Tensor max_pool(const Tensor& x, const Axes& kernel_size, const PoolOptions& options) {
  if (!options.count_include_pad) fail("max_pool: count_include_pad is for average pooling only");
  const Windows windows = pooling_windows("max_pool", x, kernel_size, options);
  return by_channels(max_pool(by_points(x), windows), windows.each(&Slide::places));
}

Tensor avg_pool(const Tensor& x, const Axes& kernel_size, const PoolOptions& options) {
  const Windows windows = pooling_windows("avg_pool", x, kernel_size, options);
  const auto totals = [&](const Tensor& points) { return window_sums(widened(points), windows); };
  const Tensor y =
      options.count_include_pad
          ? totals(by_points(x)) / windows.taps()
          : totals(by_points(x)) / totals(ones({1, windows.points(), 1}, x.dtype(), x.device()));
  return by_channels(y.to(x.dtype()), windows.each(&Slide::places));
}

}  // namespace glia
