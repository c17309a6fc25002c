#include "memory/storage.hpp"

#include "memory/manager.hpp"

#include <algorithm>

namespace glia {

using memory::Manager;
using memory::Tier;

Storage::Storage(std::int64_t bytes) : bytes_(std::max<std::int64_t>(bytes, 1)) {
  if (bytes_ >= Manager::least_evicted) return;
  on(Tier::host).block = Manager::instance().allocate_small(bytes_);
  current_.store(bit(Tier::host), std::memory_order_relaxed);
}

Storage::Storage(const void* borrowed, Tier tier) : bytes_(0), current_(bit(tier)) {
  on(tier).block.data = static_cast<std::byte*>(const_cast<void*>(borrowed));
}

Storage::~Storage() {
  if (!is_borrowed()) Manager::instance().forget(*this);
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
  manager.note_use(*storage_);
  data_ = copy.block.data + offset;
}

Pin::~Pin() {
  if (storage_) --storage_->on(tier_).pins;
}

}  // namespace glia
