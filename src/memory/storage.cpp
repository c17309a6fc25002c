#include "memory/storage.hpp"

#include "core/arithmetic.hpp"
#include "memory/manager.hpp"
#include "memory/tally.hpp"

#include <pthread.h>

#include <algorithm>

namespace glia {

using memory::Manager;
using memory::Tier;

Storage::Storage(std::int64_t bytes) : bytes_(std::max<std::int64_t>(bytes, 1)) {
  memory::bytes_made += bytes;
  if (bytes_ >= Manager::least_evicted) return;
  on(Tier::host).block = Manager::instance().allocate_small(bytes_);
  current_.store(bit(Tier::host), std::memory_order_relaxed);
}

Storage::Storage(const void* borrowed, Tier tier) : bytes_(0), current_(bit(tier)) {
  on(tier).block.data = static_cast<std::byte*>(const_cast<void*>(borrowed));
}

Storage::~Storage() {
  delete derived_.load();
  if (!is_borrowed()) Manager::instance().forget(*this);
}

const Storage::Derived* Storage::find_derived(const ir::Operation& operation,
                                              std::int64_t offset) const {
  const Derived* entry = derived_.load(std::memory_order_acquire);
  const auto matches = [&] {
    return entry->offset == offset &&
           (entry->operation.get() == &operation || *entry->operation == operation);
  };
  while (entry != nullptr && !matches()) entry = entry->next.get();
  return entry;
}

const Storage::Derived& Storage::add_derived(Derived derived) {
  static std::mutex adding;
  const std::lock_guard lock(adding);
  if (const Derived* rival = find_derived(*derived.operation, derived.offset)) return *rival;
  auto entry = std::make_unique<Derived>(std::move(derived));
  entry->next.reset(derived_.load());
  derived_ = entry.get();
  return *entry.release();
}

Pin::Pin(std::shared_ptr<Storage> storage, Use use, Tier tier, std::int64_t offset)
    : storage_(std::move(storage)), tier_(tier) {
  Manager& manager = Manager::instance();
  Storage::Copy& copy = storage_->on(tier);
  ++copy.pins;
  const unsigned current = storage_->current_, own = Storage::bit(tier);
  if (use == Use::read ? (current & own) == 0 : current != own) {
    try {
      manager.fetch(*storage_, tier, use);
    } catch (...) {
      --copy.pins;
      throw;
    }
  }
  if (use != Use::read && storage_->derived_.load(std::memory_order_relaxed) != nullptr)
    delete storage_->derived_.exchange(nullptr);
  manager.note_use(*storage_);
  data_ = copy.block.data + offset;
}

Pin::~Pin() {
  if (storage_) --storage_->on(tier_).pins;
}

namespace {

struct alignas(memory_alignment) Holders {
  std::atomic<int> count = 0;
};
/// Threads take turns at these, so that each writes to a cache line of its own.
std::array<Holders, 64> all_holders;
std::atomic<bool> has_ended = false;

/// A child has none of the other threads, which would therefore never let go.
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] {
  for (Holders& holders : all_holders) holders.count = 0;
});

}  // namespace

Stillness::Stillness() {
  static std::atomic<unsigned> threads = 0;
  thread_local const unsigned own = threads++ % all_holders.size();
  holders_ = &all_holders[own].count;
  ++*holders_;
  if (has_ended) --*std::exchange(holders_, nullptr);
}

Stillness::~Stillness() {
  if (holders_ != nullptr) --*holders_;
}

void Stillness::end() {
  has_ended = true;
  for (const Holders& holders : all_holders) {
    while (holders.count > 0) std::this_thread::yield();
  }
}

}  // namespace glia
