#include <glia/ops/elementwise.hpp>
#include <glia/ops/indexing.hpp>
#include <glia/ops/shaping.hpp>
#include <glia/ops/spatial.hpp>

#include "ir/checks.hpp"
#include "ops/dtypes.hpp"
#include "ops/filters.hpp"

#include <algorithm>

namespace glia {
namespace {

Tensor resample(const Tensor& x, std::int64_t axis, std::int64_t count,
                const InterpolateOptions& options) {
  const std::int64_t size = x.size(axis);
  const auto pick = [&](const Tensor& points) {
    return index_select(x, axis, points.to(x.device()));
  };
  if (options.mode == Interpolation::nearest) {
    // In float32, as PyTorch, whose rounding decides where a point lies on a border.
    const Tensor points = arange(count, DType::float32) * (scalar(size) / count);
    return pick(minimum(points.to(DType::int64), size - 1));
  }
  const Tensor i = arange(count, DType::float64);
  const Tensor places = options.align_corners
                            ? i * (size - 1) / std::max<std::int64_t>(count - 1, 1)
                            : (i + 0.5) * size / count - 0.5;
  const bool is_cubic = options.mode == Interpolation::cubic;
  if (options.antialias) {
    const double sharpness = std::min(static_cast<double>(count) / static_cast<double>(size), 1.0);
    return ir::filtered(x, axis, places,
                        {is_cubic, /*slope=*/-0.5, sharpness, /*stops_at_ends=*/true});
  }
  if (is_cubic) return ir::filtered(x, axis, places, {is_cubic});
  const Tensor points = maximum(places, 0);
  const Tensor below = points.to(DType::int64);
  Shape along_axis = Shape::filled(x.rank(), 1);
  along_axis[axis] = count;
  const Tensor weights = reshape(points - floor(points), along_axis);
  return lerp(pick(below), pick(minimum(below + 1, size - 1)),
              weights.to(x.dtype()).to(x.device()));
}

}  // namespace

Tensor interpolate(const Tensor& x, const Axes& size, const InterpolateOptions& options) {
  const std::int64_t axes = x.rank() - 2;
  if (axes < 1 || axes > 3 || (size.size() != 1 && size.size() != axes)) {
    fail("interpolate: the size {} does not fit [batch, channels, space...] of {}", size,
         x.shape());
  }
  if (options.mode != Interpolation::nearest) {
    ir::check_floating("interpolate", x);
  } else if (options.align_corners || options.antialias) {
    fail("interpolate: align_corners and antialias are for linear and cubic interpolation only");
  }
  if (options.align_corners && options.antialias)
    fail("interpolate: antialias averages over cells, so it does not combine with align_corners");
  Tensor y = move_axis(ir::widened(x), 1, -1);  // As convolutions leave it.
  for (std::int64_t axis = axes; axis > 0; --axis) {
    const std::int64_t count = size[size.size() == 1 ? 0 : axis - 1];
    if (count < 1 || y.size(axis) == 0)
      fail("interpolate: cannot resample {} to {}", x.shape(), size);
    if (count != y.size(axis)) y = resample(y, axis, count, options);
  }
  return move_axis(y.to(x.dtype()), -1, 1);
}

}  // namespace glia
