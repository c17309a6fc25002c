#pragma once

#include <glia/device.hpp>

#include <string_view>

namespace glia {

/// The threads that operations use on this thread. Unless set, it is the least of OpenMP's
/// setting, the affinity mask and the cgroup's CPU quota. Inside a parallel region it is 1.
int thread_count();
/// Sets the count for the whole process; 0 restores the default. OpenMP's settings stay untouched.
void set_thread_count(int threads);

/// The vector instructions that the CPU kernels use: "avx512", "avx2" or "baseline".
std::string_view instruction_set();

/// Where and how widely work runs.
struct Context {
  Device device = {};
  /// 0 leaves the count as it is.
  int threads = 0;
  /// The device's stream handle, or null for its default. The CPU has none.
  void* stream = nullptr;

  /// Waits until the work queued on the device is done. Throws if the device is not available.
  void synchronize() const;
  friend bool operator==(const Context&, const Context&) = default;
};

/// Applies a context's thread count to this thread while it lives.
class ContextScope {
 public:
  explicit ContextScope(const Context& context);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  int outer_threads_;
};

}  // namespace glia
