#include "core/plugin.hpp"

#include <dlfcn.h>

#include <filesystem>

namespace glia {
namespace {

/// Found when libglia is loaded, as its path may be relative to a folder that the host then leaves.
const std::string own_folder = [] {
  Dl_info self{};
  dladdr(&own_folder, &self);
  std::error_code error;
  return std::filesystem::canonical(self.dli_fname, error).remove_filename();
}();

}  // namespace

const void* load_plugin(const char* file, const char* symbol, std::string& why_not) {
  void* const library = dlopen((own_folder + file).c_str(), RTLD_NOW | RTLD_LOCAL);
  const void* const found = library != nullptr ? dlsym(library, symbol) : nullptr;
  if (found == nullptr) why_not = dlerror();
  return found;
}

}  // namespace glia
