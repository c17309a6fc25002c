#include "io/elements.hpp"
#include "io/hdf5/library.hpp"

#include <algorithm>

namespace glia::io {
namespace {

Handle type_to_write(DType dtype) {
  if (dtype != DType::boolean) return Handle(H5Tcopy(native_type(encoding_of(dtype).npy)));
  // h5py reads this as bool.
  Handle flag(H5Tenum_create(H5T_NATIVE_INT8));
  const std::int8_t no = 0, yes = 1;
  H5Tenum_insert(flag, "FALSE", &no);
  H5Tenum_insert(flag, "TRUE", &yes);
  return flag;
}

/// Returns where its elements go.
std::uint64_t add_dataset(hid_t file, const std::string& name, const TensorType& array,
                          const std::string& path) {
  const Handle links(H5Pcreate(H5P_LINK_CREATE));
  H5Pset_create_intermediate_group(links, 1);
  H5Pset_char_encoding(links, H5T_CSET_UTF8);
  const Handle creation(H5Pcreate(H5P_DATASET_CREATE));
  H5Pset_obj_track_times(creation, false);
  H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY);
  const std::vector<hsize_t> sizes(array.shape.begin(), array.shape.end());
  if (sizes.size() > H5S_MAX_RANK) {
    fail("{}: '{}' has {} axes, and HDF5 takes {}", path, name, sizes.size(), H5S_MAX_RANK);
  }
  const Handle space(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr));
  const Handle type = type_to_write(array.dtype);
  const Handle dataset(H5Dcreate2(file, name.c_str(), type, space, links, creation, H5P_DEFAULT));
  if (!dataset.is_open()) {
    fail("{}: cannot write an array called '{}': {}", path, name, hdf5_fault());
  }
  return H5Dget_offset(dataset);
}

/// Enough for all of the file's metadata, so that none of it comes after the elements.
hsize_t metadata_size(const ArrayTypes& arrays) {
  constexpr hsize_t for_file = 2048, for_array = 512, for_group = 1536;
  hsize_t size = for_file;
  for (const auto& [name, type] : arrays) {
    size += for_array + 16 * type.shape.size() + 8 * name.size() +
            for_group * std::ranges::count(name, '/');
  }
  return size;
}

/// Has HDF5 write into `image` and not to a disk.
void write_into(hid_t access, std::string& image) {
  H5FD_file_image_callbacks_t callbacks{
      .image_realloc = [](void* /*bytes*/, std::size_t size, H5FD_file_image_op_t /*why*/,
                          void* text) -> void* {
        static_cast<std::string*>(text)->resize(size);
        return static_cast<std::string*>(text)->data();
      },
      .image_free = [](void* /*bytes*/, H5FD_file_image_op_t /*why*/, void* /*text*/) { return 0; },
      .udata_copy = [](void* text) { return text; },
      .udata_free = [](void* /*text*/) { return 0; },
      .udata = &image};
  H5Pset_fapl_core(access, /*increment=*/1, /*backing_store=*/false);
  H5Pset_file_image_callbacks(access, &callbacks);
}

}  // namespace

/// HDF5 makes only the metadata, and in memory, because it does not recover from a full disk.
FileLayout lay_out_hdf5(const ArrayTypes& arrays, const std::string& path) {
  const LibraryLock lock;
  FileLayout layout;
  {
    const Handle access(H5Pcreate(H5P_FILE_ACCESS));
    write_into(access, layout.header);
    H5Pset_meta_block_size(access, metadata_size(arrays));
    H5Pset_small_data_block_size(access, 0);
    // HDF5 would first read a file that has the name, so it gets one that none can have.
    const Handle file(H5Fcreate("/dev/null/image", H5F_ACC_TRUNC, H5P_DEFAULT, access));
    if (!file.is_open()) fail("{}: cannot write the file: {}", path, hdf5_fault());
    for (const auto& [name, type] : arrays) {
      layout.offsets.push_back(add_dataset(file, name, type, path));
    }
  }  // Closing the file completes the header.
  layout.header.resize(std::max<std::size_t>(layout.header.size(), metadata_size(arrays)));
  return layout;
}

}  // namespace glia::io
