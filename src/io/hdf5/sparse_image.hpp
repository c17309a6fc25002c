#pragma once

#include "io/hdf5/library.hpp"

namespace glia::io {

/// Has HDF5 make a file in memory, because it does not recover from a full disk. The result has
/// what it wrote and the file's last byte, so elements that `fill` only reserves take no memory.
/// `path` is for errors.
FilePieces sparse_image(const std::string& path, const std::function<void(hid_t file)>& fill);

}  // namespace glia::io
