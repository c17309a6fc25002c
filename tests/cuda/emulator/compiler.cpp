// NVRTC itself compiles each kernel, so that its errors show. But the image that Glia gets is the
// source, which the host's compiler then builds.
#include "cuda/emulator/emulator.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <nvrtc.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <list>
#include <map>
#include <vector>

namespace emulator {

class Module {
 public:
  std::string source;
  Entry entry = nullptr;
};

namespace {

namespace fs = std::filesystem;

std::list<Module>& modules() {
  static auto* const all = new std::list<Module>;
  return *all;
}

std::string& source_of(nvrtcProgram program) {
  static auto* const all = new std::map<nvrtcProgram, std::string>;
  const Lock lock(mutex());
  return (*all)[program];
}

template <class Function>
Function* real(Function* /*own*/, const char* name) {
  static void* const library = dlopen(NVRTC_LIBRARY, RTLD_NOW);
  return reinterpret_cast<Function*>(dlsym(library, name));
}
#define GLIA_REAL(function) real(function, #function)

/// Most of the compiler's time goes into starting, so it takes all kernels that are waiting.
void build_all() {
  // The names that each source defines for itself.
  constexpr const char* own_names[] = {"Program", "Call", "Job", "user"};
  std::string text;
  std::vector<Module*> waiting;
  for (Module& module : modules()) {
    if (module.entry != nullptr) continue;
    const std::size_t start = module.source.rfind(" glia_") + 1, id = waiting.size();
    const std::string kernel = module.source.substr(start, module.source.find('(', start) - start);
    for (const char* name : own_names)
      text += fmt::format("#undef {0}\n#define {0} {0}{1}\n", name, id);
    text += fmt::format("#undef {0}\n#define {0} kernel{1}\n{2}\n", kernel, id, module.source);
    text += fmt::format(
        "extern \"C\" [[gnu::visibility(\"default\")]] void entry{0}(void** given) {{ "
        "emulator::call_kernel(glia::device::kernel{0}, given); }}\n",
        id);
    waiting.push_back(&module);
  }
  const fs::path stem =
      fs::temp_directory_path() / fmt::format("glia-kernels-{}-{}", getpid(), modules().size());
  std::ofstream(stem) << text;
  const std::string library = stem.string() + ".so";
  // Attention is too slow without inlining. For the others, optimising costs more than it saves.
  const int level = text.find("attention.cuh") != std::string::npos ? 1 : 0;
  const std::string command = fmt::format("LD_PRELOAD= {} -O{} -x c++ '{}' -o '{}'",
                                          KERNEL_COMPILER, level, stem.string(), library);
  require(std::system(command.c_str()) == 0, "a kernel compiles for the host");
  void* const built = dlopen(library.c_str(), RTLD_NOW);
  if (built == nullptr) require(false, dlerror());
  for (std::size_t id = 0; id < waiting.size(); ++id) {
    waiting[id]->entry = reinterpret_cast<Entry>(dlsym(built, fmt::format("entry{}", id).c_str()));
  }
  fs::remove(stem);
  fs::remove(library);
}

nvrtcResult give_size(nvrtcProgram program, std::size_t* size) {
  *size = source_of(program).size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult give_source(nvrtcProgram program, char* image) {
  std::memcpy(image, source_of(program).c_str(), source_of(program).size() + 1);
  return NVRTC_SUCCESS;
}

}  // namespace

Module* load_module(const char* image) { return &modules().emplace_back(Module{image}); }

/// The source asserts it.
std::size_t job_bytes(const Module& module) {
  constexpr std::string_view claim = "sizeof(Job) == ";
  return std::atoi(&module.source[module.source.rfind(claim) + claim.size()]);
}

Entry entry_in(Module& module) {
  if (module.entry == nullptr) build_all();
  return module.entry;
}

}  // namespace emulator

using namespace emulator;

/// No real version is so high, so these images never stand in for real ones in a cache.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  const nvrtcResult result = GLIA_REAL(nvrtcVersion)(major, minor);
  *major += 1000;
  return result;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name,
                               int count, const char* const* headers, const char* const* names) {
  ++number("COMPILATIONS");
  const nvrtcResult result =
      GLIA_REAL(nvrtcCreateProgram)(program, source, name, count, headers, names);
  source_of(*program) = source;
  return result;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, std::size_t* size) {
  require(GLIA_REAL(nvrtcGetCUBINSize)(program, size) == NVRTC_SUCCESS && *size > 0,
          "there is machine code");
  return give_size(program, size);
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, std::size_t* size) {
  ++number("PTX_IMAGES");
  return give_size(program, size);
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* image) { return give_source(program, image); }
nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* image) { return give_source(program, image); }
