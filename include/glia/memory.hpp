#pragma once

#include <glia/tensor.hpp>

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)

// Where the elements of tensors are kept. All of this is safe to call from any thread.
namespace glia::memory {

enum class Tier : std::uint8_t { host, device, disk };

/// Budgets are in bytes, and 0 is none.
struct Options {
  std::int64_t host_budget = 0;
  std::int64_t device_budget = 0;
  std::int64_t disk_budget = 0;
  /// By default the system's folder for temporary files. The spill file in it has no name.
  std::string spill_dir = {};
  /// Gets a line for each transfer between tiers.
  std::ostream* log = nullptr;
};

/// For the whole process. Compiled functions plan anew to fit, and a pool that is over its budget
/// evicts when it is next asked for memory.
void configure(const Options& options);
Options options();

/// Takes "8GiB", "1.5 GB", "512M" or "4096". KB is 1,000 bytes; KiB and a lone K are 1,024.
std::int64_t parse_bytes(std::string_view text);

struct Usage {
  std::int64_t bytes = 0;
  /// The part of `bytes` that cannot be evicted now.
  std::int64_t pinned_bytes = 0;
  /// Freed blocks that are kept for reuse. They count against the budget, and in the peak.
  std::int64_t cached_bytes = 0;
  std::int64_t peak_bytes = 0;
  std::int64_t budget = 0;
};

struct Report {
  Usage host;
  Usage device;
  Usage disk;
  /// An estimate of the host memory that compiled plans themselves take, besides tensors.
  std::int64_t plan_bytes = 0;
};

Report report();
void reset_peaks();
/// A table with a row per tier.
std::ostream& operator<<(std::ostream& out, const Report& report);

/// Brings the elements there, and keeps them there until as many calls of `unpin`.
void pin(const Tensor& x, Device where = Device::cpu());
void unpin(const Tensor& x, Device where = Device::cpu());
/// Moves the elements down a tier, from a device to the host or from the host to disk. Throws if
/// they are pinned or borrowed.
void evict(const Tensor& x, Device from = Device::cpu());
/// Whether the tier has a copy that is up to date.
bool is_resident(const Tensor& x, Tier tier);

}  // namespace glia::memory

#pragma GCC visibility pop
