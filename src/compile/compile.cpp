// A compiled function's plans and workspaces, and one call of it.
#include <glia/compile.hpp>

#include "compile/traced_call.hpp"
#include "compile/workspace.hpp"
#include "core/backend.hpp"
#include "ops/checks.hpp"

#include <algorithm>
#include <list>
#include <mutex>

namespace glia {
namespace detail {

class PlanCache {
 public:
  explicit PlanCache(PackedFunction packed) : function(std::move(packed)) {}

  std::shared_ptr<const TracedCall> traced_for(const Packed& arguments) {
    if (auto found = find(arguments)) return found;
    // The user's function need not be safe to run on two threads.
    const std::lock_guard tracing(tracing_);
    if (auto found = find(arguments)) return found;
    auto traced = std::make_shared<const TracedCall>(function, arguments);
    const std::lock_guard lock(mutex_);
    if (traced_.size() == capacity) traced_.pop_back();
    return traced_.emplace_front(std::move(traced));
  }

  void replay(const TracedCall& traced, const Packed& arguments, Packed& result, double* seconds) {
    Lease lease(*this, traced.changes_state());
    lease.workspace().replay(traced.plan(), arguments.tensors, result.tensors, seconds);
    traced.finish(result);
  }

  const PackedFunction function;

 private:
  /// The plans that are kept. Graphs and atom counts can make every call a new one.
  static constexpr std::size_t capacity = 64;

  class Lease {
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

  std::shared_ptr<const TracedCall> find(const Packed& arguments) {
    const std::lock_guard lock(mutex_);
    const auto found = std::find_if(traced_.begin(), traced_.end(),
                                    [&](const auto& traced) { return traced->fits(arguments); });
    if (found == traced_.end()) return nullptr;
    traced_.splice(traced_.begin(), traced_, found);
    return traced_.front();
  }

  std::recursive_mutex tracing_;
  /// Guards all below.
  std::mutex mutex_;
  /// The most recently used first.
  std::list<std::shared_ptr<const TracedCall>> traced_;
  std::list<ir::Workspace> idle_;
  int calls_ = 0;
  bool is_changing_state_ = false;
};

std::shared_ptr<PlanCache> make_plan_cache(PackedFunction function) {
  return std::make_shared<PlanCache>(std::move(function));
}

struct Call::Lists {
  Packed arguments;
  Packed result;
  bool is_in_use = false;
};

namespace {

/// Calls nest when a compiled function is inlined, or runs inside a host call.
Call::Lists& unused_lists() {
  thread_local std::list<Call::Lists> all;
  const auto found =
      std::find_if(all.begin(), all.end(), [](auto& lists) { return !lists.is_in_use; });
  return found != all.end() ? *found : all.emplace_back();
}

PlanCache& checked(PlanCache* cache) {
  if (cache == nullptr) fail("an empty Compiled was called; make one with `compile`");
  return *cache;
}

void check_elements(const Packed& arguments) {
  for (const Tensor& argument : arguments.tensors) {
    if (argument.defined() && ir::Value::of(argument).is_traced()) {
      fail("compile: an argument of {} has no elements; only `build` takes placeholders",
           argument.type());
    }
  }
}

}  // namespace

Call::Call(PlanCache* cache) : cache_(checked(cache)), lists_(unused_lists()) {
  lists_.is_in_use = true;
}

Call::~Call() {
  for (Packed* packed : {&lists_.arguments, &lists_.result}) {
    packed->tensors.clear();
    packed->integers.clear();
    packed->names.clear();
  }
  lists_.is_in_use = false;
}

Packed& Call::arguments() { return lists_.arguments; }

Unpacker Call::run() {
  if (is_tracing()) {
    cache_.function(Unpacker(lists_.arguments), lists_.result);
  } else {
    check_elements(lists_.arguments);
    cache_.replay(*cache_.traced_for(lists_.arguments), lists_.arguments, lists_.result, nullptr);
  }
  return Unpacker(lists_.result);
}

PlanReport Call::build() { return cache_.traced_for(lists_.arguments)->plan().report; }

PlanReport Call::profile(int repeats) {
  if (repeats < 1) fail("profile: needs at least 1 repeat, not {}", repeats);
  if (is_tracing()) fail("profile: cannot time a function while another is being traced");
  check_elements(lists_.arguments);
  const auto traced = cache_.traced_for(lists_.arguments);
  const std::vector<ir::Launch>& launches = traced->plan().launches;
  PlanReport report = traced->plan().report;
  std::vector times(report.kernels.size(), std::vector<double>(repeats));
  std::vector<double> seconds(launches.size());
  for (int repeat = 0; repeat < repeats; ++repeat) {
    lists_.result.tensors.clear();
    cache_.replay(*traced, lists_.arguments, lists_.result, seconds.data());
    for (std::size_t i = 0, kernels = 0; i < launches.size(); ++i) {
      if (launches[i].phase == 0) ++kernels;
      times[kernels - 1][repeat] += seconds[i];
    }
  }
  for (std::size_t i = 0; i < times.size(); ++i) {
    std::sort(times[i].begin(), times[i].end());
    report.kernels[i].seconds = times[i][repeats / 2];
  }
  return report;
}

}  // namespace detail

Tensor placeholder(const TensorType& type) {
  ir::check_shape("placeholder", type.shape);
  backend_for(type.device);
  return ir::traced_input({type.dtype, dense(type.shape)}, type.device);
}

bool is_tracing() { return ir::Trace::current() != nullptr; }

}  // namespace glia
