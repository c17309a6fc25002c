#include <glia/context.hpp>
#include <glia/ops/elementwise.hpp>
#include <glia/ops/indexing.hpp>
#include <glia/ops/products.hpp>
#include <glia/ops/shaping.hpp>
#include <glia/ops/spatial.hpp>

#include "ir/checks.hpp"
#include "ops/dtypes.hpp"
#include "ops/filters.hpp"

#include <algorithm>

namespace glia {
namespace {

/// The points that each place reads, all as [taps, batch, places].
struct GridTaps {
  /// As int64. It means nothing outside the grid.
  Tensor points;
  Tensor is_inside;
  Tensor weights;
};

/// One axis of space, whose points are numbered from 0.
class GridAxis {
 public:
  GridAxis(std::int64_t size, const GridSampleOptions& options)
      : options_(options),
        last_(static_cast<double>(size - 1)),
        start_(options.align_corners ? 0 : -0.5),
        span_(last_ - 2 * start_) {}

  GridTaps taps_at(const Tensor& coordinates) const {
    Tensor places = (coordinates + 1) * (span_ / 2) + start_;
    // No tap reaches the grid from further away, and an infinite place has no fraction.
    if (options_.padding_mode != GridPadding::reflection) places = clamp(places, -3, last_ + 3);
    const bool is_cubic = options_.mode == Interpolation::cubic;
    if (!is_cubic) places = brought_inside(places);
    const Tensor below = floor(places), t = places - below;
    if (options_.mode == Interpolation::nearest)
      return taps(unsqueeze(round(places), 0), {where(isnan(places), places, 1)});
    const Tensor steps = reshape(arange(is_cubic ? 4 : 2, t.dtype(), t.device()), {-1, 1, 1});
    if (!is_cubic) return taps(below + steps, {1 - t, t});
    return taps(brought_inside(below + (steps - 1)), {ir::far_cubic(1 + t), ir::near_cubic(t),
                                                      ir::near_cubic(1 - t), ir::far_cubic(2 - t)});
  }

 private:
  Tensor brought_inside(Tensor places) const {
    if (options_.padding_mode == GridPadding::zeros) return places;
    if (options_.padding_mode == GridPadding::reflection && span_ > 0) {
      // Folding in this way rounds nothing, so it moves no place into another cell.
      const Tensor phase = mod(abs(places - start_), 2 * span_);
      places = start_ + where(phase < span_, phase, 2 * span_ - phase);
    }
    // Unlike `clamp`, this gives a place at an end no gradient, as PyTorch does here.
    return where(places <= 0, 0, where(places >= last_, last_, places));
  }

  GridTaps taps(const Tensor& points, const std::vector<Tensor>& weights) const {
    return {points.to(DType::int64), logical_and(points >= 0, points <= last_), stack(weights)};
  }

  GridSampleOptions options_;
  double last_;
  /// Where the coordinate -1 lies, and how far it is from there to 1.
  double start_, span_;
};

/// Each of the `outer` taps with each of those along a further axis, which has `size` points.
GridTaps all_pairs(const GridTaps& outer, const GridTaps& inner, std::int64_t size) {
  const auto apart = [](const Tensor& x) { return unsqueeze(x, 1); };
  return {flatten(apart(outer.points) * size + inner.points, 0, 1),
          flatten(logical_and(apart(outer.is_inside), inner.is_inside), 0, 1),
          flatten(apart(outer.weights) * inner.weights, 0, 1)};
}

}  // namespace

Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options) {
  ir::check_floating("grid_sample", x);
  ir::check_same_dtype("grid_sample", x, grid);
  const std::int64_t axes = x.rank() - 2;
  if (axes < 1 || axes > 3 || grid.rank() != x.rank() || grid.size(0) != x.size(0) ||
      grid.size(-1) != axes) {
    fail("grid_sample: a grid of {} does not fit [batch, channels, space...] of {}", grid.shape(),
         x.shape());
  }
  const std::int64_t batch = x.size(0), area = x.shape().range(2, x.rank()).numel();
  if (area == 0) fail("grid_sample: the space of {} is empty", x.shape());

  const std::vector<Tensor> coordinates = unbind(flatten(ir::widened(grid), 1, -2), -1);
  GridTaps taps = GridAxis(x.size(2), options).taps_at(coordinates.back());
  for (std::int64_t axis = 3; axis < x.rank(); ++axis) {
    const GridAxis next(x.size(axis), options);
    taps = all_pairs(taps, next.taps_at(coordinates[x.rank() - 1 - axis]), x.size(axis));
  }
  // A point's channels are read together. A last row of zeros stands for all that is outside.
  const Tensor rows = pad(flatten(move_axis(ir::widened(x), 1, -1), 0, -2), 0, 0, 1);
  const Tensor starts = unsqueeze(arange(batch, DType::int64, x.device()) * area, 1);
  const std::vector<Tensor> values =
      unbind(index_select(rows, 0, where(taps.is_inside, starts + taps.points, batch * area)));
  const std::vector<Tensor> weights = unbind(unsqueeze(taps.weights, -1));
  Tensor y = values[0] * weights[0];
  for (std::size_t tap = 1; tap < values.size(); ++tap) y += values[tap] * weights[tap];
  return move_axis(unflatten(y.to(x.dtype()), 1, grid.shape().range(1, axes + 1)), -1, 1);
}

Tensor affine_grid(const Tensor& theta, const Shape& shape, bool align_corners) {
  ir::check_floating("affine_grid", theta);
  ir::check_shape("affine_grid", shape);
  const std::int64_t axes = std::ssize(shape) - 2;
  if (axes < 1 || theta.shape() != Shape{shape[0], axes, axes + 1}) {
    fail("affine_grid: maps of {} are not [batch, axes, axes + 1] for a result of {}",
         theta.shape(), shape);
  }
  const Tensor maps = ir::widened(theta);
  const Shape space = shape.range(2, shape.size());
  std::vector<Tensor> lines;
  for (const std::int64_t size : space) {
    const Tensor from_middle = 2 * arange(size, DType::float64) + 1 - size;
    const std::int64_t span = align_corners && size > 1 ? size - 1 : size;
    lines.push_back((from_middle / span).to(maps.dtype()).to(maps.device()));
  }
  std::vector<Tensor> plain = meshgrid(lines);
  std::ranges::reverse(plain);
  plain.push_back(ones_like(plain[0]));
  const PrecisionScope exact(Precision::full);
  return unflatten(transpose(matmul(maps, flatten(stack(plain), 1))), 1, space).to(theta.dtype());
}

}  // namespace glia
