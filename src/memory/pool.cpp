#include "memory/pool.hpp"

namespace glia::memory {

Block Pool::allocate(Allocator& source, std::int64_t bytes) {
  const Block block{source.allocate(bytes), bytes, &source};
  if (block.data != nullptr) meter.add(bytes);
  return block;
}

/// Only an exact fit, since plans count on taking no more of the budget than they ask for.
Block Pool::reuse(std::int64_t bytes) {
  const auto found = cache_.find(bytes);
  return found == cache_.end() ? Block() : take(found);
}

void Pool::release(const Block& block) {
  block.source->release(block.data, block.bytes);
  meter.add(-block.bytes);
}

void Pool::recycle(const Block& block) {
  if (block.source == &heap()) return release(block);
  cache_.emplace(block.bytes, block);
  cached_bytes_ += block.bytes;
}

bool Pool::shrink() {
  if (cache_.empty()) return false;
  release(take(std::prev(cache_.end())));
  return true;
}

Block Pool::take(std::multimap<std::int64_t, Block>::iterator cached) {
  cached_bytes_ -= cached->first;
  return cache_.extract(cached).mapped();
}

}  // namespace glia::memory
