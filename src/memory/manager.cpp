#include "memory/manager.hpp"

#include "core/fail.hpp"
#include "memory/turn.hpp"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <ostream>

namespace glia::memory {
namespace {

/// Under a budget, larger blocks bypass the heap, whose gaps would stay resident.
constexpr std::int64_t least_mapped = 64 << 10;

struct NoRoom : Error {
  using Error::Error;
};

}  // namespace

std::string_view name_of(Tier tier) {
  constexpr std::string_view names[] = {"host", "device", "disk"};
  return names[static_cast<std::size_t>(tier)];
}

Manager& Manager::instance() {
  // Never destroyed: a host's static objects may hold tensors.
  static auto* const manager = new Manager;
  return *manager;
}

// Settings and figures.

void Manager::configure(const Options& options) {
  for (const std::int64_t bytes :
       {options.host_budget, options.device_budget, options.disk_budget}) {
    if (bytes < 0) fail<InputError>("a budget cannot be {} bytes", bytes);
  }
  if (options.host_budget > 0) Stillness::end();
  const std::lock_guard lock(mutex_);
  if (options.spill_dir != options_.spill_dir) {
    // A wrong folder shows now, not hours later.
    if (!options.spill_dir.empty()) const SpillFile trial(options.spill_dir, disk_);
    file_.reset();
  }
  options_ = options;
  level(Tier::host).pool.meter.budget = options.host_budget;
  level(Tier::device).pool.meter.budget = options.device_budget;
  disk_.budget = options.disk_budget;
  has_budget_ = options.host_budget > 0 || options.device_budget > 0;
  for (Level& each : levels_) {
    while (each.pool.shrink()) {
    }
  }
}

Options Manager::options() {
  const std::lock_guard lock(mutex_);
  return options_;
}

Usage Manager::usage_of(Tier tier) {
  auto& [pool, residents, set_aside] = level(tier);
  Usage usage{.bytes = pool.meter.bytes - pool.cached_bytes(),
              .cached_bytes = pool.cached_bytes(),
              .peak_bytes = pool.meter.peak,
              .budget = pool.meter.budget};
  usage.pinned_bytes = usage.bytes;
  for (const auto& [time, storage] : residents) {
    if (storage->on(tier).pins == 0) usage.pinned_bytes -= storage->bytes();
  }
  return usage;
}

Report Manager::report() {
  const std::lock_guard lock(mutex_);
  return {usage_of(Tier::host),
          usage_of(Tier::device),
          {.bytes = disk_.bytes, .peak_bytes = disk_.peak, .budget = disk_.budget},
          plan_bytes_};
}

void Manager::reset_peaks() {
  for (Meter* meter : {&level(Tier::host).pool.meter, &level(Tier::device).pool.meter, &disk_}) {
    meter->peak = meter->bytes.load();
  }
}

void Manager::attach(DeviceMemory* device) {
  const std::lock_guard lock(mutex_);
  while (level(Tier::device).pool.shrink()) {
  }
  device_ = device;
}

void Manager::log(Tier from, Tier to, std::int64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (options_.log == nullptr) return;
  *options_.log << fmt::format("{} to {}: {} bytes\n", name_of(from), name_of(to), bytes);
}

// Making room.

void Manager::fail_for_room(Tier tier, std::int64_t bytes) {
  const Usage usage = usage_of(tier);
  fail<NoRoom>(
      "the {} budget of {} bytes has no room for {} more: {} are in use and cannot be evicted",
      name_of(tier), usage.budget, bytes, usage.pinned_bytes);
}

/// Runs the action under the lock, and again if other threads may yet make room for it. Their turns
/// are sure to end. Their views may stay open for ever, so the wait for those is short.
template <class Action>
void Manager::when_there_is_room(Tier tier, const Action& action) {
  using namespace std::chrono_literals;
  const auto now = std::chrono::steady_clock::now;
  std::optional<Turn> alone;
  for (auto pause = 1ms;; pause *= 2) {
    std::unique_lock lock(mutex_);
    const std::thread::id asker = std::this_thread::get_id();
    const std::thread::id before = std::exchange(last_asker_, asker);
    if (before != asker && before != std::thread::id()) contended_at_ = now();
    try {
      return action();
    } catch (const NoRoom&) {
      if (pause > 1s || (Turn::is_taken() && now() - contended_at_ > 10s)) throw;
    }
    lock.unlock();
    if (Turn::is_taken()) {
      std::this_thread::sleep_for(pause);
    } else {
      alone.emplace(tier, INT64_MAX);
    }
  }
}

Block Manager::allocate_small(std::int64_t bytes) {
  const Block block = level(Tier::host).pool.allocate(heap(), bytes);
  if (block.data == nullptr) fail("out of memory: cannot allocate {} bytes", bytes);
  return block;
}

Block Manager::find_room(Tier tier, std::int64_t bytes) {
  Pool& pool = level(tier).pool;
  const std::int64_t budget = pool.meter.budget;
  if (budget > 0 && bytes > budget) fail_for_room(tier, bytes);
  Allocator& host = budget > 0 && bytes >= least_mapped ? pages() : heap();
  Allocator& source = tier == Tier::host ? host : *device_.load();
  while (true) {
    if (const Block cached = pool.reuse(bytes); cached.data != nullptr) return cached;
    if (!pool.meter.has_room(bytes)) {
      if (!pool.shrink() && !evict_oldest(tier)) fail_for_room(tier, bytes);
      continue;
    }
    if (const Block fresh = pool.allocate(source, bytes); fresh.data != nullptr) return fresh;
    // A device's size is a budget too. The host's disk is used only when a budget asks for it.
    if (!pool.shrink() && (tier == Tier::host || !evict_oldest(tier))) {
      fail("out of memory: cannot allocate {} bytes on the {}, where {} are in use", bytes,
           name_of(tier), pool.meter.bytes.load());
    }
  }
}

void Manager::place(Storage& storage, Tier tier) {
  Storage::Copy& copy = storage.on(tier);
  if (copy.block.data != nullptr) return;
  copy.block = find_room(tier, storage.bytes());
  copy.listed_at = ++clock_;
  level(tier).residents.emplace(copy.listed_at, &storage);
}

void Manager::remove(Storage& storage, Tier tier) {
  Storage::Copy& copy = storage.on(tier);
  if (copy.block.data == nullptr) return;
  Pool& pool = level(tier).pool;
  const Block block = std::exchange(copy.block, {});
  level(tier).residents.erase(std::exchange(copy.listed_at, 0));
  tier == Tier::host&& pool.meter.budget == 0 ? pool.release(block) : pool.recycle(block);
}

void Manager::transfer(Storage& storage, Tier from, Tier to) {
  if (to != Tier::disk) place(storage, to);
  const std::int64_t bytes = storage.bytes();
  const std::span host(storage.on(Tier::host).block.data, bytes);
  std::byte* const device = storage.on(Tier::device).block.data;
  if (to == Tier::disk) {
    if (!storage.on_disk_) storage.on_disk_ = spill_space(bytes);
    storage.on_disk_->write(0, host);
  } else if (from == Tier::disk) {
    storage.on_disk_->read(0, host);
  } else {
    return to == Tier::device ? carry(to, device, host.data(), bytes)
                              : carry(to, host.data(), device, bytes);
  }
  log(from, to, bytes);
}

void Manager::carry(Tier destination, std::byte* to, const std::byte* from, std::int64_t bytes) {
  const bool uploads = destination == Tier::device;
  uploads ? device_.load()->upload(to, from, bytes) : device_.load()->download(to, from, bytes);
  log(uploads ? Tier::host : Tier::device, destination, bytes);
}

/// False if it is pinned. If it throws, the contents stay where they are.
bool Manager::evict(Storage& storage, Tier tier) {
  const unsigned own = Storage::bit(tier);
  unsigned current = storage.current_.exchange(0);
  const bool is_free = storage.on(tier).pins == 0;
  try {
    if (is_free && current == own && !storage.is_disposable_) {
      const Tier below = tier == Tier::device ? Tier::host : Tier::disk;
      transfer(storage, tier, below);
      current |= Storage::bit(below);
    }
  } catch (...) {
    storage.current_ = current;
    throw;
  }
  if (is_free) remove(storage, tier);
  storage.current_ = is_free ? current & ~own : current;
  return is_free;
}

bool Manager::evict_oldest(Tier tier) {
  auto& residents = level(tier).residents;
  for (auto at = residents.begin(); at != residents.end();) {
    const auto [listed_at, storage] = *at;
    if (const std::uint64_t used = storage->last_use_; used > listed_at) {
      residents.erase(at);
      residents.emplace(storage->on(tier).listed_at = used, storage);
    } else if (evict(*storage, tier)) {
      return true;
    }
    at = residents.upper_bound(listed_at);
  }
  return false;
}

// Storage.

void Manager::fetch(Storage& storage, Tier tier, Use use) {
  when_there_is_room(tier, [&] {
    storage.is_managed_ = true;
    place(storage, tier);
    const auto refresh = [&](Tier from, Tier to) {
      transfer(storage, from, to);
      storage.current_ |= Storage::bit(to);
    };
    if (use != Use::write && storage.current_ != 0 && !storage.is_current(tier)) {
      if (!storage.is_current(Tier::host)) {
        refresh(storage.is_current(Tier::device) ? Tier::device : Tier::disk, Tier::host);
      }
      if (tier == Tier::device) refresh(Tier::host, Tier::device);
    }
    storage.current_ = Storage::bit(tier) | (use == Use::read ? storage.current_.load() : 0);
  });
}

void Manager::forget(Storage& storage) {
  if (!storage.is_managed_) {
    const Block& small = storage.on(Tier::host).block;
    if (small.data != nullptr) level(Tier::host).pool.release(small);
    return;
  }
  const std::lock_guard lock(mutex_);
  for (const Tier tier : {Tier::host, Tier::device}) {
    if (storage.on(tier).holds > 0) set_aside(tier, -storage.bytes());
    remove(storage, tier);
  }
}

/// The caller has it pinned.
void Manager::hold(Storage& storage, Tier tier) {
  const std::lock_guard lock(mutex_);
  storage.is_managed_ = true;
  ++storage.on(tier).pins;
  if (++storage.on(tier).holds == 1) set_aside(tier, storage.bytes());
}

void Manager::let_go(Storage& storage, Tier tier) {
  const std::lock_guard lock(mutex_);
  if (storage.on(tier).holds == 0) return;
  --storage.on(tier).pins;
  if (--storage.on(tier).holds == 0) set_aside(tier, -storage.bytes());
}

void Manager::force_out(Storage& storage, Tier tier) {
  Stillness::end();
  const std::lock_guard lock(mutex_);
  if (storage.is_borrowed()) fail("evict: the tensor wraps memory that is not Glia's");
  storage.is_managed_ = true;
  if (!evict(storage, tier)) {
    fail("evict: the tensor is pinned on the {}, or a view of it is open", name_of(tier));
  }
}

/// The lock waits out an eviction, during which no tier seems current.
bool Manager::is_current(const Storage& storage, Tier tier) {
  const std::lock_guard lock(mutex_);
  return storage.is_current(tier);
}

// Plans.

std::int64_t Manager::usable_budget(Tier tier) const {
  const Level& own = levels_[static_cast<std::size_t>(tier)];
  const std::int64_t budget = own.pool.meter.budget.load(std::memory_order_relaxed);
  // The rest is for small tensors.
  return budget - std::min<std::int64_t>(budget / 16, 4 << 20);
}

std::int64_t Manager::plan_budget(Tier tier) const {
  const std::int64_t usable = usable_budget(tier);
  if (usable == 0) return 0;
  return std::max<std::int64_t>(usable - levels_[static_cast<std::size_t>(tier)].set_aside, 1);
}

std::shared_ptr<void> Manager::enter_plan(std::int64_t bytes) {
  plan_bytes_ += bytes;
  return {nullptr, [this, bytes](void*) { plan_bytes_ -= bytes; }};
}

void Manager::guarantee(Tier tier, std::int64_t bytes) {
  when_there_is_room(tier, [&] {
    const Usage usage = usage_of(tier);
    if (usage.budget > 0 && usage.pinned_bytes + bytes > usage.budget) fail_for_room(tier, bytes);
  });
  const std::lock_guard lock(mutex_);
  if (options_.host_budget == 0) return;
  if (const auto file = file_.lock()) file->unshare();
  for (const auto& [time, storage] : level(Tier::host).residents) {
    if (storage->on_disk_ || storage->is_disposable_ || storage->on(Tier::host).pins > 0) continue;
    storage->on_disk_ = spill_space(storage->bytes());
  }
}

void Manager::read_ahead(Storage& storage) {
  if (storage.current_ != Storage::bit(Tier::disk)) return;
  const std::lock_guard lock(mutex_);
  storage.on_disk_->read_ahead(0, storage.bytes());
}

std::unique_ptr<SpillSpace> Manager::spill_space(std::int64_t bytes) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<SpillFile> file = file_.lock();
  if (!file) {
    std::error_code error;
    const std::string& chosen = options_.spill_dir;
    const std::string folder =
        chosen.empty() ? std::filesystem::temp_directory_path(error).string() : chosen;
    if (error) fail("there is no folder for temporary files ({}); set spill_dir", error.message());
    file_ = file = std::make_shared<SpillFile>(folder, disk_);
  }
  return std::make_unique<SpillSpace>(file, bytes);
}

}  // namespace glia::memory
