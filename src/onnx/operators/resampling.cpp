// Operators that read between the points of a grid.
#include "core/layout.hpp"
#include "ir/checks.hpp"
#include "nn/weights.hpp"
#include "onnx/interpreter.hpp"
#include "ops/filters.hpp"

#include <algorithm>
#include <cmath>

namespace glia::onnx {
namespace {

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
  const std::string mode = call.choice("mode", {"nearest", "linear", "cubic"});
  if (mode == "nearest") {
    const Tensor nearest = clamp(nearest_points(call, points), 0, stretch.size - 1);
    return index_select(x, stretch.axis, nearest.to(DType::int64).to(x.device()));
  }
  return ir::filtered(x, stretch.axis, points,
                      {.is_cubic = mode == "cubic",
                       .slope = call.real("cubic_coeff_a", ir::usual_cubic_slope),
                       .sharpness = call.flag("antialias") ? std::min(stretch.scale, 1.0) : 1,
                       .stops_at_ends = call.flag("exclude_outside")});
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

Tensor grid_sampled(const Call& call) {
  const std::string mode =
      call.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string padding = call.choice("padding_mode", {"zeros", "border", "reflection"});
  const GridSampleOptions options{mode == "nearest"         ? Interpolation::nearest
                                  : mode.ends_with("cubic") ? Interpolation::cubic
                                                            : Interpolation::linear,
                                  padding == "zeros"    ? GridPadding::zeros
                                  : padding == "border" ? GridPadding::border
                                                        : GridPadding::reflection,
                                  call.flag("align_corners")};
  const Tensor &x = call[0], &grid = call[1];
  const DType common = x.dtype() == grid.dtype() ? x.dtype() : DType::float64;
  return grid_sample(x.to(common), grid.to(common), options).to(x.dtype());
}

Tensor affine_places(const Call& call) {
  return affine_grid(call[0], call.integers(1), call.flag("align_corners"));
}

}  // namespace

Operators resampling_operators() {
  return {{"Resize",
           "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
           "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
           resized, 1},
          {"Upsample", "mode scales", resized, 1},
          {"GridSample", "align_corners mode padding_mode", grid_sampled},
          {"AffineGrid", "align_corners", affine_places, 1}};
}

}  // namespace glia::onnx
