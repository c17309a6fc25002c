#include "io/hdf5/data_set.hpp"

#include <hdf5_hl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <sstream>

namespace glia::io {
namespace {

/// The path of every link, in the order of the names.
std::vector<std::string> list_links(hid_t file, const std::string& path) {
  std::vector<std::string> links;
  const auto note = [](hid_t, const char* name, const H5L_info_t*, void* list) -> herr_t {
    static_cast<std::vector<std::string>*>(list)->emplace_back(name);
    return std::ranges::count(std::string_view(name), '/') > max_group_depth ? 1 : 0;
  };
  const herr_t status = H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, note, &links);
  if (status < 0) fail<InputError>("{}: the file is damaged: {}", path, hdf5_fault());
  if (status > 0) {
    fail<InputError>("{}: its groups are nested more than {} deep", path, max_group_depth);
  }
  return links;
}

/// Null unless the type is a number.
const Encoding* encoding_for(hid_t type) {
  const std::size_t size = H5Tget_size(type);
  switch (H5Tget_class(type)) {
    case H5T_FLOAT:
      return npy_encoding(size <= sizeof(float) ? "f4" : "f8");
    case H5T_INTEGER:
      return npy_encoding(fmt::format("{}{}", H5Tget_sign(type) == H5T_SGN_NONE ? 'u' : 'i', size));
    case H5T_ENUM:
      // This is how h5py stores bool.
      if (size == 1 && H5Tget_member_index(type, "TRUE") >= 0) return npy_encoding("b1");
      return encoding_for(Handle(H5Tget_super(type)));
    default:
      return nullptr;
  }
}

std::string read_text(hid_t attribute, hid_t type) {
  if (H5Tis_variable_str(type) <= 0) {
    std::string text(H5Tget_size(type), '\0');
    H5Aread(attribute, type, text.data());
    return text;
  }
  char* text = nullptr;
  H5Aread(attribute, type, static_cast<void*>(&text));
  const std::unique_ptr<char, herr_t (*)(void*)> owner(text, H5free_memory);
  return text != nullptr ? text : "";
}

Attribute read_attribute(hid_t dataset, const char* name) {
  if (H5Aexists(dataset, name) <= 0) return {};
  const Handle attribute(H5Aopen(dataset, name, H5P_DEFAULT));
  const Handle type(H5Aget_type(attribute));
  const hssize_t count = H5Sget_simple_extent_npoints(Handle(H5Aget_space(attribute)));
  if (count <= 0 || count > H5Aget_storage_size(attribute)) return {};
  if (count == 1 && H5Tget_class(type) == H5T_STRING)
    return text_attribute(read_text(attribute, type));
  const Encoding* encoding = encoding_for(type);
  if (encoding == nullptr) return {};
  Attribute found{std::vector<double>(count), encoding->dtype};
  return H5Aread(attribute, H5T_NATIVE_DOUBLE, found.values.data()) < 0 ? Attribute() : found;
}

/// Whether a link that gives no data set hides one, unlike a group or a soft link to nothing.
bool hides_data(hid_t file, const char* name) {
  if (Handle(H5Gopen2(file, name, H5P_DEFAULT)).is_open()) return false;
  if (Handle(H5Topen2(file, name, H5P_DEFAULT)).is_open()) return false;
  H5L_info_t link{};
  H5Lget_info(file, name, &link, H5P_DEFAULT);
  return link.type != H5L_TYPE_SOFT || H5Oexists_by_name(file, name, H5P_DEFAULT) > 0;
}

/// The box around what a mapping takes from its source.
Box taken_part(hid_t selection, const Shape& shape) {
  Box box{Shape::filled(shape.size(), 0), shape};
  std::array<hsize_t, H5S_MAX_RANK> first{}, last{};
  if (H5Sget_select_type(selection) != H5S_SEL_HYPERSLABS ||
      H5Sget_select_bounds(selection, first.data(), last.data()) < 0)
    return box;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const auto within = [&](hsize_t index) { return std::min<hsize_t>(index, shape[axis] - 1); };
    box.start[axis] = static_cast<std::int64_t>(within(first[axis]));
    box.size[axis] = static_cast<std::int64_t>(within(last[axis]) + 1 - within(first[axis]));
  }
  return box;
}

/// HDF5 gives fill values for the parts of a virtual data set whose sources it does not find, or
/// that those lack.
void require_sources(hid_t dataset, const std::filesystem::path& file, const std::string& origin) {
  const Handle creation(H5Dget_create_plist(dataset));
  std::size_t count = 0;
  if (H5Pget_layout(creation) != H5D_VIRTUAL || std::getenv("HDF5_VDS_PREFIX") != nullptr) return;
  H5Pget_virtual_count(creation, &count);
  for (std::size_t i = 0; i < count; ++i) {
    std::array<char, longest_name> file_name{}, name{};
    H5Pget_virtual_filename(creation, i, file_name.data(), file_name.size());
    H5Pget_virtual_dsetname(creation, i, name.data(), name.size());
    const std::filesystem::path source = file_name.data();
    // With "%b", the names stand for as many sources as there are.
    if ((source.string() + name.data()).find("%b") != std::string::npos) continue;
    const std::array places{source == "." ? file : file.parent_path() / source,
                            file.parent_path() / source.filename(), source};
    const auto is_there = [](const auto& place) { return access(place.c_str(), R_OK) == 0; };
    const auto* const place = std::ranges::find_if(places, is_there);
    const std::string taking = fmt::format("{} takes its values from '{}' in '{}', which", origin,
                                           name.data(), source.string());
    if (place == places.end()) fail<InputError>("{} cannot be read", taking);
    const DataSet values(*open_for_reading(*place, source), name.data(), taking);
    if (values.has_own_fill() || !values.has_gaps()) continue;
    values.for_each_gap(
        taken_part(Handle(H5Pget_virtual_srcspace(creation, i)), values.shape()),
        [&](const Box& /*gap*/) { fail<InputError>("{} was not written in full", taking); });
  }
}

/// The path of an axis' first scale, or nothing.
std::string scale_of(hid_t dataset, unsigned axis) {
  std::array<char, longest_name> text{};
  const auto take_name = [](hid_t, unsigned, hid_t scale, void* out) -> herr_t {
    H5Iget_name(scale, static_cast<char*>(out), longest_name);
    return 1;
  };
  if (H5DSget_num_scales(dataset, axis) > 0) {
    H5DSiterate_scales(dataset, axis, nullptr, take_name, text.data());
  }
  return std::filesystem::path(text.data()).relative_path();
}

/// An axis' label, or else the name of its scale.
std::string dimension_name(hid_t dataset, unsigned axis) {
  std::array<char, longest_name> text{};
  if (H5DSget_label(dataset, axis, text.data(), text.size()) > 0) return text.data();
  return std::filesystem::path(scale_of(dataset, axis)).filename();
}

class Hdf5File final : public ArrayFile {
 public:
  explicit Hdf5File(const std::string& file) : ArrayFile(file) {
    const LibraryLock lock;
    const std::shared_ptr<Handle> opened = open();
    for (const std::string& name : list_links(*opened, path())) {
      const Handle dataset(H5Dopen2(*opened, name.c_str(), H5P_DEFAULT));
      if (!dataset.is_open()) {
        // Its first use then says what is wrong.
        if (hides_data(*opened, name.c_str())) add_names({name});
        continue;
      }
      if (encoding_for(Handle(H5Dget_type(dataset))) == nullptr) continue;
      if (H5Sget_simple_extent_type(Handle(H5Dget_space(dataset))) == H5S_NULL) continue;
      add_names({name});
      if (H5DSis_scale(dataset) > 0) coordinates_.insert(name);
      std::istringstream others(read_attribute(dataset, "coordinates").text);
      for (std::string other; others >> other;)
        coordinates_.insert(std::filesystem::path(name).replace_filename(other).relative_path());
    }
  }

  ArrayInfo info(const std::string& name) const override {
    const LibraryLock lock;
    const DataSet dataset(*open(), name, origin(name));
    ArrayInfo found{
        .shape = dataset.shape(),
        .dtype = decoding_of(dataset, name).packing.dtype(),
        .chunk = dataset.chunk(),
        .units = units_from([&](const char* key) { return read_attribute(dataset, key); }),
        .calendar = read_attribute(dataset, "calendar").text.c_str()};
    for (unsigned axis = 0; axis < found.shape.size(); ++axis) {
      found.dimensions.push_back(dimension_name(dataset, axis));
      const std::string scale = scale_of(dataset, axis);
      const bool is_listed = !scale.empty() && std::ranges::count(names(), scale) > 0;
      found.labels.push_back({is_listed ? scale : ""});
    }
    return found;
  }

  Tensor read(const std::string& name, const Box& box) const override {
    const LibraryLock lock;
    const DataSet dataset(*open(), name, origin(name));
    const Decoding& decoding = decoding_of(dataset, name);
    return dataset.read(box, decoding.packing, decoding.has_gaps);
  }

 private:
  struct Decoding {
    Packing packing;
    bool has_gaps;
  };

  std::string find_other(const std::string& name) const override {
    if (name.starts_with('/') && name.size() > 1) return find(without_root(name));
    const LibraryLock lock;
    const Handle dataset(H5Dopen2(*open(), name.c_str(), H5P_DEFAULT));
    if (!dataset.is_open()) return ArrayFile::find_other(name);
    const Handle type(H5Dget_type(dataset));
    // A link to a group may lead to it.
    if (encoding_for(type) != nullptr) return name;
    fail<InputError>("{} holds {}; save plain numbers", origin(name),
                     H5Tget_class(type) == H5T_STRING ? "strings" : "records or sequences");
  }

  std::shared_ptr<Handle> open() const {
    return kept_.get([&] {
      require_unchanged();
      return open_for_reading(stamp_.full_path(), path());
    });
  }

  const Decoding& decoding_of(const DataSet& dataset, const std::string& name) const {
    if (const auto known = decodings_.find(name); known != decodings_.end()) return known->second;
    const Encoding* encoding = encoding_for(Handle(H5Dget_type(dataset)));
    if (encoding == nullptr)
      fail<InputError>("{} has changed since the file was opened", origin(name));
    stored_size(origin(name), {dataset.shape(), encoding});
    require_sources(dataset, stamp_.full_path(), origin(name));
    const Packing packing(*encoding, [&](const char* key) { return read_attribute(dataset, key); });
    const bool has_gaps = !dataset.has_own_fill() && dataset.has_gaps();
    return decodings_.emplace(name, Decoding{has_gaps ? packing.with_gaps() : packing, has_gaps})
        .first->second;
  }

  KeptHandle kept_;
  /// Under the `LibraryLock`.
  mutable std::map<std::string, Decoding> decodings_;
};

}  // namespace

std::shared_ptr<ArrayFile> open_hdf5(const std::string& path) {
  return std::make_shared<Hdf5File>(path);
}

bool is_netcdf4(const std::string& path) {
  const LibraryLock lock;
  const std::shared_ptr<Handle> file = open_for_reading(path, path);
  // Files from before NetCDF 4.4.1 lack the first mark.
  return H5Aexists(*file, "_NCProperties") > 0 ||
         std::ranges::any_of(list_links(*file, path), [&](const std::string& name) {
           return H5Aexists_by_name(*file, name.c_str(), "_Netcdf4Dimid", H5P_DEFAULT) > 0;
         });
}

}  // namespace glia::io
