#include "io/hdf5_module.hpp"

#include "core/fail.hpp"
#include "core/plugin.hpp"

namespace glia {

#ifdef GLIA_HDF5_MODULE
const io::Hdf5Module& io::hdf5_module(const std::string& path) {
  static const Hdf5Module* const module = [&] {
    std::string why_not;
    const void* const symbol = load_plugin(GLIA_HDF5_MODULE, "glia_hdf5_module", why_not);
    if (symbol == nullptr) fail("{}: cannot load Glia's HDF5 and NetCDF part: {}", path, why_not);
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

}  // namespace glia
