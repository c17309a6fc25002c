// The driver's devices, copies and launches.
#include "cuda/emulator/emulator.hpp"

#include <cuda.h>

#include <array>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <vector>

namespace emulator {
namespace {

thread_local int contexts = 0;

void* pointer(CUdeviceptr address) { return std::bit_cast<void*>(address); }

/// For work that never has to wait.
CUresult later(CUstream stream, std::function<void()> action) {
  enqueue(stream, [action = std::move(action)] {
    action();
    return true;
  });
  return CUDA_SUCCESS;
}

}  // namespace

std::recursive_mutex& mutex() {
  static auto* const one = new std::recursive_mutex;
  return *one;
}

void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "emulator: this rule is broken: %s\n", rule);
  std::abort();
}

void require_context() { require(contexts > 0, "a context is current"); }

std::int64_t& number(const std::string& name, std::int64_t usual) {
  static auto* const all = new std::map<std::string, std::int64_t>;
  const Lock lock(mutex());
  const auto [entry, is_new] = all->try_emplace(name, usual);
  if (const char* given = is_new ? std::getenv(("GLIA_EMULATOR_" + name).c_str()) : nullptr) {
    entry->second = std::atoll(given);
  }
  return entry->second;
}

float to_tf32(float value) {
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & ~0x1fffU);
}

}  // namespace emulator

using namespace emulator;

extern "C" std::int64_t* glia_emulator_number(const char* name) { return &number(name); }

CUresult cuInit(unsigned /*flags*/) {
  const std::int64_t gpus = number("GPUS", 2);
  return gpus > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

/// NVRTC asks the driver for its cache, and does without if there is none.
CUresult cuGetExportTable(const void** /*table*/, const CUuuid* /*which*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuGetErrorString(CUresult /*error*/, const char** text) {
  *text = "an emulated error";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = number("GPUS");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int index) {
  *device = index;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  const int architecture = number("ARCHITECTURE", 90);
  // With few processors, small tests reach the paths for large arrays too.
  *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR   ? architecture / 10
           : attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? architecture % 10
                                                                       : number("PROCESSORS", 2);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid* identity, CUdevice device) {
  *identity = {{static_cast<char>(device)}};
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  *context = std::bit_cast<CUcontext>(std::intptr_t{device + 1});
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext /*context*/) {
  ++contexts;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* /*context*/) {
  require(contexts-- > 0, "only a context that was pushed is popped");
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* data, std::size_t bytes) {
  const Lock lock(mutex());
  require_context();
  ++number("ALLOCATIONS");
  *data = std::bit_cast<CUdeviceptr>(allocate(bytes));
  return *data != 0 ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemAllocHost(void** data, std::size_t bytes) {
  require_context();
  *data = std::malloc(bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, std::size_t bytes, CUstream stream) {
  require(!is_capturing(stream), "a graph does not read the host's memory");
  return later(stream, [=] { std::memcpy(reach(pointer(to), bytes), from, bytes); });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  return later(stream, [=] { std::memcpy(to, reach(pointer(from), bytes), bytes); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  return later(stream,
               [=] { std::memcpy(reach(pointer(to), bytes), reach(pointer(from), bytes), bytes); });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, std::size_t bytes, CUstream stream) {
  return later(stream, [=] { std::memset(reach(pointer(to), bytes), value, bytes); });
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  const Lock lock(mutex());
  require_context();
  *module = reinterpret_cast<CUmodule>(load_module(static_cast<const char*>(image)));
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* /*name*/) {
  *function = reinterpret_cast<CUfunction>(module);
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                        unsigned threads, unsigned threads_y, unsigned threads_z,
                        unsigned shared_bytes, CUstream stream, void** arguments,
                        void** /*extra*/) {
  const Lock lock(mutex());
  require(blocks_y * blocks_z * threads_y * threads_z == 1 && shared_bytes == 0, "grids are plain");
  if (!is_capturing(stream)) ++number("LAUNCHES");
  Module& module = *reinterpret_cast<Module*>(function);
  std::array<std::vector<std::uint64_t>, 2> copies;
  for (std::size_t i = 0; i < copies.size(); ++i) {
    const std::size_t bytes = i == 0 ? sizeof(void*) : job_bytes(module);
    require(bytes <= 4000, "a kernel's parameters are within the limit of all drivers");
    const auto* const words = static_cast<const std::uint64_t*>(arguments[i]);
    for (std::size_t word = 0; word < bytes / sizeof *words; ++word)
      copies[i].push_back(translate(words[word]));
  }
  return later(stream, [=, &module]() mutable {
    void* given[] = {copies[0].data(), copies[1].data()};
    run_grid(blocks, threads, [&, call = entry_in(module)] { call(given); });
  });
}
