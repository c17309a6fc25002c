#pragma once

#include "core/backend.hpp"

namespace glia::cuda {

/// What the library that is built from this folder offers, under the symbol `glia_cuda_module`.
struct Module {
  int (*count_devices)();
  /// The first call that succeeds settles which GPU the process uses.
  const Backend& (*open)(int index);
};

}  // namespace glia::cuda
