#include "io/hdf5/sparse_image.hpp"

#include "core/fail.hpp"

#include <algorithm>
#include <limits>

namespace glia::io {
namespace {

/// HDF5's own driver for memory would also hold the gaps between the pieces.
struct SparseFile : H5FD_t {
  static SparseFile& of(const H5FD_t* file) {
    return *static_cast<SparseFile*>(const_cast<H5FD_t*>(file));
  }

  void read(haddr_t start, std::span<char> out) const {
    std::ranges::fill(out, 0);
    for (const auto& [position, bytes] : *pieces) {
      const haddr_t first = std::max<haddr_t>(start, position);
      const haddr_t last = std::min<haddr_t>(start + out.size(), position + bytes.size());
      if (first < last) bytes.copy(&out[first - start], last - first, first - position);
    }
  }

  FilePieces* pieces = nullptr;
  haddr_t end = 0;
};

H5FD_class_t sparse_driver() {
  H5FD_class_t driver{};
#ifdef H5FD_CLASS_VERSION
  driver.version = H5FD_CLASS_VERSION;
  driver.value = 400;  // Of those that HDF5 leaves to private drivers.
#endif
  driver.name = "glia_sparse";
  driver.maxaddr = std::numeric_limits<std::int64_t>::max();
  driver.fc_degree = H5F_CLOSE_WEAK;
  driver.fapl_size = sizeof(FilePieces*);
  driver.open = [](const char*, unsigned, hid_t access, haddr_t) -> H5FD_t* {
    return new SparseFile{{}, *static_cast<FilePieces* const*>(H5Pget_driver_info(access))};
  };
  driver.close = [](H5FD_t* file) {
    const std::unique_ptr<SparseFile> closed(&SparseFile::of(file));
    if (closed->end > 0)
      closed->pieces->emplace(closed->pieces->begin(), closed->end - 1, std::string(1, '\0'));
    return 0;
  };
  driver.get_eof =
      driver.get_eoa = [](const H5FD_t* file, H5FD_mem_t) { return SparseFile::of(file).end; };
  driver.set_eoa = [](H5FD_t* file, H5FD_mem_t, haddr_t end) {
    SparseFile::of(file).end = end;
    return 0;
  };
  driver.read = [](H5FD_t* file, H5FD_mem_t, hid_t, haddr_t start, std::size_t size, void* out) {
    SparseFile::of(file).read(start, {static_cast<char*>(out), size});
    return 0;
  };
  driver.write = [](H5FD_t* file, H5FD_mem_t, hid_t, haddr_t start, std::size_t size,
                    const void* bytes) {
    SparseFile::of(file).pieces->emplace_back(start,
                                              std::string(static_cast<const char*>(bytes), size));
    return 0;
  };
  return driver;
}

}  // namespace

FilePieces sparse_image(const std::string& path, const std::function<void(hid_t file)>& fill) {
  const LibraryLock lock;
  FilePieces pieces;
  {
    const H5FD_class_t description = sparse_driver();
    const Handle driver(H5FDregister(&description));
    const Handle access(H5Pcreate(H5P_FILE_ACCESS)), creation(H5Pcreate(H5P_FILE_CREATE));
    FilePieces* const destination = &pieces;
    if (H5Pset_driver(access, driver, static_cast<const void*>(&destination)) < 0)
      fail("{}: cannot write the file: {}", path, hdf5_fault());
    // As NetCDF makes its files. It opens no others to add to them.
    H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V18);
    H5Pset_link_creation_order(creation, H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED);
    H5Pset_attr_creation_order(creation, H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED);
    H5Pset_obj_track_times(creation, false);
    const Handle file(H5Fcreate("image", H5F_ACC_TRUNC, creation, access));
    if (!file.is_open()) fail("{}: cannot write the file: {}", path, hdf5_fault());
    fill(file);
  }  // Closing the file completes the pieces.
  return pieces;
}

}  // namespace glia::io
