#include "data/places.hpp"

#include "core/fail.hpp"
#include "signature/dates.hpp"

#include <cmath>

namespace glia::io {
namespace {

/// `listed` is the position among the coordinates that `axis` has.
std::string place_along(const Signature::Axis& axis, std::size_t listed, std::int64_t index) {
  if (listed < axis.labels.size()) return fmt::format("{} '{}'", axis.name, axis.labels[listed]);
  if (listed >= axis.coordinates.size()) return fmt::format("{} index {}", axis.name, index);
  const Field scale{.units = axis.units, .calendar = axis.calendar};
  return fmt::format("{} {}", axis.name, spelled(axis.coordinates[listed], scale));
}

Shape position_in(const Shape& sizes, std::int64_t element) {
  Shape position = sizes;
  for (std::size_t i = sizes.size(); i-- > 0; element /= sizes[i]) position[i] = element % sizes[i];
  return position;
}

}  // namespace

std::string spelled(double value, const Field& field) {
  if (value >= 0 && value < field.classes.size() && value == std::floor(value))
    return '\'' + field.classes[static_cast<std::size_t>(value)] + '\'';
  if (const auto scale = TimeScale::of(field.units, field.calendar)) return scale->date_of(value);
  // The shortest text of a float32 has no digits that the user never wrote.
  const bool is_single = std::abs(value) < 1e38 && static_cast<float>(value) == value;
  return is_single && value != std::floor(value) ? fmt::format("{}", static_cast<float>(value))
                                                 : fmt::format("{}", value);
}

std::string place_of(const std::vector<FileCount>& files, const Field& field, std::int64_t sample,
                     std::optional<std::int64_t> element) {
  auto file = files.begin();
  for (; sample >= file->sizes.numel() && file + 1 != files.end(); ++file)
    sample -= file->sizes.numel();
  if (sample < file->lines.size())
    return fmt::format("{}: line {}", file->origin, file->lines[sample]);
  Names along;
  const Shape position = position_in(file->sizes, sample);
  for (std::size_t i = 0; file->file && i < sample_dimensions(*file).size(); ++i)
    along.push_back(place_along(sample_axis(*file, i, Run{position[i], 1}), 0, position[i]));
  if (element && !field.shape.empty() && is_fixed(field.shape)) {
    const Shape within = position_in(field.shape, *element);
    if (field.axes.empty()) along.push_back(fmt::format("index {}", within));
    for (std::size_t i = 0; i < field.axes.size(); ++i)
      along.push_back(place_along(field.axes[i], within[i], within[i]));
  }
  const std::string text = fmt::format("{}: sample {} (counting from 0)", file->origin, sample);
  return along.empty() ? text : fmt::format("{}, at {},", text, fmt::join(along, ", "));
}

}  // namespace glia::io
