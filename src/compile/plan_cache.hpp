#pragma once

#include "compile/traced_call.hpp"
#include "compile/workspace.hpp"

#include <list>
#include <mutex>

namespace glia::detail {

/// A compiled function's plans, and the workspaces that its calls take turns in.
class PlanCache {
 public:
  /// Results have history only with `keeps_history`.
  explicit PlanCache(PackedFunction packed, bool keeps_history = false)
      : function(std::move(packed)), keeps_history_(keeps_history) {}

  std::shared_ptr<const TracedCall> traced_for(const Packed& arguments);
  void replay(const TracedCall& traced, const Packed& arguments, Packed& result, double* seconds);
  /// See "compile/recheck.hpp".
  bool still_holds(const Packed& arguments);

  const PackedFunction function;
  bool keeps_outlines = false;

 private:
  /// The plans that are kept. Graphs and atom counts can make every call a new one.
  static constexpr std::size_t capacity = 64;

  class Lease;
  std::shared_ptr<const TracedCall> find(const Packed& arguments);

  bool keeps_history_;
  std::recursive_mutex tracing_;
  /// Guards all below.
  std::mutex mutex_;
  /// The most recently used first.
  std::list<std::shared_ptr<const TracedCall>> traced_;
  std::list<ir::Workspace> idle_;
  int calls_ = 0;
  bool is_changing_state_ = false;
};

}  // namespace glia::detail
