#pragma once

#include "memory/allocator.hpp"
#include "memory/meter.hpp"

#include <map>

namespace glia::memory {

struct Block {
  std::byte* data = nullptr;
  std::int64_t bytes = 0;
  Allocator* source = nullptr;
};

/// The blocks of one tier. `allocate` and `release` need no lock; the cache does.
class Pool {
 public:
  /// These give a block without data if they have none.
  Block allocate(Allocator& source, std::int64_t bytes);
  Block reuse(std::int64_t bytes);

  void release(const Block& block);
  /// Keeps it for `reuse`, unless it is the heap's, which does that itself.
  void recycle(const Block& block);
  /// Releases the largest cached block, if there is any.
  bool shrink();

  std::int64_t cached_bytes() const { return cached_bytes_; }

  /// Counts the cached blocks too.
  Meter meter;

 private:
  Block take(std::multimap<std::int64_t, Block>::iterator cached);

  std::multimap<std::int64_t, Block> cache_;
  std::int64_t cached_bytes_ = 0;
};

}  // namespace glia::memory
