#pragma once

#include <cstddef>
#include <cstdint>

namespace glia::memory {

/// A source of blocks that are aligned for any vector.
class Allocator {
 public:
  virtual ~Allocator() = default;
  /// Null if there is no room.
  virtual std::byte* allocate(std::int64_t bytes) = 0;
  virtual void release(std::byte* data, std::int64_t bytes) = 0;
};

/// Memory that the host cannot address.
class DeviceMemory : public Allocator {
 public:
  virtual void upload(std::byte* device, const std::byte* host, std::int64_t bytes) = 0;
  virtual void download(std::byte* host, const std::byte* device, std::int64_t bytes) = 0;
};

/// The C++ heap, which keeps freed memory as it sees fit.
Allocator& heap();
/// Whole pages, which leave the process when they are released.
Allocator& pages();

}  // namespace glia::memory
