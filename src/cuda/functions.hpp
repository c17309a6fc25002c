#pragma once

#include "cuda/vendor/driver.hpp"

#include <string>

namespace glia::cuda {

/// The kernel of this name in a source that may include the files in kernels/. It is compiled once
/// and then kept, also on disk for later processes.
const Function& function_in(const std::string& source, const std::string& name);

}  // namespace glia::cuda
