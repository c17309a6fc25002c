#pragma once

#include <glia/archive.hpp>

namespace glia::io {

constexpr std::string_view checksum_key = "glia.checksum";

/// XXH3, which is the same on every machine.
std::uint64_t hash_bytes(std::span<const std::byte> bytes, std::uint64_t seed);

/// Adds a text that depends on every other text and every tensor.
void add_checksum(Archive& archive);
/// Throws, naming `path`, unless that text is there and still fits.
void remove_checksum(Archive& archive, const std::string& path);

}  // namespace glia::io
