#include "ops/filters.hpp"

#include <glia/ops/activations.hpp>
#include <glia/ops/elementwise.hpp>
#include <glia/ops/indexing.hpp>
#include <glia/ops/reductions.hpp>
#include <glia/ops/shaping.hpp>

#include <cmath>

namespace glia::ir {

Tensor near_cubic(const Tensor& distance, double slope) {
  return ((slope + 2) * distance - (slope + 3)) * distance * distance + 1;
}

Tensor far_cubic(const Tensor& distance, double slope) {
  return slope * (((distance - 5) * distance + 8) * distance - 4);
}

Tensor filtered(const Tensor& x, std::int64_t axis, const Tensor& places, const Filter& filter) {
  const std::int64_t size = x.size(axis);
  const auto radius =
      static_cast<std::int64_t>(std::ceil((filter.is_cubic ? 2 : 1) / filter.sharpness));
  // These have a row for each tap.
  Tensor points = floor(places) + unsqueeze(arange(2 * radius, DType::float64), 1) + 1 - radius;
  const Tensor distance = abs(points - places) * filter.sharpness;
  Tensor weights = filter.is_cubic
                       ? where(distance <= 1, near_cubic(distance, filter.slope),
                               where(distance < 2, far_cubic(distance, filter.slope), 0))
                       : relu(1 - distance);
  if (filter.stops_at_ends) weights = where(logical_and(points >= 0, points < size), weights, 0);
  // A NaN must not spread from a point that has no weight.
  points = clamp(where(weights == 0, round(places), points), 0, size - 1);
  points = points.to(DType::int64).to(x.device());
  weights = (weights / sum(weights, 0)).to(x.dtype()).to(x.device());
  while (weights.rank() <= x.rank() - axis) weights = unsqueeze(weights, -1);

  if (filter.sharpness < 1) return sum(index_select(x, axis, points) * weights, axis);
  // So few taps fuse into one pass.
  Tensor y = index_select(x, axis, points[0]) * weights[0];
  for (std::int64_t tap = 1; tap < 2 * radius; ++tap)
    y += index_select(x, axis, points[tap]) * weights[tap];
  return y;
}

}  // namespace glia::ir
