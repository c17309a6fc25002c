#pragma once

#include <cstddef>
#include <cstdint>

namespace glia {

/// A buffer in host memory: either Glia's own, or a caller's that Glia only reads.
class Storage {
 public:
  Storage() = default;
  /// Uninitialised, and aligned for any vector. Throws `Error` if there is no room.
  explicit Storage(std::int64_t bytes);
  explicit Storage(const void* borrowed);
  ~Storage();
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  std::byte* data() const { return data_; }
  bool is_borrowed() const { return is_borrowed_; }
  /// Makes room for at least `bytes`. Growing loses the contents.
  std::byte* reserve(std::int64_t bytes);

 private:
  void release();

  std::byte* data_ = nullptr;
  std::int64_t bytes_ = 0;
  bool is_borrowed_ = false;
};

}  // namespace glia
