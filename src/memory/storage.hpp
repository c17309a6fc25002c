#pragma once

#include <glia/memory.hpp>

#include "core/kernel.hpp"
#include "memory/pool.hpp"

#include <array>
#include <atomic>
#include <memory>

namespace glia {

namespace memory {
class Manager;
class SpillSpace;
}  // namespace memory

/// What is done with contents. `write` replaces them all, so the old ones are not fetched.
enum class Use : std::uint8_t { read, write, update };

/// A buffer: either Glia's own, which may have a copy on each tier, or a caller's on one of them,
/// which Glia only reads. Its contents are reached through a `Pin`.
class Storage {
 public:
  /// Uninitialised, and aligned for any vector.
  explicit Storage(std::int64_t bytes);
  Storage(const void* borrowed, memory::Tier tier);
  ~Storage();
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  std::int64_t bytes() const { return bytes_; }
  bool is_borrowed() const { return bytes_ == 0; }
  bool is_current(memory::Tier tier) const { return (current_ & bit(tier)) != 0; }
  /// Whether eviction may drop the contents. Change it only while they are pinned.
  void set_disposable(bool disposable) {
    is_disposable_.store(disposable, std::memory_order_relaxed);
  }

  /// Something made from the contents, which is kept until they change. Any thread may add one.
  struct Derived {
    std::shared_ptr<const ir::Operation> operation;
    /// That of the tensor which it was made from.
    std::int64_t offset;
    std::shared_ptr<const void> result;
    std::unique_ptr<Derived> next = nullptr;
  };
  /// Null if there is none.
  const Derived* find_derived(const ir::Operation& operation, std::int64_t offset) const;
  const Derived& add_derived(Derived derived);

 private:
  friend class Pin;
  friend class Stillness;
  friend class memory::Manager;

  struct Copy {
    memory::Block block;
    std::atomic<int> pins = 0;
    /// Those of the pins that `memory::pin` made.
    int holds = 0;
    /// Its key among the tier's residents, or 0.
    std::uint64_t listed_at = 0;
  };

  static unsigned bit(memory::Tier tier) { return 1U << static_cast<unsigned>(tier); }
  Copy& on(memory::Tier tier) { return copies_[static_cast<std::size_t>(tier)]; }

  const std::int64_t bytes_;
  std::array<Copy, 2> copies_;
  std::unique_ptr<memory::SpillSpace> on_disk_;
  /// A bit for each tier whose copy is up to date. A pin counts itself and then reads these; the
  /// manager clears them and then reads the count. So one of the two sees the other, and a pin of a
  /// current copy needs no lock.
  std::atomic<unsigned> current_ = 0;
  std::atomic<std::uint64_t> last_use_ = 0;
  std::atomic<bool> is_disposable_ = false;
  /// A list, which it owns.
  std::atomic<Derived*> derived_ = nullptr;
  /// Whether the manager knows of it.
  bool is_managed_ = false;
};

/// Keeps a storage's contents up to date and in one place, on the host or the device.
class Pin {
 public:
  /// Throws `Error` if there is no room. `offset` is where `data` points.
  Pin(std::shared_ptr<Storage> storage, Use use, memory::Tier tier = memory::Tier::host,
      std::int64_t offset = 0);
  Pin(Pin&&) noexcept = default;
  ~Pin();

  /// New memory that only this pin holds.
  static Pin scratch(std::int64_t bytes, memory::Tier tier = memory::Tier::host) {
    return {std::make_shared<Storage>(bytes), Use::write, tier};
  }

  std::byte* data() const { return data_; }
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

 private:
  std::shared_ptr<Storage> storage_;
  memory::Tier tier_;
  std::byte* data_;
};

/// While one holds, nothing leaves the host, so storage is read there without a pin. Threads that
/// pinned the same weights would contend for their counts. They are over for good once the
/// process sets a budget or evicts a tensor.
class Stillness {
 public:
  Stillness();
  ~Stillness();
  Stillness(const Stillness&) = delete;
  Stillness& operator=(const Stillness&) = delete;

  /// Null if it takes a pin. The caller keeps the storage alive.
  std::byte* data_of(const Storage& storage) const {
    const bool is_there = holders_ != nullptr && storage.is_current(memory::Tier::host);
    return is_there ? storage.copies_[static_cast<std::size_t>(memory::Tier::host)].block.data
                    : nullptr;
  }

  /// From now on none holds. It waits for those that do, which must be other threads'.
  static void end();

 private:
  std::atomic<int>* holders_;
};

}  // namespace glia
