#include "memory/allocator.hpp"

#include "core/arithmetic.hpp"

#include <sys/mman.h>

#include <memory>
#include <new>

namespace glia::memory {
namespace {

/// Products read rows that lie pages apart, and huge pages spare them most misses in the address
/// cache. Only those that fit inside the block are asked for, so that it grows no larger.
std::byte* with_huge_pages(void* block, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t page = 2 << 20;
  if (void* data = block; block != nullptr && std::align(page, page, data, bytes) != nullptr) {
    madvise(data, bytes / page * page, MADV_HUGEPAGE);
  }
#endif
  return static_cast<std::byte*>(block);
}

class Heap final : public Allocator {
  static constexpr std::align_val_t alignment{memory_alignment};

  std::byte* allocate(std::int64_t bytes) override {
    return with_huge_pages(operator new(bytes, alignment, std::nothrow), bytes);
  }
  void release(std::byte* data, std::int64_t /*bytes*/) override {
    operator delete(data, alignment);
  }
};

class Pages final : public Allocator {
  std::byte* allocate(std::int64_t bytes) override {
    void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return data == MAP_FAILED ? nullptr : with_huge_pages(data, bytes);
  }
  void release(std::byte* data, std::int64_t bytes) override { munmap(data, bytes); }
};

}  // namespace

// Never destroyed: a host's static objects may hold tensors.

Allocator& heap() {
  static auto* const instance = new Heap;
  return *instance;
}

Allocator& pages() {
  static auto* const instance = new Pages;
  return *instance;
}

}  // namespace glia::memory
