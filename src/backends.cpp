#include "core/backend.hpp"
#include "core/fail.hpp"
#include "cpu/backend.hpp"

namespace glia {

const Backend& backend_for(Device device) {
  if (device != Device::cpu()) {
    fail<InputError>("device {} is not available: this build of Glia runs on the CPU only", device);
  }
  return cpu::backend();
}

}  // namespace glia
