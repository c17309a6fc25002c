// Operators that read between the points of a grid.
#include "core/layout.hpp"
#include "ir/checks.hpp"
#include "nn/weights.hpp"
#include "onnx/interpreter.hpp"

#include <algorithm>
#include <cmath>

namespace glia::onnx {
namespace {

/// The weight of a point at this distance. `a` is the cubic's slope at 1.
Tensor weight_at(const Tensor& distance, bool is_cubic, double a) {
  const Tensor d = abs(distance);
  if (!is_cubic) return relu(1 - d);
  return where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1,
               where(d < 2, a * (((d - 5) * d + 8) * d - 4), 0));
}

/// How one axis changes.
struct Stretch {
  Integer axis, size, count;
  double scale;
  /// The region of interest, as fractions.
  double start = 0, end = 1;
};

std::vector<Stretch> stretches_of(const Call& call) {
  const Tensor& x = call[0];
  const Shape axes = ir::check_axes(
      "axes", call.node.attributes.get<Axes>("axes", identity_order(x.rank())), x.shape());
  const bool has_sizes = call.has(3) && call[3].numel() > 0;
  const std::vector<double> given = call.has("scales")
                                        ? call.node.attributes.get<std::vector<double>>("scales")
                                        : call.reals(has_sizes           ? 3
                                                     : call.opset() < 11 ? 1
                                                                         : 2);
  if (given.size() != axes.size())
    fail("{} scales or sizes do not fit {} axes", given.size(), axes.size());
  std::vector<double> scales = given;
  for (std::size_t i = 0; i < axes.size() && has_sizes; ++i) scales[i] /= x.size(axes[i]);
  const std::string policy =
      call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const bool keeps_aspect = has_sizes && policy != "stretch";
  const std::vector<double> region =
      call.opset() >= 11 && call.has(1) ? call.reals(1) : std::vector<double>();

  std::vector<Stretch> stretches;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Integer size = x.size(axes[i]);
    const double scale = !keeps_aspect            ? scales[i]
                         : policy == "not_larger" ? std::ranges::min(scales)
                                                  : std::ranges::max(scales);
    // Runtimes multiply in float32, where 10 times 0.7 makes 7.
    const double count = keeps_aspect ? std::round(scale * size)
                         : has_sizes  ? given[i]
                                      : static_cast<float>(scale * size);
    if (size == 0 && count == 0) continue;
    if (!(count >= 1 && count <= INT32_MAX) || size == 0)
      fail("axis {} of {} cannot be scaled by {}", axes[i], x.shape(), scale);
    Stretch& stretch =
        stretches.emplace_back(Stretch{axes[i], size, static_cast<Integer>(count), scale});
    if (region.size() == 2 * axes.size())
      std::tie(stretch.start, stretch.end) = std::pair(region[i], region[i + axes.size()]);
  }
  return stretches;
}

/// Where each new point lies among the old ones.
Tensor source_points(const Stretch& stretch, const std::string& rule, DType dtype) {
  const auto& [axis, size, count, scale, start, end] = stretch;
  const Tensor i = arange(count, DType::float64).to(dtype);
  Tensor by_centres = (i + 0.5) / scale - 0.5;
  if (rule == "half_pixel") return by_centres;
  if (rule == "half_pixel_symmetric") return by_centres + size / 2.0 * (1 - count / (size * scale));
  if (rule == "pytorch_half_pixel") return count > 1 ? by_centres : i;
  if (rule == "tf_half_pixel_for_nn") return (i + 0.5) / scale;
  if (rule == "asymmetric") return i / scale;
  if (std::abs(size * scale - count) > 1e-6 * count) {
    // ONNX's own tests and its runtimes differ on whether the new size is rounded here.
    fail("{} with scales that give no whole size is not supported; give the sizes", rule);
  }
  if (rule == "align_corners") return i * (size - 1) / std::max<Integer>(count - 1, 1);
  if (count == 1) return i + (start + end) / 2 * (size - 1);
  return start * (size - 1) + i * (end - start) * (size - 1) / (count - 1);
}

Tensor nearest_points(const Call& call, const Tensor& points) {
  if (call.opset() < 11) return floor(points);
  const std::string rule =
      call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  if (!rule.starts_with("round")) return rule == "floor" ? floor(points) : ceil(points);
  constexpr double tie = 0.5 + 1e-6;
  return rule.ends_with("floor") ? ceil(points - tie) : floor(points + tie);
}

Tensor resample_axis(const Call& call, const Tensor& x, const Stretch& stretch,
                     const Tensor& points) {
  const auto pick = [&](const Tensor& places) {
    return index_select(x, stretch.axis,
                        clamp(places, 0, stretch.size - 1).to(DType::int64).to(x.device()));
  };
  const std::string mode = call.choice("mode", {"nearest", "linear", "cubic"});
  if (mode == "nearest") return pick(nearest_points(call, points));

  const double shrink = call.flag("antialias") ? std::min(stretch.scale, 1.0) : 1;
  const auto radius = static_cast<Integer>(std::ceil((mode == "cubic" ? 2 : 1) / shrink));
  const Tensor places =
      floor(points) + unsqueeze(arange(2 * radius, DType::float64), 1) + 1 - radius;
  Tensor weights =
      weight_at((places - points) * shrink, mode == "cubic", call.real("cubic_coeff_a", -0.75));
  if (call.flag("exclude_outside"))
    weights = where(logical_and(places >= 0, places < stretch.size), weights, 0);
  weights = (weights / sum(weights, 0)).to(x.dtype()).to(x.device());
  const auto term = [&](Integer tap) {
    return pick(places[tap]) * nn::along(weights[tap], stretch.axis, x.rank());
  };
  Tensor y = term(0);
  for (Integer tap = 1; tap < 2 * radius; ++tap) y += term(tap);
  return y;
}

Tensor resized(const Call& call) {
  const std::string rule = call.opset() < 11
                               ? "asymmetric"
                               : call.choice("coordinate_transformation_mode",
                                             {"half_pixel", "half_pixel_symmetric",
                                              "pytorch_half_pixel", "align_corners", "asymmetric",
                                              "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  const std::vector<Stretch> stretches = stretches_of(call);
  const auto keeps_size = [](const Stretch& stretch) { return stretch.count == stretch.size; };
  if (rule != "tf_crop_and_resize" && std::ranges::all_of(stretches, keeps_size)) return call[0];
  // The last bit decides which point is nearest or outside, and ONNX Runtime works in float32.
  const bool picks = call.choice("mode", {"nearest", "linear", "cubic"}) == "nearest";
  Tensor x = picks || is_floating(call[0].dtype()) ? call[0] : call[0].to(DType::float64);
  Tensor is_outside;
  for (const Stretch& stretch : stretches) {
    const bool crops = rule == "tf_crop_and_resize" && (stretch.start != 0 || stretch.end != 1);
    if (stretch.scale == 1 && !crops) continue;
    const Tensor points =
        source_points(stretch, rule, picks || crops ? DType::float32 : DType::float64)
            .to(DType::float64);
    x = resample_axis(call, x, stretch, points);
    if (!crops) continue;
    const Tensor beyond =
        nn::along(points != clamp(points, 0, stretch.size - 1), stretch.axis, x.rank());
    is_outside = is_outside.defined() ? logical_or(is_outside, beyond) : beyond;
  }
  if (is_outside.defined())
    x = where(is_outside.to(x.device()), call.real("extrapolation_value", 0), x);
  return x.to(call[0].dtype());
}

/// A point that each sample reads, and its weight.
struct Tap {
  Tensor point, weight;
};

/// The taps along one axis, for coordinates from -1 to 1.
std::vector<Tap> taps_along(const Call& call, const Tensor& coordinates, Integer size) {
  const std::string mode =
      call.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string padding = call.choice("padding_mode", {"zeros", "border", "reflection"});
  const double low = call.flag("align_corners") ? 0 : -0.5, span = size - 1 - 2 * low;
  const auto brought_inside = [&](const Tensor& points) {
    if (padding != "reflection" || span == 0) return clamp(points, 0, size - 1);
    return clamp(low + span - abs(mod(points - low, 2 * span) - span), 0, size - 1);
  };
  const bool is_cubic = mode.ends_with("cubic");
  Tensor points = (coordinates + 1) * (span / 2) + low;
  if (padding != "zeros" && !is_cubic) points = brought_inside(points);

  std::vector<Tap> taps;
  if (mode == "nearest") taps.push_back({round(points), ones_like(points)});
  for (int offset = is_cubic ? -1 : 0; offset <= (is_cubic ? 2 : 1) && mode != "nearest";
       ++offset) {
    const Tensor place = floor(points) + offset;
    taps.push_back({place, weight_at(place - points, is_cubic, -0.75)});
  }
  for (auto& [point, weight] : taps) {
    if (padding == "zeros") weight = where(logical_and(point >= 0, point < size), weight, 0);
    point = brought_inside(point).to(DType::int64);
  }
  return taps;
}

Tensor grid_sampled(const Call& call) {
  const Tensor &x = call[0], &grid = call[1];
  const Integer axes = grid.size(-1);
  if (axes < 1 || axes > 3 || x.rank() != axes + 2 || grid.rank() != x.rank()) {
    fail("a grid of {} on {} is not supported", grid.shape(), x.shape());
  }
  const Tensor samples = unsqueeze(flatten(grid, 1, -2), 1);
  std::vector<Tap> taps{{scalar(0, DType::int64, x.device()), scalar(1, grid.dtype(), x.device())}};
  for (Integer axis = 2; axis < x.rank(); ++axis) {
    std::vector<Tap> finer;
    // A grid has the last axis' coordinate first.
    for (const Tap& along :
         taps_along(call, select(samples, -1, x.rank() - 1 - axis), x.size(axis))) {
      for (const Tap& tap : taps)
        finer.push_back({tap.point * x.size(axis) + along.point, tap.weight * along.weight});
    }
    taps = std::move(finer);
  }
  Tensor y = scalar(0, x.dtype(), x.device());
  for (const auto& [point, weight] : taps) {
    y += gather(flatten(x, 2), 2, broadcast_to(point, {x.size(0), x.size(1), samples.size(2)})) *
         weight.to(x.dtype());
  }
  return unflatten(y, 2, grid.shape().range(1, axes + 1));
}

Tensor affine_grid(const Call& call) {
  const Tensor& theta = call[0];
  const Shape size = call.integers(1);
  if (size.size() < 3) fail("the size {} has no space", size);
  const Shape space = size.range(2, size.size());
  Tensors coordinates{ones(space, theta.dtype(), theta.device())};
  for (std::size_t axis = 0; axis < space.size(); ++axis) {
    const double edge = call.flag("align_corners") ? 1 : 1 - 1.0 / space[axis];
    const Tensor line = linspace(-edge, edge, space[axis], theta.dtype(), theta.device());
    coordinates.insert(coordinates.begin(),
                       broadcast_to(nn::along(line, axis, space.size()), space));
  }
  return unflatten(matmul(flatten(stack(coordinates, -1), 0, -2), transpose(theta)), 1, space);
}

}  // namespace

Operators resampling_operators() {
  return {{"Resize",
           "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
           "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
           resized, 1},
          {"Upsample", "mode scales", resized, 1},
          {"GridSample", "align_corners mode padding_mode", grid_sampled},
          {"AffineGrid", "align_corners", affine_grid, 1}};
}

}  // namespace glia::onnx
