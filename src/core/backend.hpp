#pragma once

#include <glia/device.hpp>

#include "core/kernel.hpp"

#include <memory>
#include <span>

namespace glia {

namespace ir {

/// One phase of one kernel in a sequence.
struct Launch {
  const Kernel* kernel = nullptr;
  int phase = 0;
  /// Where its buffers start in the table: the shared scratch, then the operands.
  std::size_t first_buffer = 0;
  /// The thread that runs part 0. Later parts go to the following threads.
  int thread = 0;
  /// Whether all earlier launches must have ended on all threads.
  bool waits = false;
};

struct Sequence {
  std::span<const Launch> launches;
  std::byte* const* buffers = nullptr;
  int threads = 1;
  /// `local_bytes` for each thread.
  std::byte* local = nullptr;
  std::int64_t local_bytes = 0;
  /// Results too small to be normal numbers may become zero.
  bool flush_denormals = false;
  /// If not null, launches run one at a time and these get the time of each.
  double* seconds = nullptr;
};

}  // namespace ir

/// What a device supplies to run primitives, one at a time or as a plan.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::unique_ptr<ir::Kernel> prepare(const ir::KernelSpec& spec) const = 0;
  /// If a kernel throws, no launch that waits for it runs, and the exception is passed on.
  virtual void run(const ir::Sequence& sequence) const = 0;
  virtual void synchronize() const = 0;
};

/// Throws if this build cannot use the device.
const Backend& backend_for(Device device);

}  // namespace glia
