#pragma once

#include <glia/device.hpp>

#include <cstdint>
#include <string_view>

#pragma GCC visibility push(default)

namespace glia {

/// The threads that operations use on this thread. Unless set, it is the least of OpenMP's
/// setting, the affinity mask and the cgroup's CPU quota, of which the ranks on a node each take a
/// share. Inside a parallel region it is 1.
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
  /// A `cudaStream_t`, or null for Glia's own. The CPU has none.
  void* stream = nullptr;

  /// Waits until the work queued on the device is done. Throws if the device is not available.
  void synchronize() const;
  friend bool operator==(const Context&, const Context&) = default;
};

/// Applies a context's thread count and stream to this thread while it lives.
class ContextScope {
 public:
  explicit ContextScope(const Context& context);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  int outer_threads_;
  void* outer_stream_;
};

/// How matrix products and convolutions of float32 tensors multiply. Depthwise convolutions and the
/// products inside attention are always in full precision.
enum class Precision : std::uint8_t {
  full,
  /// The factors are rounded to bfloat16. Sums, results and weights stay float32.
  bfloat16,
  /// A GPU may keep only ten bits of the factors' fractions. The CPU keeps all.
  tf32,
};

/// Sets the precision on this thread while it lives. A product's derivatives have the precision
/// that the product had.
class PrecisionScope {
 public:
  explicit PrecisionScope(Precision precision);
  ~PrecisionScope();
  PrecisionScope(const PrecisionScope&) = delete;
  PrecisionScope& operator=(const PrecisionScope&) = delete;

  static Precision current();

 private:
  Precision outer_;
};

/// Whether the processor has instructions for `Precision::bfloat16`. Without them it is slower than
/// full precision.
bool has_bfloat16_instructions();

/// Whether `mpirun`, `srun` or their like started this process as a rank.
bool is_launched_as_rank();

}  // namespace glia

#pragma GCC visibility pop
