#include "io/hdf5/library.hpp"
#include "io/hdf5/packing.hpp"

#include <hdf5_hl.h>

#include <algorithm>
#include <filesystem>
#include <sstream>

namespace glia::io {
namespace {

constexpr std::size_t longest_name = 1024;

Handle open_for_reading(const std::string& file, const std::string& shown_as) {
  Handle opened(H5Fopen(file.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT));
  if (!opened.is_open()) {
    fail<InputError>("{}: cannot open the file as HDF5: {}", shown_as, hdf5_fault());
  }
  return opened;
}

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
  if (count == 1 && H5Tget_class(type) == H5T_STRING) {
    return parse_attribute(read_text(attribute, type));
  }
  const Encoding* encoding = encoding_for(type);
  if (encoding == nullptr) return {};
  Attribute found{std::vector<double>(count), encoding->dtype};
  return H5Aread(attribute, H5T_NATIVE_DOUBLE, found.values.data()) < 0 ? Attribute() : found;
}

std::string text_attribute(hid_t dataset, const char* name) {
  if (H5Aexists(dataset, name) <= 0) return "";
  const Handle attribute(H5Aopen(dataset, name, H5P_DEFAULT));
  const Handle type(H5Aget_type(attribute));
  const bool is_text = H5Tget_class(type) == H5T_STRING &&
                       H5Sget_simple_extent_npoints(Handle(H5Aget_space(attribute))) == 1;
  const std::string text = is_text ? read_text(attribute, type) : "";
  return text.substr(0, text.find('\0'));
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
  explicit Hdf5File(const std::string& file)
      : ArrayFile(file), full_path_(std::filesystem::absolute(file)) {
    const LibraryLock lock;
    Handle opened = open_for_reading(full_path_, path());
    for (const std::string& name : list_links(opened, path())) {
      const Handle dataset(H5Dopen2(opened, name.c_str(), H5P_DEFAULT));
      if (!dataset.is_open() || encoding_for(Handle(H5Dget_type(dataset))) == nullptr) continue;
      if (H5Sget_simple_extent_type(Handle(H5Dget_space(dataset))) == H5S_NULL) continue;
      add_names({name});
      if (H5DSis_scale(dataset) > 0) coordinates_.insert(name);
      std::istringstream others(text_attribute(dataset, "coordinates"));
      for (std::string other; others >> other;)
        coordinates_.insert(std::filesystem::path(name).replace_filename(other).relative_path());
    }
    if (permit_) kept_ = std::move(opened);
  }

  ~Hdf5File() override {
    const LibraryLock lock;
    kept_ = Handle();
  }

  ArrayInfo info(const std::string& name) const override {
    const LibraryLock lock;
    const Handle dataset = open_dataset(name);
    const Encoding& encoding = *encoding_for(Handle(H5Dget_type(dataset)));
    std::array<hsize_t, H5S_MAX_RANK> sizes{};
    const int rank =
        H5Sget_simple_extent_dims(Handle(H5Dget_space(dataset)), sizes.data(), nullptr);
    const auto to_shape = [&] {
      return Shape(std::vector<std::int64_t>(sizes.begin(), sizes.begin() + std::max(rank, 0)));
    };
    ArrayInfo found{to_shape(), packing_of(dataset, encoding).dtype()};
    stored_size(origin(name), {found.shape, &encoding});
    for (int axis = 0; axis < rank; ++axis) {
      found.dimensions.push_back(dimension_name(dataset, axis));
      const std::string scale = scale_of(dataset, axis);
      found.labels.push_back({std::ranges::count(names(), scale) > 0 ? scale : ""});
    }
    found.units = units_from([&](const char* key) { return text_attribute(dataset, key); });
    const Handle creation(H5Dget_create_plist(dataset));
    if (H5Pget_chunk(creation, rank, sizes.data()) == rank) found.chunk = to_shape();
    return found;
  }

  Tensor read(const std::string& name, const Box& box) const override {
    const LibraryLock lock;
    const Handle dataset = open_dataset(name);
    require_filters(dataset, name);
    const Encoding& encoding = *encoding_for(Handle(H5Dget_type(dataset)));
    const Handle in_file(H5Dget_space(dataset));
    const std::vector<hsize_t> start(box.start.begin(), box.start.end());
    const std::vector<hsize_t> size(box.size.begin(), box.size.end());
    if (!size.empty()) {
      H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start.data(), nullptr, size.data(), nullptr);
    }
    const Handle in_memory(H5Screate_simple(static_cast<int>(size.size()), size.data(), nullptr));
    const Tensor stored = decode_elements(origin(name), {box.size, &encoding}, [&](auto out) {
      const hid_t type = native_type(encoding.npy);
      if (H5Dread(dataset, type, in_memory, in_file, H5P_DEFAULT, out.data()) < 0) {
        fail<InputError>("{} cannot be read: {}", origin(name), hdf5_fault());
      }
    });
    return packing_of(dataset, encoding).unpack(stored);
  }

 private:
  std::string find_other(const std::string& name) const override {
    if (name.starts_with('/') && name.size() > 1) return find(without_root(name));
    const LibraryLock lock;
    const Handle file = open_file();
    const Handle dataset(H5Dopen2(file, name.c_str(), H5P_DEFAULT));
    if (!dataset.is_open()) return ArrayFile::find_other(name);
    const Handle type(H5Dget_type(dataset));
    // A link to a group may lead to it.
    if (encoding_for(type) != nullptr) return name;
    fail<InputError>("{} holds {}; save plain numbers", origin(name),
                     H5Tget_class(type) == H5T_STRING ? "strings" : "records or sequences");
  }

  Handle open_file() const {
    if (!kept_.is_open()) return open_for_reading(full_path_, path());
    H5Iinc_ref(kept_);
    return Handle(static_cast<hid_t>(kept_));
  }

  /// It keeps its file open.
  Handle open_dataset(const std::string& name) const {
    const Handle file = open_file();
    // A read takes each chunk once, so a cache would only add a copy.
    const Handle access(H5Pcreate(H5P_DATASET_ACCESS));
    H5Pset_chunk_cache(access, 1, 0, 1);
    Handle dataset(H5Dopen2(file, name.c_str(), access));
    if (!dataset.is_open()) fail<InputError>("{} cannot be read: {}", origin(name), hdf5_fault());
    if (encoding_for(Handle(H5Dget_type(dataset))) == nullptr) {
      fail<InputError>("{} has changed since the file was opened", origin(name));
    }
    return dataset;
  }

  void require_filters(hid_t dataset, const std::string& name) const {
    const Handle creation(H5Dget_create_plist(dataset));
    for (int i = 0; i < H5Pget_nfilters(creation); ++i) {
      std::array<char, longest_name> label{};
      const H5Z_filter_t id = H5Pget_filter2(creation, i, nullptr, nullptr, nullptr, label.size(),
                                             label.data(), nullptr);
      require_filter(id, label.data(), origin(name));
    }
  }

  static Packing packing_of(hid_t dataset, const Encoding& encoding) {
    return {encoding, [&](const char* name) { return read_attribute(dataset, name); }};
  }

  std::string full_path_;
  OpenFilePermit permit_;
  Handle kept_;
};

}  // namespace

std::shared_ptr<ArrayFile> open_hdf5(const std::string& path) {
  return std::make_shared<Hdf5File>(path);
}

bool is_netcdf4(const std::string& path) {
  const LibraryLock lock;
  const Handle file = open_for_reading(path, path);
  const std::vector<std::string> links = list_links(file, path);
  // Files from before NetCDF 4.4.1 lack the first mark.
  return H5Aexists(file, "_NCProperties") > 0 ||
         std::ranges::any_of(links, [&](const std::string& name) {
           return H5Aexists_by_name(file, name.c_str(), "_Netcdf4Dimid", H5P_DEFAULT) > 0;
         });
}

}  // namespace glia::io
