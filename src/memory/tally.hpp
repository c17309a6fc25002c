#pragma once

#include <cstdint>

namespace glia::memory {

/// The bytes of all the storage that this thread has made, whether it still lives or not.
inline thread_local std::uint64_t bytes_made = 0;

}  // namespace glia::memory
