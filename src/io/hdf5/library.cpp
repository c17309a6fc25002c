#include "io/hdf5/library.hpp"

#include "core/fail.hpp"
#include "io/hdf5_module.hpp"

#include <map>

namespace glia::io {
namespace {

std::recursive_mutex library_mutex;

std::shared_ptr<ArrayFile> open_either(const std::string& path, bool is_classic_netcdf) {
  return is_classic_netcdf || is_netcdf4(path) ? open_netcdf(path, is_classic_netcdf)
                                               : open_hdf5(path);
}

}  // namespace

LibraryLock::LibraryLock() : lock_(library_mutex) {
  H5Eget_auto2(H5E_DEFAULT, &hosts_printer_, &hosts_data_);
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
}

LibraryLock::~LibraryLock() { H5Eset_auto2(H5E_DEFAULT, hosts_printer_, hosts_data_); }

std::string hdf5_fault() {
  std::string cause = "HDF5 gives no reason";
  const auto take_innermost = [](unsigned depth, const H5E_error2_t* error, void* text) -> herr_t {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, take_innermost, &cause);
  return cause;
}

hid_t native_type(std::string_view npy_name) {
  const std::map<std::string_view, hid_t> types{
      {"f4", H5T_NATIVE_FLOAT},  {"f8", H5T_NATIVE_DOUBLE}, {"i1", H5T_NATIVE_INT8},
      {"i2", H5T_NATIVE_INT16},  {"i4", H5T_NATIVE_INT32},  {"i8", H5T_NATIVE_INT64},
      {"u1", H5T_NATIVE_UINT8},  {"u2", H5T_NATIVE_UINT16}, {"u4", H5T_NATIVE_UINT32},
      {"u8", H5T_NATIVE_UINT64}, {"b1", H5T_NATIVE_INT8}};
  return types.at(npy_name);
}

std::shared_ptr<Handle> open_for_reading(const std::string& file, const std::string& shown_as) {
  // By default it reads 64 kB for each short row of a box, such as one level of some columns.
  const Handle access(H5Pcreate(H5P_FILE_ACCESS));
  H5Pset_sieve_buf_size(access, 2048);
  Handle opened(H5Fopen(file.c_str(), H5F_ACC_RDONLY, access));
  if (!opened.is_open()) {
    fail<InputError>("{}: cannot open the file as HDF5: {}", shown_as, hdf5_fault());
  }
  return {new Handle(std::move(opened)), [](Handle* handle) {
            const LibraryLock lock;
            delete handle;
          }};
}

}  // namespace glia::io

extern "C" const glia::io::Hdf5Module glia_hdf5_module{
    glia::io::open_either, glia::io::lay_out_hdf5, glia::io::lay_out_netcdf};
