#include "memory/arena.hpp"

#include "core/arithmetic.hpp"

namespace glia {

std::int64_t Arena::take(std::int64_t bytes) {
  bytes = round_up(bytes, memory_alignment);
  if (bytes == 0) return 0;
  auto best = gaps_.end();
  for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
    const bool is_tighter = best == gaps_.end() || gap->second < best->second;
    if (gap->second >= bytes && is_tighter) best = gap;
  }
  if (best == gaps_.end()) {  // Grow, from the last gap on if that reaches the end.
    const bool ends_in_gap =
        !gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_;
    const std::int64_t offset = ends_in_gap ? gaps_.rbegin()->first : size_;
    gaps_.erase(offset);
    size_ = offset + bytes;
    return offset;
  }
  const auto [offset, length] = *best;
  gaps_.erase(best);
  if (length > bytes) gaps_[offset + bytes] = length - bytes;
  return offset;
}

void Arena::give_back(std::int64_t offset, std::int64_t bytes) {
  bytes = round_up(bytes, memory_alignment);
  if (bytes == 0 || !reuses_) return;
  if (const auto next = gaps_.extract(offset + bytes)) bytes += next.mapped();
  const auto gap = gaps_.emplace(offset, bytes).first;
  if (gap == gaps_.begin()) return;
  if (auto& [start, length] = *std::prev(gap); start + length == offset) {
    length += bytes;
    gaps_.erase(gap);
  }
}

}  // namespace glia
