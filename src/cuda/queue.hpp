#pragma once

#include "cuda/vendor/driver.hpp"

#include <mutex>

namespace glia::cuda {

/// Makes this the process's GPU. Call it once, before all below.
void open_gpu(int index);
const Gpu& gpu();

/// The right to give the GPU work, which threads have in turn. The work runs in the order in which
/// it is given, even if callers' streams differ. That is why a freed block can be used again at
/// once.
///
/// The memory manager takes turns while it is locked, so it must not be called during one.
class Turn {
 public:
  Turn();
  ~Turn();
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  Stream stream() const { return stream_; }
  /// Waits for all work so far.
  void finish() const;
  void wait(const Event& event) const;

 private:
  std::scoped_lock<std::recursive_mutex> lock_;
  Gpu::Use use_;
  Stream stream_;
};

/// Work that waits for other ranks would wait for ever if one has failed. So until this thread next
/// finishes a turn, its waits call `check`, which must end such work and throw.
void watch_while_waiting(const void* key, std::function<void()> check);

}  // namespace glia::cuda
