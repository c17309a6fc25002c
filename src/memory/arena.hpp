#pragma once

#include <cstdint>
#include <map>
#include <set>

namespace glia {

/// Deals out offsets in a block of memory that does not exist yet, and finds how large it must be.
class Arena {
 public:
  /// Without reuse, a kernel that strays from its operands cannot go unnoticed in another's.
  explicit Arena(bool reuses) : reuses_(reuses) {}

  std::int64_t take(std::int64_t bytes);
  void give_back(std::int64_t offset, std::int64_t bytes);
  std::int64_t size() const { return size_; }

 private:
  using Gaps = std::map<std::int64_t, std::int64_t>;

  void open(std::int64_t offset, std::int64_t bytes);
  void close(Gaps::iterator gap);

  bool reuses_;
  std::int64_t size_ = 0;
  /// Lengths by offset. No two touch.
  Gaps gaps_;
  /// The same as pairs of length and offset.
  std::set<std::pair<std::int64_t, std::int64_t>> by_length_;
};

}  // namespace glia
