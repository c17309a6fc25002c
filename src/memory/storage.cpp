#include "memory/storage.hpp"

#include "core/arithmetic.hpp"
#include "core/fail.hpp"

#include <algorithm>
#include <new>

namespace glia {
namespace {

constexpr std::align_val_t alignment{memory_alignment};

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
  }
  return data_;
}

void Storage::release() {
  if (!is_borrowed_) operator delete(data_, alignment);
  data_ = nullptr;
  bytes_ = 0;
}

}  // namespace glia
