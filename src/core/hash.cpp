#include "core/hash.hpp"

#include <xxhash.h>

std::uint64_t glia::hash_bytes(std::span<const std::byte> bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}
