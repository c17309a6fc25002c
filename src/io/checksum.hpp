#pragma once

#include <glia/archive.hpp>

namespace glia::io {

constexpr std::string_view checksum_key = "glia.checksum";

/// Adds a text that depends on every other text and every tensor.
void add_checksum(Archive& archive);
/// Throws, naming `path`, unless that text is there and still fits.
void remove_checksum(Archive& archive, const std::string& path);

}  // namespace glia::io
