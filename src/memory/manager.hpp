#pragma once

#include "core/private_api.hpp"
#include "memory/spill.hpp"
#include "memory/storage.hpp"

#include <chrono>
#include <map>
#include <mutex>
#include <thread>

namespace glia::memory {

/// Keeps each tier within its budget, by moving the storage that was used longest ago down a tier.
class GLIA_PRIVATE_API Manager {
 public:
  /// Smaller storage is counted, but is not worth a lock or a trip to the disk.
  static constexpr std::int64_t least_evicted = 4096;

  static Manager& instance();

  void configure(const Options& options);
  Options options();
  Report report();
  void reset_peaks();

  /// Makes this the device tier, or none. No storage may have a copy on the one before.
  void attach(DeviceMemory* device);
  bool has_device() const { return device_ != nullptr; }

  /// Copies to the host from the device, or the reverse.
  void carry(Tier destination, std::byte* to, const std::byte* from, std::int64_t bytes);

  // For `Storage` and `Pin`.
  Block allocate_small(std::int64_t bytes);
  void fetch(Storage& storage, Tier tier, Use use);
  void note_use(Storage& storage) {
    if (has_budget_.load(std::memory_order_relaxed)) storage.last_use_ = ++clock_;
  }
  void forget(Storage& storage);

  // Behind the public functions.
  void hold(Storage& storage, Tier tier);
  void let_go(Storage& storage, Tier tier);
  void force_out(Storage& storage, Tier tier);
  bool is_current(const Storage& storage, Tier tier);

  // For plans.
  /// The memory that all threads' kernels may pin together, or 0 for any amount.
  std::int64_t usable_budget(Tier tier) const;
  /// The part of that which a plan may fill.
  std::int64_t plan_budget(Tier tier) const;
  /// Keeps plans from counting on so much more, or less, of the budget.
  void set_aside(Tier tier, std::int64_t bytes) { level(tier).set_aside += bytes; }
  /// Shows a plan's own bytes in the report for as long as the result lives.
  std::shared_ptr<void> enter_plan(std::int64_t bytes);
  /// Throws now if later pins of up to `bytes` could fail for want of memory or disk.
  void guarantee(Tier tier, std::int64_t bytes);
  void read_ahead(Storage& storage);
  std::unique_ptr<SpillSpace> spill_space(std::int64_t bytes);
  void log(Tier from, Tier to, std::int64_t bytes);

 private:
  struct Level {
    Pool pool;
    /// All that can be evicted, by a time of use that may be out of date.
    std::map<std::uint64_t, Storage*> residents;
    std::atomic<std::int64_t> set_aside = 0;
  };

  Level& level(Tier tier) { return levels_[static_cast<std::size_t>(tier)]; }
  Usage usage_of(Tier tier);
  [[noreturn]] void fail_for_room(Tier tier, std::int64_t bytes);

  template <class Action>
  void when_there_is_room(Tier tier, const Action& action);
  Block find_room(Tier tier, std::int64_t bytes);
  void place(Storage& storage, Tier tier);
  void remove(Storage& storage, Tier tier);
  void transfer(Storage& storage, Tier from, Tier to);
  bool evict(Storage& storage, Tier tier);
  bool evict_oldest(Tier tier);

  std::atomic<bool> has_budget_ = false;
  std::atomic<std::uint64_t> clock_ = 0;
  std::atomic<DeviceMemory*> device_ = nullptr;
  Meter disk_;
  std::atomic<std::int64_t> plan_bytes_ = 0;

  /// Guards those below, and all in a `Storage` that is not atomic.
  std::recursive_mutex mutex_;
  Options options_;
  std::array<Level, 2> levels_;
  std::weak_ptr<SpillFile> file_;
  /// The last thread that asked for room, and when another last did.
  std::thread::id last_asker_;
  std::chrono::steady_clock::time_point contended_at_;
};

/// Host memory that plans leave to something else while this lives.
class Reservation {
 public:
  explicit Reservation(std::int64_t bytes) : bytes_(bytes) {
    Manager::instance().set_aside(Tier::host, bytes);
  }
  ~Reservation() { Manager::instance().set_aside(Tier::host, -bytes_); }
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;

 private:
  std::int64_t bytes_;
};

std::string_view name_of(Tier tier);

}  // namespace glia::memory
