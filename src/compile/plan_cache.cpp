#include "compile/plan_cache.hpp"

#include "core/arithmetic.hpp"
#include "core/fail.hpp"

#include <algorithm>

namespace glia::detail {

struct PlanCache::Lane {
  bool take() { return !is_taken.load(std::memory_order_relaxed) && !is_taken.exchange(true); }

  std::atomic<Lane*> next = nullptr;
  alignas(memory_alignment) std::atomic<bool> is_taken = false;
  std::atomic<bool> is_replaying = false;
  /// Some of the cache's plans, behind counts of references that no other lane has.
  Plans recent;
  ir::Workspace workspace;
};

/// Holds the lane that this thread had last, or else the first that is free. So calls that do not
/// overlap share one workspace.
class PlanCache::Lease {
 public:
  explicit Lease(PlanCache& cache) : cache_(cache) {
    thread_local int habit = 0;
    lane_ = cache.lanes_;
    for (int i = 0; i < habit && lane_ != nullptr; ++i) lane_ = lane_->next;
    if (lane_ != nullptr && lane_->take()) return;
    int place = 0;
    for (std::atomic<Lane*>* link = &cache.lanes_;; link = &lane_->next, ++place) {
      if (*link == nullptr) {
        auto fresh = std::make_unique<Lane>();
        if (Lane* none = nullptr; link->compare_exchange_strong(none, fresh.get()))
          lane_ = fresh.release();
      }
      lane_ = *link;
      if (lane_->take()) break;
    }
    if (place > 0) habit = place;
  }
  ~Lease() {
    if (changes_state_) cache_.is_changing_state_ = false;
    lane_->is_replaying.store(false, std::memory_order_release);
    lane_->is_taken.store(false, std::memory_order_release);
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  Lane* operator->() const { return lane_; }

  /// Each of two calls says that it runs and then looks for the other, so at least one sees both.
  void begin_replay(bool changes_state) {
    lane_->is_replaying = true;
    changes_state_ = changes_state && !cache_.is_changing_state_.exchange(true);
    bool clashes = changes_state ? !changes_state_ : cache_.is_changing_state_.load();
    for (const Lane* other = cache_.lanes_; changes_state && other != nullptr; other = other->next)
      clashes |= other != lane_ && other->is_replaying;
    if (clashes) fail("compile: a function that assigns to cells cannot run in two calls at once");
  }

 private:
  PlanCache& cache_;
  Lane* lane_;
  bool changes_state_ = false;
};

PlanCache::~PlanCache() {
  for (Lane* lane = lanes_; lane != nullptr;) delete std::exchange(lane, lane->next.load());
}

std::shared_ptr<const TracedCall> PlanCache::traced_for(const Packed& arguments) {
  if (auto found = find(Lease(*this)->recent, arguments)) return found;
  const auto own = std::make_shared<std::shared_ptr<const TracedCall>>(find_or_trace(arguments));
  const Lease lane(*this);
  if (lane->recent.size() == capacity) lane->recent.pop_back();
  return lane->recent.emplace_front(own, own->get());
}

std::shared_ptr<const TracedCall> PlanCache::find_or_trace(const Packed& arguments) {
  const auto find_shared = [&] {
    const std::lock_guard lock(mutex_);
    return find(traced_, arguments);
  };
  if (auto found = find_shared()) return found;
  // The user's function need not be safe to run on two threads.
  const std::lock_guard tracing(tracing_);
  if (auto found = find_shared()) return found;
  auto traced =
      std::make_shared<const TracedCall>(function, arguments, keeps_history_, keeps_outlines);
  const auto is_outdated = [](const auto& kept) { return kept->is_outdated(); };
  for (Lane* lane = lanes_; lane != nullptr; lane = lane->next) {
    if (!lane->take()) continue;
    lane->recent.remove_if(is_outdated);
    lane->is_taken = false;
  }
  const std::lock_guard lock(mutex_);
  traced_.remove_if(is_outdated);
  if (traced_.size() == capacity) traced_.pop_back();
  return traced_.emplace_front(std::move(traced));
}

void PlanCache::replay(const TracedCall& traced, const Packed& arguments, Packed& result,
                       double* seconds) {
  traced.check(arguments);
  // Calls that draw from one generator take turns, and so never clash over its state.
  const std::lock_guard generators(traced);
  Lease lane(*this);
  lane.begin_replay(traced.changes_state());
  lane->workspace.replay({traced.plan(), arguments.tensors, result.tensors, seconds});
  traced.finish(arguments, result);
}

bool PlanCache::still_holds(const Packed& arguments) {
  auto traced = find(Lease(*this)->recent, arguments);
  if (!traced) {
    const std::lock_guard lock(mutex_);
    traced = find(traced_, arguments);
  }
  const std::lock_guard tracing(tracing_);
  return !traced || traced->still_holds(function, arguments);
}

std::shared_ptr<const TracedCall> PlanCache::find(Plans& plans, const Packed& arguments) {
  const auto found =
      std::ranges::find_if(plans, [&](const auto& traced) { return traced->fits(arguments); });
  if (found == plans.end()) return nullptr;
  plans.splice(plans.begin(), plans, found);
  return plans.front();
}

std::shared_ptr<PlanCache> make_plan_cache(PackedFunction function) {
  return std::make_shared<PlanCache>(std::move(function), /*keeps_history=*/true);
}

}  // namespace glia::detail
