#include "compile/plan_cache.hpp"

#include "core/fail.hpp"

#include <algorithm>

namespace glia::detail {

class PlanCache::Lease {
 public:
  Lease(PlanCache& cache, bool changes_state) : cache_(cache), changes_state_(changes_state) {
    const std::lock_guard lock(cache.mutex_);
    if (cache.is_changing_state_ || (changes_state && cache.calls_ > 0)) {
      fail("compile: a function that assigns to cells cannot run in two calls at once");
    }
    if (cache.idle_.empty()) cache.idle_.emplace_back();
    held_.splice(held_.end(), cache.idle_, cache.idle_.begin());
    cache.is_changing_state_ = changes_state;
    ++cache.calls_;
  }
  ~Lease() {
    const std::lock_guard lock(cache_.mutex_);
    cache_.idle_.splice(cache_.idle_.begin(), held_);
    if (changes_state_) cache_.is_changing_state_ = false;
    --cache_.calls_;
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  ir::Workspace& workspace() { return held_.front(); }

 private:
  PlanCache& cache_;
  bool changes_state_;
  std::list<ir::Workspace> held_;
};

std::shared_ptr<const TracedCall> PlanCache::traced_for(const Packed& arguments) {
  if (auto found = find(arguments)) return found;
  // The user's function need not be safe to run on two threads.
  const std::lock_guard tracing(tracing_);
  if (auto found = find(arguments)) return found;
  auto traced =
      std::make_shared<const TracedCall>(function, arguments, keeps_history_, keeps_outlines);
  const std::lock_guard lock(mutex_);
  traced_.remove_if([](const auto& kept) { return kept->is_outdated(); });
  if (traced_.size() == capacity) traced_.pop_back();
  return traced_.emplace_front(std::move(traced));
}

void PlanCache::replay(const TracedCall& traced, const Packed& arguments, Packed& result,
                       double* seconds) {
  traced.check(arguments);
  Lease lease(*this, traced.changes_state());
  const std::lock_guard generators(traced);
  lease.workspace().replay({traced.plan(), arguments.tensors, result.tensors, seconds});
  traced.finish(arguments, result);
}

bool PlanCache::still_holds(const Packed& arguments) {
  const auto traced = find(arguments);
  const std::lock_guard tracing(tracing_);
  return !traced || traced->still_holds(function, arguments);
}

std::shared_ptr<const TracedCall> PlanCache::find(const Packed& arguments) {
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(traced_.begin(), traced_.end(),
                                  [&](const auto& traced) { return traced->fits(arguments); });
  if (found == traced_.end()) return nullptr;
  traced_.splice(traced_.begin(), traced_, found);
  return traced_.front();
}

std::shared_ptr<PlanCache> make_plan_cache(PackedFunction function) {
  return std::make_shared<PlanCache>(std::move(function), /*keeps_history=*/true);
}

}  // namespace glia::detail
