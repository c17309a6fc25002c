#pragma once

#include "core/private_api.hpp"

#include <cstdint>
#include <span>

namespace glia {

/// XXH3, which is the same on every machine.
GLIA_PRIVATE_API std::uint64_t hash_bytes(std::span<const std::byte> bytes, std::uint64_t seed);

}  // namespace glia
