#pragma once

#include "compile/call_history.hpp"
#include "compile/plan.hpp"
#include "compile/tracing.hpp"

namespace glia::detail {

/// A function traced for some arguments: its plan, and what that plan takes for granted.
class TracedCall {
 public:
  TracedCall(const PackedFunction& function, const Packed& arguments, bool keeps_history,
             bool keeps_outline);

  /// Whether tracing now, with these arguments, would give the same plan.
  bool fits(const Packed& arguments) const;
  /// Whether it can fit no call any more.
  bool is_outdated() const;
  /// Whether a new trace of the function is like the first. True if no outline was kept.
  bool still_holds(const PackedFunction& function, const Packed& arguments) const;
  bool changes_state() const { return changes_state_; }
  const ir::Plan& plan() const { return plan_; }
  /// Keeps other threads from the generators that the plan draws from.
  void lock() const;
  void unlock() const;
  /// Throws if a replay would not do for these arguments what the function does.
  void check(const Packed& arguments) const;
  /// Does what is left after a replay: sets flags, and adds history and all that is not a tensor.
  void finish(const Packed& arguments, Packed& result) const;

 private:
  /// False if the function has to be traced again, with the options as this leaves them.
  bool adopt(Tracing& tracing, const Packed& arguments, bool keeps_outline);

  Tracing::Options options_;
  /// With stand-ins for tensors, and with none.
  Packed arguments_;
  Packed result_;
  std::vector<ir::Trace::FlagUse> flags_;
  std::vector<std::function<bool()>> assumptions_;
  /// The results that are gradients of unused parameters, by their places.
  std::vector<std::pair<std::size_t, Tensor>> unused_;
  /// One for each result, if there are replicas.
  std::vector<std::shared_ptr<const ir::Share>> shares_;
  std::optional<ir::CallHistory> history_;
  std::optional<Outline> outline_;
  std::uint32_t rebindings_ = 0;
  Settings settings_;
  std::vector<std::recursive_mutex*> mutexes_;
  bool changes_state_ = false;
  ir::Plan plan_;
};

}  // namespace glia::detail
