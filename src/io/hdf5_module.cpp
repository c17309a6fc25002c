#include "io/hdf5_module.hpp"

#include "core/fail.hpp"
#include "io/output_file.hpp"

#include <dlfcn.h>

#include <filesystem>

namespace glia {

#ifdef GLIA_HDF5_MODULE
namespace {

/// Found when libglia is loaded, as its path may be relative to a folder that the host then leaves.
const std::string hdf5_module_path = [] {
  Dl_info self{};
  dladdr(&hdf5_module_path, &self);
  std::error_code error;
  return std::filesystem::canonical(self.dli_fname, error).replace_filename(GLIA_HDF5_MODULE);
}();

}  // namespace

const io::Hdf5Module& io::hdf5_module(const std::string& path) {
  static const Hdf5Module* const module = [&] {
    void* const library = dlopen(hdf5_module_path.c_str(), RTLD_NOW | RTLD_LOCAL);
    void* const symbol = library != nullptr ? dlsym(library, "glia_hdf5_module") : nullptr;
    if (symbol == nullptr) fail("{}: cannot load Glia's HDF5 and NetCDF part: {}", path, dlerror());
    return static_cast<const Hdf5Module*>(symbol);
  }();
  return *module;
}
#else
const io::Hdf5Module& io::hdf5_module(const std::string& path) {
  fail<InputError>("{}: this Glia has neither HDF5 nor NetCDF; build it with -DGLIA_WITH_HDF5=ON",
                   path);
}
#endif

void write_hdf5(const std::string& path, const TensorMap& arrays) {
  io::write_file(path, {io::hdf5_module(path).encode(arrays, path)});
}

}  // namespace glia
