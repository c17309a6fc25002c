#pragma once

#include "compile/traced_call.hpp"
#include "compile/workspace.hpp"

#include <atomic>
#include <list>
#include <mutex>

namespace glia::detail {

/// A compiled function's plans, and the workspaces that its calls take turns in. Calls that overlap
/// keep to lanes of their own, and write to no memory that another reads.
class PlanCache {
 public:
  /// Results have history only with `keeps_history`.
  explicit PlanCache(PackedFunction packed, bool keeps_history = false)
      : function(std::move(packed)), keeps_history_(keeps_history) {}
  ~PlanCache();
  PlanCache(const PlanCache&) = delete;
  PlanCache& operator=(const PlanCache&) = delete;

  std::shared_ptr<const TracedCall> traced_for(const Packed& arguments);
  void replay(const TracedCall& traced, const Packed& arguments, Packed& result, double* seconds);
  /// See "compile/recheck.hpp".
  bool still_holds(const Packed& arguments);

  const PackedFunction function;
  bool keeps_outlines = false;

 private:
  /// The plans that are kept. Graphs and atom counts can make every call a new one.
  static constexpr std::size_t capacity = 64;

  /// The most recently used first.
  using Plans = std::list<std::shared_ptr<const TracedCall>>;
  struct Lane;
  class Lease;

  static std::shared_ptr<const TracedCall> find(Plans& plans, const Packed& arguments);
  std::shared_ptr<const TracedCall> find_or_trace(const Packed& arguments);

  bool keeps_history_;
  /// A list, which only grows.
  std::atomic<Lane*> lanes_ = nullptr;
  std::atomic<bool> is_changing_state_ = false;
  std::recursive_mutex tracing_;
  /// Guards `traced_`.
  std::mutex mutex_;
  Plans traced_;
};

}  // namespace glia::detail
