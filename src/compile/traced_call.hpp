#pragma once

#include "compile/plan.hpp"

namespace glia::detail {

/// A function traced for some arguments: its plan, and what that plan takes for granted.
class TracedCall {
 public:
  TracedCall(const PackedFunction& function, const Packed& arguments);

  /// Whether tracing now, with these arguments, would give the same plan.
  bool fits(const Packed& arguments) const;
  bool changes_state() const { return changes_state_; }
  const ir::Plan& plan() const { return plan_; }
  /// Keeps other threads from the generators that the plan draws from.
  void lock() const;
  void unlock() const;
  /// Does what is left after a replay: sets flags, and adds the parts that are not tensors.
  void finish(Packed& result) const;

 private:
  /// With stand-ins for tensors, and with none.
  Packed arguments_;
  Packed result_;
  std::vector<ir::Trace::FlagUse> flags_;
  Settings settings_;
  std::vector<std::recursive_mutex*> mutexes_;
  bool changes_state_ = false;
  ir::Plan plan_;
};

}  // namespace glia::detail
