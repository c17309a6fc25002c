#include "io/checksum.hpp"

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "io/formats.hpp"
#include "ir/value.hpp"

namespace glia::io {
namespace {

std::uint64_t hash_text(std::string_view text, std::uint64_t seed = 0) {
  return hash_bytes(std::as_bytes(std::span(text)), seed);
}

/// A sum, since a file does not keep the order of the entries.
std::string checksum_of(const Archive& archive, const Fetch& fetch = {}) {
  std::uint64_t sum = 0;
  for (const auto& [name, text] : archive.texts) {
    if (name != version_key) sum += hash_text(text, hash_text(name));
  }
  for (const TensorMap::Entry& entry : archive.tensors) {
    const Tensor tensor = fetched(entry, fetch);
    const std::string label = fmt::format("{} {} {}", entry.first, tensor.dtype(), tensor.shape());
    sum += hash_bytes(tensor.read<std::byte>().span(), hash_text(label));
  }
  return fmt::format("{:016x}", sum);
}

}  // namespace

Tensor fetched(const TensorMap::Entry& entry, const Fetch& fetch) {
  return fetch && ir::Value::of(entry.second).is_traced() ? fetch(entry.first) : entry.second;
}

void add_checksum(Archive& archive, const Fetch& fetch) {
  archive.set_text(checksum_key, checksum_of(archive, fetch));
}

void remove_checksum(Archive& archive, const std::string& path) {
  const std::string* found = archive.find_text(checksum_key);
  if (found == nullptr) fail<InputError>("{}: the file is damaged: its checksum is missing", path);
  const std::string stated = *found;
  std::erase_if(archive.texts, [](const auto& entry) { return entry.first == checksum_key; });
  if (stated != checksum_of(archive)) {
    fail<InputError>(
        "{}: the file is damaged: its contents do not match its checksum. If you changed it on "
        "purpose, remove its metadata '{}'",
        path, checksum_key);
  }
}

}  // namespace glia::io
