#include "cuda/memory.hpp"

#include "cuda/queue.hpp"

#include <algorithm>
#include <optional>

namespace glia::cuda {
namespace {

class GpuMemory final : public memory::DeviceMemory {
 public:
  std::byte* allocate(std::int64_t bytes) override {
    const Turn turn;
    return allocate_on_device(bytes);
  }

  void release(std::byte* data, std::int64_t /*bytes*/) override {
    const Turn turn;
    turn.finish();
    free_on_device(data);
  }

  void upload(std::byte* device, const std::byte* host, std::int64_t bytes) override {
    const Turn turn;
    for (std::int64_t done = 0; done < bytes; done += Slot::bytes) {
      std::optional<Slot>& slot = slots_[uploads_++ % slots_.size()];
      if (!slot) slot.emplace();
      send(*slot, device + done, host + done, std::min(Slot::bytes, bytes - done), turn);
    }
  }

  void download(std::byte* host, const std::byte* device, std::int64_t bytes) override {
    const Turn turn;
    // The copy would wait too, but could not notice that another rank has failed.
    turn.finish();
    copy_to_host(host, device, bytes, turn.stream());
    turn.finish();
  }

 private:
  /// Where a part of an upload waits for its turn.
  struct Slot {
    static constexpr std::int64_t bytes = 4 << 20;

    Slot() : on_host(allocate_pinned(bytes)), on_device(allocate_on_device(bytes)) {}

    std::byte* on_host;
    /// Null if there was no room.
    std::byte* on_device;
    Event arrived, emptied;
  };

  /// The destination may be a block that earlier work still uses. So the bytes cross the bus on a
  /// stream of their own, while that work runs, and take only the last step after it.
  void send(const Slot& slot, std::byte* to, const std::byte* from, std::int64_t bytes,
            const Turn& turn) {
    constexpr std::int64_t least_worth_overlapping = 16 << 10;
    turn.wait(slot.emptied);
    std::copy_n(from, bytes, slot.on_host);
    if (bytes < least_worth_overlapping || slot.on_device == nullptr) {
      copy_to_device(to, slot.on_host, bytes, turn.stream());
    } else {
      if (bus_ == nullptr) bus_ = make_stream(/*follows_default_stream=*/false);
      copy_to_device(slot.on_device, slot.on_host, bytes, bus_);
      slot.arrived.record(bus_);
      slot.arrived.hold_up(turn.stream());
      copy_on_device(to, slot.on_device, bytes, turn.stream());
    }
    slot.emptied.record(turn.stream());
  }

  std::array<std::optional<Slot>, 8> slots_;
  std::size_t uploads_ = 0;
  Stream bus_ = nullptr;
};

}  // namespace

memory::DeviceMemory& device_memory() {
  static auto* const instance = new GpuMemory;
  return *instance;
}

}  // namespace glia::cuda
