#pragma once

#include "ops/windows.hpp"

#include <algorithm>

namespace glia::cpu {

/// The windows of Winograd's tiles: they take 4x4 points, or with `of_results` 2x2 places.
inline ir::Windows winograd_tiles(ir::Windows windows, bool of_results = false) {
  for (ir::Slide& axis : windows.axes) {
    const std::int64_t tiles = (axis.places + 1) / 2;
    axis = of_results ? ir::Slide{axis.places, 2, 2, 1, 0, tiles}
                      : ir::Slide{axis.size, 4, 2, 1, axis.before, tiles};
  }
  return windows;
}

/// Whether Winograd's method applies, and saves more than its transforms cost. Its rounding error
/// is like that of the plain sum; larger tiles would have ten times as much.
inline bool suits_winograd(const ir::Convolution& convolution, std::int64_t batch,
                           std::int64_t channels, std::int64_t outputs) {
  const auto& [windows, precision] = convolution;
  const auto is_plain = [](const ir::Slide& axis) {
    return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  if (windows.axes.size() != 2 || !std::ranges::all_of(windows.axes, is_plain)) return false;
  const std::int64_t tiles = winograd_tiles(windows).places();
  return precision != Precision::bfloat16 && std::min(channels, outputs) >= 16 &&
         batch * tiles >= 12 && 5 * tiles <= 2 * windows.places();
}

}  // namespace glia::cpu
