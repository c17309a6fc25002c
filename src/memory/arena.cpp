#include "memory/arena.hpp"

#include "core/arithmetic.hpp"

namespace glia {

std::int64_t Arena::take(std::int64_t bytes) {
  bytes = round_up(bytes, memory_alignment);
  if (bytes == 0) return 0;
  const auto tightest = by_length_.lower_bound({bytes, 0});
  if (tightest == by_length_.end()) {  // Grow, from the last gap on if that reaches the end.
    const bool ends_in_gap =
        !gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_;
    const std::int64_t offset = ends_in_gap ? gaps_.rbegin()->first : size_;
    if (ends_in_gap) close(std::prev(gaps_.end()));
    size_ = offset + bytes;
    return offset;
  }
  const auto [length, offset] = *tightest;
  close(gaps_.find(offset));
  if (length > bytes) open(offset + bytes, length - bytes);
  return offset;
}

void Arena::give_back(std::int64_t offset, std::int64_t bytes) {
  bytes = round_up(bytes, memory_alignment);
  if (bytes == 0 || !reuses_) return;
  if (const auto next = gaps_.find(offset + bytes); next != gaps_.end()) {
    bytes += next->second;
    close(next);
  }
  if (auto before = gaps_.lower_bound(offset); before != gaps_.begin()) {
    if (const auto [start, length] = *--before; start + length == offset) {
      offset = start;
      bytes += length;
      close(before);
    }
  }
  open(offset, bytes);
}

void Arena::open(std::int64_t offset, std::int64_t bytes) {
  gaps_.emplace(offset, bytes);
  by_length_.emplace(bytes, offset);
}

void Arena::close(Gaps::iterator gap) {
  by_length_.erase({gap->second, gap->first});
  gaps_.erase(gap);
}

}  // namespace glia
