// NetCDF-4 is HDF5 in which each dimension is a dimension scale.
#include "io/elements.hpp"
#include "io/hdf5/sparse_image.hpp"

#include <hdf5_hl.h>

#include <algorithm>
#include <set>

namespace glia::io {
namespace {

Handle space_of_shape(const Shape& shape) {
  const std::vector<hsize_t> sizes(shape.begin(), shape.end());
  return Handle(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr));
}

Handle text_type(std::size_t size, H5T_cset_t encoding = H5T_CSET_UTF8) {
  Handle type(H5Tcopy(H5T_C_S1));
  H5Tset_size(type, size);
  H5Tset_cset(type, encoding);
  return type;
}

/// The conventions want these in the type of their variable.
bool has_type_of_variable(const std::string& attribute) {
  return attribute == "_FillValue" || attribute == "missing_value" || attribute == "actual_range" ||
         attribute.starts_with("valid_") || attribute.starts_with("flag_");
}

/// A data set or the file, to which a header's parts are added.
struct NetcdfObject {
  void check(hid_t status) const {
    if (status < 0) fail("{} cannot be written: {}", origin, hdf5_fault());
  }

  void add_attribute(const std::string& name, hid_t type, const Shape& shape, hid_t in_memory,
                     const void* values) const {
    const Handle attribute(
        H5Acreate2(id, name.c_str(), type, space_of_shape(shape), H5P_DEFAULT, H5P_DEFAULT));
    check(attribute);
    check(H5Awrite(attribute, in_memory, values));
  }

  void add_attribute(const std::string& name, const Config& value) const {
    using enum Config::Kind;
    if (value.kind() == text) {
      const auto letters = value.as<std::string>();
      const Handle type = text_type(std::max<std::size_t>(letters.size(), 1), H5T_CSET_ASCII);
      return add_attribute(name, type, {}, type, letters.c_str());
    }
    const std::vector<Config> items = value.kind() == list ? value.items() : std::vector(1, value);
    std::vector<std::string> texts;
    std::vector<const char*> pointers;
    std::vector<double> reals;
    std::vector<std::int64_t> integers;
    texts.reserve(items.size());
    for (const Config& item : items) {
      if (item.kind() == text)
        pointers.push_back(texts.emplace_back(item.as<std::string>()).c_str());
      if (item.kind() == integer) integers.push_back(item.as<std::int64_t>());
      if (item.kind() == integer || item.kind() == real) reals.push_back(item.as<double>());
    }
    const Shape count{std::ssize(items)};
    if (items.empty() || std::max(texts.size(), reals.size()) < items.size()) {
      fail<InputError>("{}: the attribute '{}' is {}, and not one or more texts or numbers", origin,
                       name, to_string(value));
    }
    if (!texts.empty()) {
      const Handle type = text_type(H5T_VARIABLE);
      return add_attribute(name, type, count, type, static_cast<const void*>(pointers.data()));
    }
    const bool is_whole = integers.size() == items.size();
    const bool is_short = std::ranges::all_of(integers, std::in_range<std::int32_t, std::int64_t>);
    const hid_t type = number_type >= 0 && has_type_of_variable(name) ? number_type
                       : is_whole ? (is_short ? H5T_NATIVE_INT32 : H5T_NATIVE_INT64)
                                  : H5T_NATIVE_DOUBLE;
    is_whole ? add_attribute(name, type, count, H5T_NATIVE_INT64, integers.data())
             : add_attribute(name, type, count, H5T_NATIVE_DOUBLE, reals.data());
  }

  void add_attributes(const Config& table) const {
    if (table.kind() != Config::Kind::null && table.kind() != Config::Kind::table)
      fail<InputError>("{}: the attributes are {}, and not a table", origin, to_string(table));
    for (const std::string& name : table.keys()) add_attribute(name, table[name]);
  }

  Handle id;
  std::string origin;
  /// Of a variable that holds numbers.
  hid_t number_type = H5I_INVALID_HID;
};

/// With room for its numbers unless it is only a dimension, and with its texts.
NetcdfObject add_data_set(hid_t file, const NetcdfHeader::Variable& variable, bool has_elements,
                          const std::string& path) {
  NetcdfObject set{Handle(), fmt::format("{}: '{}'", path, variable.name)};
  const Handle creation(H5Pcreate(H5P_DATASET_CREATE)), texts = text_type(H5T_VARIABLE);
  H5Pset_obj_track_times(creation, false);
  H5Pset_attr_creation_order(creation, H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED);
  if (!variable.texts) {
    set.number_type = native_type(encoding_of(variable.type.dtype).npy);
    H5Pset_alloc_time(creation, has_elements ? H5D_ALLOC_TIME_EARLY : H5D_ALLOC_TIME_LATE);
    H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER);
    if (const Config* given = variable.attributes.find("_FillValue")) {
      const auto fill = given->as<double>();
      H5Pset_fill_value(creation, H5T_NATIVE_DOUBLE, &fill);
    }
  }
  set.id =
      Handle(H5Dcreate2(file, variable.name.c_str(), variable.texts ? texts : set.number_type,
                        space_of_shape(variable.type.shape), H5P_DEFAULT, creation, H5P_DEFAULT));
  set.check(set.id);
  if (variable.texts && !variable.texts->empty()) {
    std::vector<const char*> pointers(variable.texts->size());
    std::ranges::transform(*variable.texts, pointers.begin(), &std::string::c_str);
    set.check(H5Dwrite(set.id, texts, H5S_ALL, H5S_ALL, H5P_DEFAULT,
                       static_cast<const void*>(pointers.data())));
  }
  set.add_attributes(variable.attributes);
  return set;
}

/// Returns where the numbers of each variable go.
std::vector<std::uint64_t> add_variables(hid_t file, const NetcdfHeader& header,
                                         const std::string& path) {
  std::vector<std::uint64_t> offsets;
  std::map<std::string, NetcdfObject> sets;
  for (const NetcdfHeader::Variable& variable : header.variables) {
    const NetcdfObject& set = sets[variable.name] = add_data_set(file, variable, true, path);
    offsets.push_back(H5Dget_offset(set.id));
  }
  std::set<std::string> scales;
  for (const NetcdfHeader::Variable& variable : header.variables) {
    for (std::size_t axis = 0; axis < variable.dimensions.size(); ++axis) {
      const std::string& name = variable.dimensions[axis];
      NetcdfObject& scale = sets[name];
      if (const int number = static_cast<int>(scales.size()); scales.insert(name).second) {
        const std::int64_t size = variable.type.shape[axis];
        std::string label = name;
        if (!scale.id.is_open()) {
          scale = add_data_set(file, {name, {{size}, DType::float32}}, false, path);
          label = fmt::format("This is a netCDF dimension but not a netCDF variable.{:10}", size);
        }
        scale.check(H5DSset_scale(scale.id, label.c_str()));
        scale.add_attribute("_Netcdf4Dimid", H5T_NATIVE_INT, {}, H5T_NATIVE_INT, &number);
      }
      const NetcdfObject& set = sets[variable.name];
      if (name != variable.name) set.check(H5DSattach_scale(set.id, scale.id, axis));
    }
  }
  return offsets;
}

}  // namespace

NetcdfLayout lay_out_netcdf(const NetcdfHeader& header, const std::string& path) {
  NetcdfLayout layout;
  layout.metadata = sparse_image(path, [&](hid_t file) {
    const NetcdfObject root{Handle(H5Gopen2(file, "/", H5P_DEFAULT)), path};
    root.add_attribute("_NCProperties", fmt::format("version=2,glia=1,hdf5={}.{}.{}", H5_VERS_MAJOR,
                                                    H5_VERS_MINOR, H5_VERS_RELEASE));
    root.add_attributes(header.attributes);
    layout.offsets = add_variables(file, header, path);
  });
  return layout;
}

}  // namespace glia::io
