#pragma once

#include <glia/device.hpp>

#include "core/kernel.hpp"
#include "memory/storage.hpp"

namespace glia::ir {

/// Runs an operation by itself, on the buffers of its inputs and then those of its outputs.
void run_once(Operation operation, std::vector<std::shared_ptr<Storage>> operands, Device device);

}  // namespace glia::ir
