#include "signature/grid.hpp"

#include <glia/ops.hpp>

#include <algorithm>

namespace glia {
namespace {

/// The axes of samples in the order in which a grid has them.
Shape grid_order(const Shape& sample, const Axes& places) {
  Shape order{0};
  for (const std::int64_t axis : other_axes(sample, places)) order.push_back(axis + 1);
  for (const std::int64_t axis : places) {
    if (axis >= 0) order.push_back(axis + 1);
  }
  return order;
}

bool has_axis_names(const Field& field) {
  return !field.axes.empty() &&
         std::ranges::none_of(field.axes, &std::string::empty, &Signature::Axis::name);
}

}  // namespace

std::optional<Axes> axes_along(const Field& field, const Field& frame, const Axes& axes) {
  Axes places = Shape::filled(axes.size(), -1);
  const std::int64_t rank = std::ssize(field.shape), count = std::ssize(axes);
  const bool goes_by_name = has_axis_names(field) && has_axis_names(frame);
  if (!goes_by_name && without_unit_axes(field.shape).empty()) return places;
  if (!goes_by_name && rank < count) return {};
  const bool are_last = count > 0 && axes.back() + 1 == frame.shape.size();
  for (std::int64_t i = 0; i < count; ++i) {
    places[i] = are_last ? rank - count + i : i;
    if (goes_by_name) {
      const std::string& name = frame.axes[axes[i]].name;
      const auto found = std::ranges::find(field.axes, name, &Signature::Axis::name);
      places[i] = found == field.axes.end() ? -1 : found - field.axes.begin();
    }
    if (places[i] < 0) continue;
    if (field.shape[places[i]] != frame.shape[axes[i]] || std::ranges::count(places, places[i]) > 1)
      return {};
  }
  return places;
}

Axes other_axes(const Shape& sample, const Axes& places) {
  Axes others;
  for (std::int64_t axis = 0; axis < sample.size(); ++axis) {
    if (std::ranges::count(places, axis) == 0) others.push_back(axis);
  }
  return others;
}

Tensor on_grid(const Tensor& samples, const Axes& places) {
  const Shape sample = sample_shape(samples);
  Shape shape{samples.size(0), 1};
  for (const std::int64_t axis : other_axes(sample, places)) shape[1] *= sample[axis];
  for (const std::int64_t axis : places) shape.push_back(axis < 0 ? 1 : sample[axis]);
  return reshape(permute(samples, grid_order(sample, places)), shape);
}

Tensor off_grid(Tensor block, const Shape& sample, const Axes& places) {
  Shape shape{block.size(0)};
  for (const std::int64_t axis : other_axes(sample, places)) shape.push_back(sample[axis]);
  for (std::int64_t i = 0; i < places.size(); ++i) {
    if (places[i] >= 0) shape.push_back(block.size(i + 2));
    if (places[i] < 0) block = slice(block, i + 2, 0, 1);
  }
  const Shape order = grid_order(sample, places);
  Shape back = order;
  for (std::int64_t i = 0; i < order.size(); ++i) back[order[i]] = i;
  return permute(reshape(block, shape), back);
}

}  // namespace glia
