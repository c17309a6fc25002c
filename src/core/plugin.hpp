#pragma once

#include <string>

namespace glia {

/// Loads a library that lies beside libglia, and finds a symbol in it. If either fails, the result
/// is null and `why_not` says why.
const void* load_plugin(const char* file, const char* symbol, std::string& why_not);

}  // namespace glia
