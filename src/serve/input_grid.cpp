#include "serve/input_grid.hpp"

#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "io/text.hpp"
#include "signature/dates.hpp"
#include "signature/units.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <sstream>

namespace glia::serve {
namespace {

std::string text_among(const Config& attributes, const char* name) {
  const Config* found = attributes.find(name);
  return found != nullptr && found->kind() == Config::Kind::text ? found->as<std::string>() : "";
}

std::string leaf_name(const std::string& path) {
  return netcdf_name(path.substr(path.rfind('/') + 1));
}

Names netcdf_names(Names names) {
  for (std::string& name : names) name = netcdf_name(name);
  return names;
}

/// Without those that say how the numbers were stored, or that name what is not copied.
Config lasting_attributes(const Config& attributes) {
  const std::set<std::string> spent{"scale_factor",  "add_offset",         "missing_value",
                                    "actual_range",  "formula_terms",      "coordinates",
                                    "cell_measures", "grid_mapping",       "bounds",
                                    "climatology",   "ancillary_variables"};
  Config kept = Config::table();
  for (const std::string& key : attributes.keys()) {
    if (io::is_netcdf_name(key) && key[0] != '_' && !key.starts_with("valid_") &&
        !spent.contains(key))
      kept.set(key, attributes[key]);
  }
  return kept;
}

bool has_dimension(const io::NetcdfHeader::Variable& variable, const std::string& name) {
  return std::ranges::count(variable.dimensions, name) > 0;
}

bool is_of_dimension(const io::NetcdfHeader::Variable& variable) {
  return variable.dimensions == Names{variable.name};
}

/// Whether its name is free, and its dimensions have the sizes that they have there.
bool fits_in(const io::NetcdfHeader& header, const io::NetcdfHeader::Variable& added) {
  return std::ranges::all_of(header.variables, [&](const io::NetcdfHeader::Variable& other) {
    for (std::size_t i = 0; i < added.dimensions.size(); ++i) {
      const Names& names = other.dimensions;
      const std::size_t axis = std::ranges::find(names, added.dimensions[i]) - names.begin();
      if (axis < names.size() && other.type.shape[axis] != added.type.shape[i]) return false;
    }
    return other.name != added.name &&
           (is_of_dimension(added) || !has_dimension(other, added.name)) &&
           (is_of_dimension(other) || !has_dimension(added, other.name));
  });
}

Signature::Axis read_dimension(const GridFile& source, const std::string& array, std::size_t axis) {
  const io::ArrayFile& file = *source.file;
  const io::ArrayInfo info = file.info(array);
  const auto& [numbers, texts] = axis < info.labels.size() ? info.labels[axis] : io::AxisLabels();
  Signature::Axis found{info.dimensions[axis]};
  if (!texts.empty()) found.labels = file.read_texts(texts, 0, info.shape[axis]);
  if (numbers.empty()) return found;
  found.coordinates = file.read_whole(numbers).to(DType::float64).to_vector<double>();
  found.units = file.info(numbers).units;
  return found;
}

/// The first sample dimension in which two files differ, or else the first of all.
std::size_t dimension_to_join(const GridFile& a, const GridFile& b) {
  for (std::size_t i = 0; a.sizes.size() > 1 && i < a.sizes.size(); ++i) {
    const auto positions = [&](const GridFile& each) {
      const std::string array = each.variable.empty() ? each.sample_dims[i] : each.variable;
      if (std::ranges::count(each.file->names(), array) == 0) return Signature::Axis();
      const Names all = each.file->info(array).dimensions;
      const std::size_t axis = std::ranges::find(all, each.sample_dims[i]) - all.begin();
      return axis < all.size() ? read_dimension(each, array, axis) : Signature::Axis();
    };
    if (a.sizes[i] != b.sizes[i]) return i;
    const Signature::Axis own = positions(a), other = positions(b);
    const auto is_alike = [](double x, double y) {
      return x == y || std::abs(x - y) < 1e-7 * std::abs(x);
    };
    const bool are_times = seconds_in(own.units) > 0;
    if (own.labels != other.labels || (are_times && own.units != other.units) ||
        !(are_times ? own.coordinates == other.coordinates
                    : std::ranges::equal(own.coordinates, other.coordinates, is_alike)))
      return i;
  }
  return 0;
}

}  // namespace

std::string netcdf_name(std::string name) {
  constexpr std::size_t longest = 200;
  name.resize(std::min(name.size(), longest));
  const bool is_unicode = io::is_utf8(name);
  for (char& letter : name) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte < ' ' || byte == '/' || byte == 127) letter = '_';
    if (byte > 127 && !is_unicode) letter = '?';
  }
  return name == "." ? "_" : name;
}

InputGrid::InputGrid(std::vector<GridFile> files, std::int64_t samples,
                     const std::string& plain_name)
    : files_(std::move(files)), sample_dims_{plain_name}, sizes_{samples}, starts_{0, samples} {
  if (files_.empty()) return;
  const GridFile& leader = files_[0];
  for (const GridFile& each : files_) {
    if (each.sample_dims == leader.sample_dims) continue;
    refuse(*each.file,
           fmt::format("its samples lie along [{}], and not [{}]",
                       fmt::join(each.sample_dims, ", "), fmt::join(leader.sample_dims, ", ")));
  }
  if (!leader.sample_dims.empty())
    std::tie(sample_dims_, sizes_) = std::pair(netcdf_names(leader.sample_dims), leader.sizes);
  if (files_.size() > 1) joined_ = dimension_to_join(leader, files_[1]);
  starts_ = {0};
  for (const GridFile& each : files_) {
    for (std::size_t i = 0; i < each.sizes.size(); ++i) {
      if (i == joined_ || each.sizes[i] == sizes_[i]) continue;
      refuse(*each.file, fmt::format("its '{}' has the size {}, and not {}", sample_dims_[i],
                                     each.sizes[i], sizes_[i]));
    }
    starts_.push_back(starts_.back() + (each.sizes.empty() ? 1 : each.sizes[joined_]));
  }
  sizes_[joined_] = starts_.back();
  survey();
}

InputGrid::InputGrid(GridFile start, LabelledArray times)
    : files_{std::move(start)},
      sample_dims_{times.name},
      sizes_{times.values.numel()},
      starts_{0, sizes_[0]},
      times_(std::move(times)) {
  for (std::size_t i = 0; i < files_[0].sizes.size(); ++i) {
    if (files_[0].sample_dims[i] == times_.name) continue;
    sample_dims_.push_back(netcdf_name(files_[0].sample_dims[i]));
    sizes_.push_back(files_[0].sizes[i]);
  }
  survey();
}

/// A variable sees those of its own group, and of the groups around it.
std::string InputGrid::resolve(const std::string& name) const {
  if (name.empty() || name[0] == '/') return name.substr(name.empty() ? 0 : 1);
  std::filesystem::path group = files_[0].variable;
  while (!group.empty() && !first().annotations((group = group.parent_path()) / name)) {
  }
  return group / name;
}

void InputGrid::survey() {
  const std::string& input = files_[0].variable;
  if (!input.empty()) {
    const io::ArrayInfo array = first().info(input);
    order_ = netcdf_names(array.dimensions);
    for (std::size_t axis = 0; axis < order_.size(); ++axis) {
      dimensions_.try_emplace(order_[axis], input, axis);
      if (axis < array.labels.size() && !array.labels[axis].numbers.empty())
        candidates_.emplace(array.labels[axis].numbers, order_[axis]);
    }
  }
  for (const std::string& name : first().names()) {
    const std::optional<io::Annotations> found = first().annotations(name);
    if (!found || !input.starts_with(name.substr(0, name.rfind('/') + 1))) continue;
    for (std::size_t axis = 0; const std::string& dimension : found->dimensions) {
      dimensions_.try_emplace(netcdf_name(dimension), name, axis++);
      candidates_.emplace(resolve(dimension), "");
    }
    std::istringstream listed(text_among(found->attributes, "coordinates"));
    for (std::string other; listed >> other;) candidates_.emplace(resolve(other), "");
    // Models on unstructured grids often do not list their latitudes and longitudes.
    const std::string units = usual_spelling(text_among(found->attributes, "units"));
    if (units == "degrees_north" || units == "degrees_east") candidates_.emplace(name, "");
    if (name == input) grid_mapping_ = resolve(text_among(found->attributes, "grid_mapping"));
  }
  // A file of one time may not list it either.
  candidates_.emplace(resolve("time"), "");
}

io::Box InputGrid::box_at(std::int64_t first, std::int64_t most) const {
  io::Box box{Shape::filled(sizes_.size(), 0), sizes_};
  box.size[joined_] = 1;
  const std::int64_t slice = box.size.numel();
  const auto end = std::ranges::upper_bound(starts_, first / slice);
  box.start[joined_] = end[-1];
  box.size[joined_] = end[0] - end[-1];
  first -= end[-1] * slice;
  std::int64_t stride = box.size.numel();
  for (std::size_t i = 0;; ++i) {
    const std::int64_t length = box.size[i], position = first / (stride /= length) % length;
    box.start[i] += position;
    box.size[i] = 1;
    if (first % stride != 0 || most < stride) continue;
    box.size[i] = std::min(most / stride, length - position);
    return box;
  }
}

std::optional<std::pair<std::int64_t, Signature::Axis>> InputGrid::find_axis(
    const std::string& name) const {
  const auto found = dimensions_.find(name);
  if (found == dimensions_.end() || std::ranges::count(sample_dims_, name) > 0) return {};
  const auto& [array, axis] = found->second;
  return std::pair(first().info(array).shape[axis], read_dimension(files_[0], array, axis));
}

std::optional<InputGrid::Coordinate> InputGrid::describe(const std::string& stored,
                                                         const std::string& parent) const {
  std::optional<io::Annotations> found = first().annotations(stored);
  if (const auto scale = candidates_.find(stored);
      !found && scale != candidates_.end() && !scale->second.empty()) {
    found = {{scale->second}};
    if (const std::string units = first().info(stored).units; !units.empty())
      found->attributes.set("units", units);
  }
  if (!found) return {};
  Coordinate coordinate{
      stored, parent, {leaf_name(stored), {}, netcdf_names(found->dimensions), found->attributes}};
  io::NetcdfHeader::Variable& variable = coordinate.variable;
  if (found->has_numbers) {
    const io::ArrayInfo array = first().info(stored);
    variable.type = {array.shape, array.dtype};
    if (array.shape.size() != variable.dimensions.size()) return {};
    return coordinate;
  }
  if (variable.dimensions.size() != 1 || !dimensions_.contains(variable.dimensions[0])) return {};
  const auto& [array, axis] = dimensions_.at(variable.dimensions[0]);
  variable.type.shape = {first().info(array).shape[axis]};
  variable.texts = first().read_texts(stored, 0, variable.type.shape[0]);
  if (std::ssize(*variable.texts) != variable.type.shape[0]) return {};
  return coordinate;
}

/// Null if the header cannot take it.
io::NetcdfHeader::Variable* InputGrid::declare(Coordinate coordinate, io::NetcdfHeader& header) {
  io::NetcdfHeader::Variable& variable = coordinate.variable;
  if (has_dimension(variable, times_.name)) return nullptr;
  join(coordinate);
  if (!fits_in(header, variable)) return nullptr;
  variable.attributes = lasting_attributes(variable.attributes);
  header.variables.push_back(variable);
  coordinates_.push_back(std::move(coordinate));
  return &header.variables.back();
}

void InputGrid::declare_bounds(const Coordinate& coordinate, io::NetcdfHeader& header) {
  const std::size_t position = header.variables.size() - 1;
  for (const char* key : {"bounds", "climatology"}) {
    const std::string name = resolve(text_among(coordinate.variable.attributes, key));
    const std::optional<Coordinate> cells = describe(name, coordinate.stored);
    if (cells && declare(*cells, header) != nullptr)
      header.variables[position].attributes.set(key, cells->variable.name);
  }
}

void InputGrid::add_coordinates(const std::set<std::string>& dimensions, io::NetcdfHeader& header) {
  if (files_.empty()) return;
  std::vector<io::NetcdfHeader::Variable>& variables = header.variables;
  const std::size_t outputs = variables.size();
  // Adds a name to an attribute of each output that has all these dimensions.
  const auto mention = [&](const char* key, const std::string& name, const Names& along) {
    for (io::NetcdfHeader::Variable& output : std::span(variables).first(outputs)) {
      const auto has = [&](const std::string& each) { return has_dimension(output, each); };
      if (is_of_dimension(output) || !std::ranges::all_of(along, has)) continue;
      const std::string earlier = text_among(output.attributes, key);
      output.attributes.set(key, earlier.empty() ? name : fmt::format("{} {}", earlier, name));
    }
  };
  const auto is_used = [&](const std::string& name) { return dimensions.contains(name); };
  if (times_.values.defined())
    variables.push_back({times_.name, times_.values.type(), {times_.name}, times_.attributes});
  for (const auto& candidate : candidates_) {
    const std::optional<Coordinate> found = describe(candidate.first, candidate.first);
    if (!found || !std::ranges::all_of(found->variable.dimensions, is_used)) continue;
    // Any other single number, such as a height of 2 m, describes an input and not the outputs.
    const std::string units = text_among(found->variable.attributes, "units");
    const bool is_date_of_outputs = step_of(units) != units && !times_.values.defined();
    if (found->variable.dimensions.empty() && !is_date_of_outputs) continue;
    const io::NetcdfHeader::Variable* added = declare(*found, header);
    if (added == nullptr) continue;
    if (!is_of_dimension(*added)) mention("coordinates", added->name, added->dimensions);
    declare_bounds(*found, header);
  }
  if (const auto found = first().annotations(grid_mapping_)) {
    const io::NetcdfHeader::Variable mapping{
        leaf_name(grid_mapping_), {{}, DType::int32}, {}, lasting_attributes(found->attributes)};
    has_grid_mapping_ = fits_in(header, mapping);
    if (has_grid_mapping_) mention("grid_mapping", variables.emplace_back(mapping).name, {});
  }
  std::rotate(variables.begin(), variables.begin() + outputs, variables.end());
}

/// Extends a coordinate of the first file through the others, or requires that they have the same.
void InputGrid::join(Coordinate& coordinate) const {
  if (files_.size() == 1) return;
  io::NetcdfHeader::Variable& variable = coordinate.variable;
  const Names stored_dims = variable.dimensions;
  const Shape stored_shape = variable.type.shape;
  const std::size_t axis = std::ranges::find(stored_dims, joined_dim()) - stored_dims.begin();
  if (axis < stored_dims.size()) {
    coordinate.joined_axis = axis;
    variable.type.shape[axis] = sizes_[joined_];
  } else if (const auto parent = describe(coordinate.parent, "");
             parent && parent->variable.dimensions.empty()) {
    // Each file has one date.
    coordinate.joined_axis = 0;
    variable.dimensions.insert(variable.dimensions.begin(), joined_dim());
    variable.type.shape.insert(0, sizes_[joined_]);
  }
  for (std::size_t i = 1; i < files_.size(); ++i) {
    const io::ArrayFile& file = *files_[i].file;
    const std::string& name = coordinate.stored;
    Shape shape = stored_shape;
    if (axis < shape.size()) shape[axis] = starts_[i + 1] - starts_[i];
    const std::optional<io::Annotations> found = file.annotations(name);
    const bool has_numbers = std::ranges::count(file.names(), name) > 0;
    if (variable.texts ? !found || has_numbers : !has_numbers || file.info(name).shape != shape)
      refuse(file, fmt::format("it has no coordinate '{}' of the shape {}", name, shape));
    if (found && netcdf_names(found->dimensions) != stored_dims)
      refuse(file, fmt::format("its '{}' has other dimensions", name));
    bool is_same = true;
    if (variable.texts) {
      const Names texts = file.read_texts(name, 0, shape[0]);
      is_same = texts == *variable.texts;
      if (coordinate.joined_axis) std::ranges::copy(texts, std::back_inserter(*variable.texts));
    } else if (const io::ArrayInfo array = file.info(name); coordinate.joined_axis) {
      if (array.dtype != variable.type.dtype ||
          file.info(coordinate.parent).units != first().info(coordinate.parent).units)
        variable.type.dtype = DType::float64;
    } else {
      // One file may have in float32 what the other has in float64.
      const double rounding = array.dtype == variable.type.dtype ? 1e-12 : 1e-7;
      io::for_each_box(array, [&](const io::Box& box) {
        const Tensor own = read(coordinate, file, box).to(DType::float64);
        const Tensor other = first().read(name, box).to(DType::float64);
        is_same = is_same && all(logical_or(abs(own - other) <= rounding * abs(other),
                                            logical_and(isnan(own), isnan(other))))
                                 .item<bool>();
      });
    }
    if (!is_same && !coordinate.joined_axis)
      refuse(file, fmt::format("its '{}' has other values", name));
  }
}

/// In the units of the first file.
Tensor InputGrid::read(const Coordinate& coordinate, const io::ArrayFile& file,
                       const io::Box& box) const {
  Tensor values = file.read(coordinate.stored, box);
  const io::ArrayInfo own = file.info(coordinate.parent), wanted = first().info(coordinate.parent);
  if (own.units == wanted.units && own.calendar == wanted.calendar) return values;
  const auto from = TimeScale::of(own.units, own.calendar);
  const auto to = TimeScale::of(wanted.units, wanted.calendar);
  if (from && to && from->has_calendar_of(*to)) {
    values = values.to(DType::float64);
    for (double& time : values.write<double>()) time = from->on(*to, time);
  } else if (own.calendar != wanted.calendar) {
    refuse(file, fmt::format("its '{}' has the calendar '{}', and not '{}'", coordinate.parent,
                             own.calendar.empty() ? "standard" : own.calendar,
                             wanted.calendar.empty() ? "standard" : wanted.calendar));
  } else if (are_other_units(own.units, wanted.units) || from || to ||
             step_of(own.units) != own.units) {
    refuse(file, fmt::format("its '{}' is in '{}', and not in '{}'", coordinate.parent, own.units,
                             wanted.units));
  }
  return values;
}

void InputGrid::write_coordinates(io::NetcdfWriter& writer) const {
  if (times_.values.defined()) writer.write(times_.name, {0}, times_.values);
  if (has_grid_mapping_) writer.write(leaf_name(grid_mapping_), {}, zeros({}, DType::int32));
  for (std::size_t i = 0; i < files_.size(); ++i) {
    const io::ArrayFile& file = *files_[i].file;
    for (const Coordinate& coordinate : coordinates_) {
      if (coordinate.variable.texts || (i > 0 && !coordinate.joined_axis)) continue;
      io::for_each_box(file.info(coordinate.stored), [&](const io::Box& box) {
        Tensor values = read(coordinate, file, box);
        Shape start = box.start;
        if (start.size() < coordinate.variable.dimensions.size()) {
          start.insert(0, 0);
          values = broadcast_to(values, with_batch_axis(box.size, starts_[i + 1] - starts_[i]));
        }
        if (coordinate.joined_axis) start[*coordinate.joined_axis] += starts_[i];
        writer.write(coordinate.variable.name, start, values);
      });
    }
    file.require_unchanged();
  }
}

void InputGrid::refuse(const io::ArrayFile& file, const std::string& cause) const {
  fail<InputError>("{} cannot follow {} in one NetCDF file, as {}; predict these files apart",
                   file.path(), first().path(), cause);
}

}  // namespace glia::serve
