#include "io/elements.hpp"
#include "io/hdf5/library.hpp"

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

void add_dataset(hid_t file, const std::string& name, const Tensor& array,
                 const std::string& path) {
  const Handle links(H5Pcreate(H5P_LINK_CREATE));
  H5Pset_create_intermediate_group(links, 1);
  H5Pset_char_encoding(links, H5T_CSET_UTF8);
  const Handle creation(H5Pcreate(H5P_DATASET_CREATE));
  H5Pset_obj_track_times(creation, false);
  const std::vector<hsize_t> sizes(array.shape().begin(), array.shape().end());
  if (sizes.size() > H5S_MAX_RANK) {
    fail("{}: '{}' has {} axes, and HDF5 takes {}", path, name, sizes.size(), H5S_MAX_RANK);
  }
  const Handle space(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr));
  const Handle type = type_to_write(array.dtype());
  const Handle dataset(H5Dcreate2(file, name.c_str(), type, space, links, creation, H5P_DEFAULT));
  const View<const std::byte> elements = array.read<std::byte>();
  if (!dataset.is_open() || (array.numel() > 0 && H5Dwrite(dataset, type, H5S_ALL, H5S_ALL,
                                                           H5P_DEFAULT, elements.data()) < 0)) {
    fail("{}: cannot write an array called '{}': {}", path, name, hdf5_fault());
  }
}

}  // namespace

/// In memory, because HDF5 does not recover from a full disk.
std::string encode_hdf5(const TensorMap& arrays, const std::string& path) {
  constexpr std::size_t growth = 16 << 20;
  const LibraryLock lock;
  const Handle access(H5Pcreate(H5P_FILE_ACCESS));
  H5Pset_fapl_core(access, growth, /*backing_store=*/false);
  // HDF5 would first read a file that has the name, so it gets one that none can have.
  const Handle file(H5Fcreate("/dev/null/image", H5F_ACC_TRUNC, H5P_DEFAULT, access));
  if (!file.is_open()) fail("{}: cannot write the file: {}", path, hdf5_fault());
  for (const auto& [name, array] : arrays) {
    add_dataset(file, name, array.dtype() == DType::bfloat16 ? array.to(DType::float32) : array,
                path);
  }
  H5Fflush(file, H5F_SCOPE_LOCAL);
  std::string image(std::max<ssize_t>(H5Fget_file_image(file, nullptr, 0), 1), '\0');
  if (H5Fget_file_image(file, image.data(), image.size()) < 0) {
    fail("{}: cannot write the file: {}", path, hdf5_fault());
  }
  return image;
}

}  // namespace glia::io
