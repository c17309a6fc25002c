#pragma once

#include <glia/ops/shaping.hpp>
#include <glia/tensor.hpp>

#pragma GCC visibility push(default)

namespace glia {

// These take [batch, channels, space...] with one to three axes of space. An option has a value
// per spatial axis, or one for all.

struct ConvOptions {
  Axes stride = 1;
  Axes padding = 0;
  Axes dilation = 1;
  std::int64_t groups = 1;
  /// Pads so that the output has ceil(size / stride) points, with any odd one at the end.
  bool same = false;
  PadMode padding_mode = PadMode::constant;
};

/// `weight` is [out, in / groups, kernel...].
Tensor conv(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
            const ConvOptions& options = {});

struct ConvTransposeOptions {
  Axes stride = 1;
  Axes padding = 0;
  Axes output_padding = 0;
  Axes dilation = 1;
  std::int64_t groups = 1;
};

/// `weight` is [in, out / groups, kernel...].
Tensor conv_transpose(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                      const ConvTransposeOptions& options = {});

struct PoolOptions {
  /// Empty means the kernel size.
  Axes stride = {};
  Axes padding = 0;
  /// Whether padding counts in an average's denominator.
  bool count_include_pad = true;
};

/// NaN wins. The first of several equal maxima takes the gradient.
Tensor max_pool(const Tensor& x, const Axes& kernel_size, const PoolOptions& options = {});
Tensor avg_pool(const Tensor& x, const Axes& kernel_size, const PoolOptions& options = {});

enum class Interpolation : std::uint8_t { nearest, linear, cubic };

struct InterpolateOptions {
  Interpolation mode = Interpolation::nearest;
  bool align_corners = false;
  /// Widens the filter when space shrinks, so that every point counts.
  bool antialias = false;
};

/// Resamples space to `size`, as PyTorch's `interpolate`.
Tensor interpolate(const Tensor& x, const Axes& size, const InterpolateOptions& options = {});

/// What lies beyond the edges of a grid.
enum class GridPadding : std::uint8_t { zeros, border, reflection };

struct GridSampleOptions {
  Interpolation mode = Interpolation::linear;
  GridPadding padding_mode = GridPadding::zeros;
  bool align_corners = false;
};

/// Reads `x` at the points of `grid`, which is [batch, space..., coordinates]. As in PyTorch, the
/// coordinates run from -1 to 1, and that of the last axis comes first.
Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options = {});
/// The grid of the affine maps [batch, axes, axes + 1], for a result of [batch, channels,
/// space...].
Tensor affine_grid(const Tensor& theta, const Shape& shape, bool align_corners = false);

}  // namespace glia

#pragma GCC visibility pop
