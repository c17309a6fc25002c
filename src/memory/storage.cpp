#include "memory/storage.hpp"

#include "core/arithmetic.hpp"
#include "core/fail.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <memory>
#include <new>

namespace glia {
namespace {

constexpr std::align_val_t alignment{memory_alignment};

/// Products read rows that lie pages apart, and huge pages spare them most misses in the address
/// cache. Only those that fit inside the buffer are asked for, so that it grows no larger.
void advise_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t page = 2 << 20;
  if (std::align(page, page, data, bytes) != nullptr)
    madvise(data, bytes / page * page, MADV_HUGEPAGE);
#endif
}

}  // namespace

Storage::Storage(std::int64_t bytes) { reserve(std::max<std::int64_t>(bytes, 1)); }

Storage::Storage(const void* borrowed)
    : data_(static_cast<std::byte*>(const_cast<void*>(borrowed))), is_borrowed_(true) {}

Storage::~Storage() { release(); }

std::byte* Storage::reserve(std::int64_t bytes) {
  if (bytes > bytes_) {
    release();
    data_ = static_cast<std::byte*>(operator new(bytes, alignment, std::nothrow));
    if (data_ == nullptr) fail("out of memory: cannot allocate {} bytes", bytes);
    bytes_ = bytes;
    advise_huge_pages(data_, bytes);
  }
  return data_;
}

void Storage::release() {
  if (!is_borrowed_) operator delete(data_, alignment);
  data_ = nullptr;
  bytes_ = 0;
}

}  // namespace glia
