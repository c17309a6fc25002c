#pragma once

#include "io/array_file.hpp"
#include "io/array_writer.hpp"
#include "io/netcdf_writer.hpp"

#include <hdf5.h>

#include <mutex>
#include <utility>

namespace glia::io {

/// Must live around every call into HDF5 or NetCDF. Neither need be safe for threads, and HDF5
/// would print its errors.
class LibraryLock {
 public:
  LibraryLock();
  ~LibraryLock();
  LibraryLock(const LibraryLock&) = delete;
  LibraryLock& operator=(const LibraryLock&) = delete;

 private:
  std::scoped_lock<std::recursive_mutex> lock_;
  H5E_auto2_t hosts_printer_ = nullptr;
  void* hosts_data_ = nullptr;
};

/// Owns an HDF5 object of any kind.
class Handle {
 public:
  explicit Handle(hid_t id = H5I_INVALID_HID) : id_(id) {}
  Handle(Handle&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}
  Handle& operator=(Handle&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Handle() {
    if (is_open()) H5Idec_ref(id_);
  }

  bool is_open() const { return id_ >= 0; }
  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

/// Why the last call into HDF5 failed.
std::string hdf5_fault();

/// The type in memory that an `Encoding::npy` names.
hid_t native_type(std::string_view npy_name);

/// Any thread may close the result.
std::shared_ptr<Handle> open_for_reading(const std::string& file, const std::string& shown_as);

constexpr std::size_t longest_name = 1024;

/// A group of an HDF5 file may be called with a slash in front.
inline std::string without_root(const std::string& name) {
  return name.substr(name.starts_with('/') ? 1 : 0);
}

/// Far above real use, and low enough for a recursion.
constexpr int max_group_depth = 200;

std::shared_ptr<ArrayFile> open_hdf5(const std::string& path);
std::shared_ptr<ArrayFile> open_netcdf(const std::string& path, bool is_classic);
bool is_netcdf4(const std::string& path);
FileLayout lay_out_hdf5(const ArrayTypes& arrays, const std::string& path);
NetcdfLayout lay_out_netcdf(const NetcdfHeader& header, const std::string& path);

}  // namespace glia::io
