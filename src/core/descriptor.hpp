#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace glia {

/// These move all of the bytes and give null, or else give the reason why not.
const char* read_at(int descriptor, std::int64_t offset, std::span<std::byte> bytes);
const char* write_at(int descriptor, std::int64_t offset, std::span<const std::byte> bytes);

/// Writing past this limit would raise a signal that ends the host program.
bool exceeds_file_size_limit(std::uint64_t size);

}  // namespace glia
