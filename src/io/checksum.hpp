#pragma once

#include <glia/archive.hpp>

#include <functional>

namespace glia::io {

constexpr std::string_view checksum_key = "glia.checksum";

/// Gives the elements of a tensor for which an archive has only a placeholder.
using Fetch = std::function<Tensor(const std::string& name)>;
Tensor fetched(const TensorMap::Entry& entry, const Fetch& fetch);
/// As `save`. It fetches each placeholder twice, and holds one at a time.
void save_fetching(Archive archive, const std::string& path, const Fetch& fetch);

/// Adds a text that depends on every other text and every tensor. `save` does so for every file.
void add_checksum(Archive& archive, const Fetch& fetch = {});
/// Throws, naming `path`, unless that text is there and still fits.
void remove_checksum(Archive& archive, const std::string& path);

}  // namespace glia::io
