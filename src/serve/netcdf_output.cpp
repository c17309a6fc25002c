#include "serve/netcdf_output.hpp"

#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "signature/units.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace glia::serve {
namespace {

/// NetCDF's own, which more programs understand than NaN.
constexpr double netcdf_fill = 9.9692099683868690e+36;

Config with_units(Config attributes, const std::string& units, const std::string& calendar) {
  if (!units.empty()) attributes.set("units", units);
  if (!calendar.empty()) attributes.set("calendar", calendar);
  return attributes;
}

Config output_attributes(const Field& field, Config given) {
  if (field.statistic == Statistic::spread) {
    given.set("long_name", "standard deviation of " + field.target);
    // That of a date is a length of time.
    return with_units(std::move(given), step_of(field.units), "");
  }
  if (field.statistic == Statistic::quantile) {
    given.set("long_name", "quantile of " + field.target);
    if (const Config* level = field.loss.find("level")) given.set("quantile", *level);
  }
  return with_units(std::move(given), field.units, field.calendar);
}

/// Finds a dimension for each axis of the outputs: the input files' if it is theirs, or else one
/// with what the model knows of it.
class OutputDimensions {
 public:
  OutputDimensions(const InputGrid& grid, const std::vector<Field>& inputs,
                   std::set<std::string> variables)
      : of_grid(grid.sample_dims().begin(), grid.sample_dims().end()),
        grid_(grid),
        variables_(std::move(variables)) {
    for (const Field& input : inputs) {
      for (std::size_t i = 0; i < input.axes.size(); ++i) {
        const Signature::Axis& axis = input.axes[i];
        if (!trained_.emplace(axis.name, &axis).second) continue;
        const auto found = grid.find_axis(netcdf_name(axis.name));
        has_moved_ |= found && input.shape[i] != Signature::dynamic &&
                      !are_at_same_places(axis, found->second);
      }
    }
    // A model that has no names for its axes keeps the dynamic ones in their order.
    Names within = grid.order();
    std::erase_if(within, [&](const std::string& name) { return of_grid.contains(name); });
    for (std::size_t i = 0; within.size() == inputs[0].shape.size() && i < within.size(); ++i) {
      if (inputs[0].shape[i] == Signature::dynamic) dynamic_.push_back(within[i]);
    }
  }

  Names of_sample(const Field& field, const Shape& shape) {
    const bool is_described = field.shape.size() == shape.size();
    Names names;
    for (std::size_t i = 0, dynamic = 0; i < shape.size(); ++i) {
      Signature::Axis axis =
          is_described && !field.axes.empty() ? field.axes[i] : Signature::Axis();
      const bool is_dynamic = is_described && field.shape[i] == Signature::dynamic;
      if (is_dynamic && dynamic < dynamic_.size() && axis.name.empty()) {
        const auto found = grid_.find_axis(dynamic_[dynamic]);
        if (found && found->first == shape[i]) axis.name = dynamic_[dynamic];
      }
      dynamic += is_dynamic ? 1 : 0;
      if (axis.name.empty()) axis.name = unnamed_axis(field, i);
      const std::string name = netcdf_name(axis.name);
      if (is_of_grid(axis, shape[i]) && !variables_.contains(name) && !own_.contains(name)) {
        names.push_back(*of_grid.insert(name).first);
        continue;
      }
      // The coordinates of training say nothing of another tile of the map, or of another size.
      if (has_moved_ || is_dynamic) axis.coordinates.clear();
      if (is_dynamic) axis.labels.clear();
      names.push_back(own(axis, shape[i]));
    }
    return names;
  }

  /// The name gets a number if it stands for something else.
  std::string own(const Signature::Axis& axis, std::int64_t size) {
    for (std::size_t i = 0;; ++i) {
      std::string name = numbered(netcdf_name(axis.name), i);
      if (variables_.contains(name) || of_grid.contains(name)) continue;
      const auto& [length, known] = own_.try_emplace(name, size, axis).first->second;
      if (length == size && known.coordinates == axis.coordinates && known.labels == axis.labels)
        return name;
    }
  }

  /// Declares the coordinates that are not the grid's, and returns their numbers.
  TensorMap add_own_coordinates(io::NetcdfHeader& header) const {
    TensorMap numbers;
    for (const auto& [name, described] : own_) {
      const auto& [size, axis] = described;
      const io::NetcdfHeader::Variable plain{name, {{size}, DType::float64}, {name}};
      if (std::ssize(axis.coordinates) == size) {
        header.variables.emplace_back(plain).attributes = with_units({}, axis.units, axis.calendar);
        numbers.set(name, tensor(axis.coordinates));
      } else if (std::ssize(axis.labels) == size) {
        header.variables.emplace_back(plain).texts = axis.labels;
      }
    }
    return numbers;
  }

  std::set<std::string> of_grid;

 private:
  /// A target may call its axis as an input does, and yet lie at later times.
  bool is_of_grid(const Signature::Axis& axis, std::int64_t size) const {
    const auto found = grid_.find_axis(netcdf_name(axis.name));
    if (!found || found->first != size) return false;
    const auto twin = trained_.find(axis.name);
    if (twin != trained_.end()) return are_at_same_places(axis, *twin->second);
    const bool says_as_much = (axis.coordinates.empty() || !found->second.coordinates.empty()) &&
                              (axis.labels.empty() || !found->second.labels.empty());
    return says_as_much && are_at_same_places(axis, found->second);
  }

  const InputGrid& grid_;
  std::set<std::string> variables_;
  std::map<std::string, const Signature::Axis*> trained_;
  std::map<std::string, std::pair<std::int64_t, Signature::Axis>> own_;
  Names dynamic_;
  bool has_moved_ = false;
};

/// The positions of an output's dimensions, in the input's order. An axis that the input lacks
/// stands where the input has one of its own, as `flux(time, interface, lat)` for
/// `T(time, level, lat)`, or else last.
Shape in_order_of(const Names& input, const Names& names, std::size_t sample_dims) {
  const auto is_spare = [&](const std::string& name) {
    return std::ranges::count(names, name) == 0;
  };
  const auto place = [&](std::int64_t axis) -> std::int64_t {
    const auto found = std::ranges::find(input, names[axis]);
    if (found != input.end()) return found - input.begin();
    return axis < sample_dims ? -1 : std::ranges::find_if(input, is_spare) - input.begin();
  };
  Shape axes = Shape::filled(names.size(), 0);
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, {}, place);
  return axes;
}

}  // namespace

bool are_at_same_places(const Signature::Axis& a, const Signature::Axis& b) {
  const auto is_alike = [](double x, double y) {
    return x == y || static_cast<float>(x) == y || x == static_cast<float>(y);
  };
  if (!a.labels.empty() && !b.labels.empty() && a.labels != b.labels) return false;
  if (a.coordinates.empty() || b.coordinates.empty()) return true;
  return std::ranges::equal(a.coordinates, b.coordinates, is_alike) &&
         !are_other_units(a.units, b.units);
}

std::string unnamed_axis(const Field& field, std::size_t axis) {
  return fmt::format("{}_axis_{}", field.target.empty() ? field.name : field.target, axis + 1);
}

NetcdfOutput::NetcdfOutput(const std::string& path, InputGrid grid,
                           const std::vector<Field>& inputs, const std::vector<Array>& arrays,
                           Config attributes)
    : grid_(std::move(grid)) {
  // Names that NetCDF takes as they are come first, so that no other takes their place.
  std::set<std::string> variables;
  const auto take = [&](const std::string& name) {
    return std::ranges::count(grid_.sample_dims(), name) == 0 && variables.insert(name).second;
  };
  for (const Array& array : arrays) {
    const std::string& name = array.field.name;
    if (name == netcdf_name(name) && take(name)) placements_[name].name = name;
  }
  for (const Array& array : arrays) {
    std::string& name = placements_[array.field.name].name;
    for (std::size_t i = 0; name.empty(); ++i) {
      if (const std::string next = numbered(netcdf_name(array.field.name), i); take(next))
        name = next;
    }
  }

  OutputDimensions dimensions(grid_, inputs, variables);
  io::NetcdfHeader header{.attributes = std::move(attributes.set("source", "glia predict"))};
  for (const auto& [field, type, given] : arrays) {
    Placement& placement = placements_[field.name];
    const std::int64_t rows = type.shape[0];
    placement.is_on_grid = field.rows == inputs[0].rows && rows == grid_.sizes().numel();
    Names names = placement.is_on_grid
                      ? grid_.sample_dims()
                      : Names{dimensions.own({field.rows.empty() ? "file" : field.rows}, rows)};
    Shape sizes = placement.is_on_grid ? grid_.sizes() : Shape{rows};
    const std::size_t sample_dims = names.size();
    std::ranges::move(dimensions.of_sample(field, sample_shape(type.shape)),
                      std::back_inserter(names));
    for (const std::int64_t size : sample_shape(type.shape)) sizes.push_back(size);
    placement.axes = in_order_of(grid_.order(), names, sample_dims);

    io::NetcdfHeader::Variable variable{
        placement.name, {{}, type.dtype}, {}, output_attributes(field, given)};
    for (const std::int64_t axis : placement.axes) {
      variable.type.shape.push_back(sizes[axis]);
      variable.dimensions.push_back(names[axis]);
    }
    if (is_floating(type.dtype)) variable.attributes.set("_FillValue", netcdf_fill);
    if (placement.name != field.name) variable.attributes.set("long_name", field.name);
    header.variables.push_back(std::move(variable));
  }
  const TensorMap own = dimensions.add_own_coordinates(header);
  grid_.add_coordinates(dimensions.of_grid, header);
  file_ = std::make_unique<io::NetcdfWriter>(path, std::move(header));
  grid_.write_coordinates(*file_);
  for (const auto& [name, values] : own) file_->write(name, {0}, values);
}

void NetcdfOutput::write(const std::string& name, std::int64_t first, const Tensor& rows) {
  const Placement& placement = placements_.at(name);
  for (std::int64_t done = 0; done < rows.size(0);) {
    const std::int64_t rest = rows.size(0) - done;
    io::Box box =
        placement.is_on_grid ? grid_.box_at(first + done, rest) : io::Box{{first + done}, {rest}};
    const std::int64_t begin = std::exchange(done, done + box.size.numel());
    for (const std::int64_t size : sample_shape(rows)) {
      box.start.push_back(0);
      box.size.push_back(size);
    }
    Shape start;
    for (const std::int64_t axis : placement.axes) start.push_back(box.start[axis]);
    file_->write(placement.name, start,
                 permute(reshape(slice(rows, 0, begin, done), box.size), placement.axes));
  }
}

}  // namespace glia::serve
