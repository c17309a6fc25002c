#pragma once

#include "memory/allocator.hpp"

namespace glia::cuda {

/// An upload has read the host's memory when it returns, and a download has written it.
memory::DeviceMemory& device_memory();

}  // namespace glia::cuda
