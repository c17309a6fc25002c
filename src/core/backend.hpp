#pragma once

#include <glia/device.hpp>

#include "core/kernel.hpp"
#include "core/private_api.hpp"

#include <functional>
#include <memory>
#include <optional>
#include <span>

namespace glia {

namespace ir {

/// One phase of one kernel in a sequence.
struct Launch {
  const Kernel* kernel = nullptr;
  int phase = 0;
  /// Where its buffers start in the table: the shared scratch, then the operands.
  std::size_t first_buffer = 0;
  /// The thread that starts with part 0. Later parts go to the following threads.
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

/// Work for this thread to do, once, when a device would otherwise keep it waiting.
class GLIA_PRIVATE_API Overlap {
 public:
  explicit Overlap(std::function<void()> work);
  ~Overlap();
  Overlap(const Overlap&) = delete;
  Overlap& operator=(const Overlap&) = delete;

  /// Does it now, unless that has happened or there is none.
  static void catch_up();

 private:
  std::function<void()> work_;
  Overlap* outer_;
};

}  // namespace ir

/// What a device supplies to run primitives, one at a time or as a plan.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::unique_ptr<ir::Kernel> prepare(const ir::KernelSpec& spec) const = 0;
  /// The `pack` that rewrites a product's second input for faster reading, if that pays when done
  /// once for many calls. The product then takes the result as a third input.
  virtual std::optional<ir::Operation> packing_for(const ir::KernelSpec& /*product*/) const {
    return {};
  }
  /// If a kernel throws, no launch that waits for it runs, and the exception is passed on. Other
  /// work may still be under way on return, and precedes all that the back end is given later.
  virtual void run(const ir::Sequence& sequence) const = 0;
  /// Within the device's memory.
  virtual void copy(std::byte* to, const std::byte* from, std::int64_t bytes) const = 0;
  /// Lets `launch` put work of its own on the device's stream.
  virtual void enqueue(const std::function<void(void* stream)>& launch) const = 0;
  virtual void synchronize() const = 0;
};

/// Throws `InputError` if the device cannot be used.
const Backend& backend_for(Device device);

}  // namespace glia
