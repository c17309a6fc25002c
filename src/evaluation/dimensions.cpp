#include "evaluation/dimensions.hpp"

#include "core/fail.hpp"
#include "io/text.hpp"
#include "job/selection.hpp"
#include "job/weights.hpp"
#include "serve/netcdf_output.hpp"
#include "signature/units.hpp"

#include <glia/ops.hpp>

#include <algorithm>

namespace glia::evaluation {
namespace {

Dimension axis_of_sample(const Field& target, std::size_t position) {
  Signature::Axis axis = target.axes[position];
  if (axis.name.empty()) axis.name = fmt::format("axis {}", position + 1);
  Shape shape = Shape::filled(target.shape.size() + 1, 1);
  shape[position + 1] = target.shape[position];
  const bool has_numbers = axis.labels.empty() && !axis.coordinates.empty();
  Tensor values =
      reshape(has_numbers ? tensor(axis.coordinates) : arange(target.shape[position]), shape);
  return {axis, [values](const Place& /*place*/) { return values; }, /*is_in_sample=*/true};
}

bool points_east(const Signature::Axis& axis) {
  static const Names stems{"x", "lon", "longitude", "rlon", "west"};
  return usual_spelling(axis.units) == "degrees_east" ||
         std::ranges::count(stems, io::loosened(axis.name.substr(0, axis.name.find('_')))) > 0;
}

bool points_north(const Signature::Axis& axis) {
  static const Names stems{"y", "lat", "latitude", "rlat", "south"};
  return usual_spelling(axis.units) == "degrees_north" ||
         std::ranges::count(stems, io::loosened(axis.name.substr(0, axis.name.find('_')))) > 0;
}

/// Without coordinates unless the array has that dimension, and numbers for it.
Signature::Axis axis_in_file(const io::FileCount& count, const std::string& name) {
  if (count.file == nullptr || std::ranges::count(count.dimensions, name) == 0) return {};
  const io::ArrayInfo array = count.file->info(count.variable);
  const std::size_t axis = std::ranges::find(array.dimensions, name) - array.dimensions.begin();
  if (axis >= array.labels.size() || array.labels[axis].numbers.empty()) return {};
  const std::string& numbers = array.labels[axis].numbers;
  return {name, count.file->read_whole(numbers).to(DType::float64).to_vector<double>(),
          count.file->info(numbers).units};
}

}  // namespace

Tensor laid_over(const Field& target, const job::Column& column, const Tensor& rows) {
  return job::weights_over({.field = target, .path = '\'' + target.name + '\''}, column, rows);
}

const DimensionFinder::Source* DimensionFinder::source(const std::string& name) {
  if (sources_.contains(name)) return &sources_[name];
  if (samples_.has(name)) {
    const job::Column column = samples_.open_beside(name);
    if (column.field.shape.numel() > 1) {
      const auto read = [column](Dataset::Indices samples) { return column.rows(samples); };
      return &(sources_[name] = {column, read});
    }
  } else if (name != "file" &&
             std::ranges::count(io::sample_dimensions(samples_.grid[0]), name) == 0) {
    return nullptr;
  }
  io::Keys keys = job::keys_of(samples_, name);
  keys.field.shape = {};
  keys.field.axes = {};
  return &(sources_[name] = {{keys.field}, keys.read});
}

bool DimensionFinder::varies_by_file(const Signature::Axis& axis) {
  if (axis.coordinates.empty() || !axis.labels.empty()) return false;
  const auto [known, is_new] = varies_by_file_.try_emplace(axis.name, false);
  if (!is_new) return known->second;
  for (const job::Column& target : samples_.targets) {
    if (target.counts.size() < 2 || std::ranges::count(target.counts[0].dimensions, axis.name) == 0)
      continue;
    const Signature::Axis first = axis_in_file(target.counts[0], axis.name);
    return known->second = std::ranges::any_of(target.counts, [&](const io::FileCount& count) {
             return !serve::are_at_same_places(first, axis_in_file(count, axis.name));
           });
  }
  return false;
}

std::optional<Dimension> DimensionFinder::find(const std::string& name, const Field& target) {
  for (std::size_t i = 0; i < target.axes.size(); ++i) {
    const Signature::Axis& axis = target.axes[i];
    if (name != axis.name && name != std::to_string(i + 1)) continue;
    return varies_by_file(axis) ? find_variable(axis.name, target) : axis_of_sample(target, i);
  }
  return find_variable(name, target);
}

std::optional<Dimension> DimensionFinder::find_variable(const std::string& name,
                                                        const Field& target) {
  const Source* found = source(name);
  if (found == nullptr) return {};
  const Field& field = found->column.field;
  Shape shape;
  try {
    shape = sample_shape(laid_over(target, found->column, zeros(with_batch_axis(field.shape, 1))));
  } catch (const InputError&) {
    return {};
  }
  const auto values = [name, shape, read = found->read](const Place& place) {
    if (!place.read.contains(name)) place.read.set(name, read(place.samples));
    return reshape(place.read[name], with_batch_axis(shape, std::ssize(place.samples)));
  };
  return Dimension{{name, {}, field.units, 0, field.classes, field.calendar}, values};
}

std::optional<ScoreMap> DimensionFinder::find_map(const Field& target) {
  constexpr std::int64_t shortest_side = 8;
  Names own = io::sample_dimensions(samples_.grid[0]);
  for (const Signature::Axis& axis : target.axes) own.push_back(axis.name);
  for (const Names& names : {own, Names{"lon", "lat", "longitude", "latitude"}}) {
    std::optional<Dimension> east, north;
    for (const std::string& name : names) {
      std::optional<Dimension> found;
      try {
        if (!name.empty()) found = find(name, target);
      } catch (const InputError&) {
        // A variable of that name on another grid is no reason to withhold the scores.
      }
      if (!found || !found->axis.labels.empty()) continue;
      if (!east && points_east(found->axis)) east = found;
      if (!north && points_north(found->axis)) north = found;
    }
    if (east && north) return ScoreMap{{*east}, {*north}};
  }
  const std::size_t rank = target.shape.size();
  if (rank < 2 || std::min(target.shape[rank - 1], target.shape[rank - 2]) < shortest_side)
    return {};
  if (varies_by_file(target.axes[rank - 1]) || varies_by_file(target.axes[rank - 2])) return {};
  return ScoreMap{{axis_of_sample(target, rank - 1)}, {axis_of_sample(target, rank - 2)}};
}

std::vector<Dimension> DimensionFinder::find_profiles(const Field& target,
                                                      const std::optional<ScoreMap>& map) {
  constexpr std::int64_t longest = 10'000;
  const auto lies_along = [&](const ScoreMap::Side& side, const std::string& name) {
    const std::string& own = side.dimension.axis.name;
    if (side.dimension.is_in_sample) return own == name;
    return std::ranges::count(sources_.at(own).column.field.axes, name, &Signature::Axis::name) > 0;
  };
  std::vector<Dimension> profiles;
  for (std::size_t i = 0; i < target.shape.size(); ++i) {
    if (target.shape[i] < 2 || target.shape[i] > longest || varies_by_file(target.axes[i]))
      continue;
    Dimension axis = axis_of_sample(target, i);
    if (!map || !(lies_along(map->across, axis.axis.name) || lies_along(map->up, axis.axis.name)))
      profiles.push_back(std::move(axis));
  }
  return profiles;
}

}  // namespace glia::evaluation
