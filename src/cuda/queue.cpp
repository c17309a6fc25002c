#include "cuda/queue.hpp"

#include "core/backend.hpp"
#include "core/settings.hpp"
#include "core/transport.hpp"

#include <map>
#include <utility>

namespace glia::cuda {
namespace {

struct Queue {
  explicit Queue(const Gpu& opened) : gpu(opened) {}

  Gpu gpu;
  std::recursive_mutex mutex;
  Stream own = make_stream(/*follows_default_stream=*/true);
  Stream last_used = own;
  /// The end of the work on `last_used`, if that is a caller's, who may since have destroyed it.
  Event handover;
};

/// Never destroyed: a host's static objects may hold tensors.
Queue* queue = nullptr;

thread_local std::map<const void*, std::function<void()>> watches;

void poll_until(const std::function<bool()>& is_done) {
  try {
    for (ir::Waiting waiting; !is_done(); waiting.relax()) {
      for (const auto& [key, check] : watches) check();
    }
  } catch (...) {
    // One failure concerns all of this rank's transfers.
    for (const auto& [key, check] : std::exchange(watches, {})) {
      try {
        check();
      } catch (const std::exception&) {
        continue;
      }
    }
    throw;
  }
}

}  // namespace

void open_gpu(int index) {
  const Gpu opened(index);
  const Gpu::Use use(opened);
  queue = new Queue(opened);
}

const Gpu& gpu() { return queue->gpu; }

Turn::Turn() : lock_(queue->mutex), use_(queue->gpu), stream_(Settings::current().stream) {
  if (stream_ == nullptr) stream_ = queue->own;
  // A caller's new stream may have the handle of an old one.
  if (stream_ == queue->own && queue->last_used == queue->own) return;
  if (queue->last_used == queue->own) queue->handover.record(queue->own);
  queue->handover.hold_up(stream_);
  queue->last_used = stream_;
}

Turn::~Turn() {
  if (stream_ == queue->own) return;
  try {
    queue->handover.record(stream_);
  } catch (const std::exception&) {
    return;  // The next call meets the same fault.
  }
}

void Turn::finish() const {
  if (watches.empty()) return wait_for(stream_);
  poll_until([&] { return is_idle(stream_); });
  watches.clear();
}

void Turn::wait(const Event& event) const {
  watches.empty() ? event.wait() : poll_until([&] { return event.has_passed(); });
}

void watch_while_waiting(const void* key, std::function<void()> check) {
  watches.insert_or_assign(key, std::move(check));
}

}  // namespace glia::cuda
