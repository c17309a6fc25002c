#include "core/descriptor.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace glia {
namespace {

template <class Call, class Byte>
const char* move_all(Call call, int descriptor, std::int64_t offset, std::span<Byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t moved = call(descriptor, bytes.data(), bytes.size(), offset);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return moved < 0 ? std::strerror(errno) : "it has become shorter";
    bytes = bytes.subspan(moved);
    offset += moved;
  }
  return nullptr;
}

}  // namespace

const char* read_at(int descriptor, std::int64_t offset, std::span<std::byte> bytes) {
  return move_all(pread, descriptor, offset, bytes);
}

const char* write_at(int descriptor, std::int64_t offset, std::span<const std::byte> bytes) {
  return move_all(pwrite, descriptor, offset, bytes);
}

bool exceeds_file_size_limit(std::uint64_t size) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur;
}

}  // namespace glia
