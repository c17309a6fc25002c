#include "core/backend.hpp"
#include "core/fail.hpp"
#include "core/plugin.hpp"
#include "cpu/backend.hpp"
#include "cuda/module.hpp"

namespace glia {
namespace {

const cuda::Module& cuda_module() {
#ifdef GLIA_CUDA_MODULE
  static const cuda::Module* const module = [] {
    std::string why_not;
    const void* const symbol = load_plugin(GLIA_CUDA_MODULE, "glia_cuda_module", why_not);
    if (symbol == nullptr) fail("it needs NVIDIA's driver and libraries: {}", why_not);
    return static_cast<const cuda::Module*>(symbol);
  }();
  return *module;
#else
  fail("this Glia runs on the CPU only; build it with -DGLIA_WITH_CUDA=ON");
#endif
}

}  // namespace

const Backend& backend_for(Device device) {
  if (device == Device::cpu()) return cpu::backend();
  try {
    if (device.kind != Device::Kind::cuda) fail("the CPU has no index");
    return cuda_module().open(device.index);
  } catch (const Error& error) {
    fail<InputError>("device {} is not available: {}", device, error.what());
  }
}

int cuda_device_count() {
  try {
    return cuda_module().count_devices();
  } catch (const Error&) {
    return 0;
  }
}

}  // namespace glia
