#pragma once

#include <glia/custom.hpp>

#include "compile/plan_cache.hpp"

namespace glia::ir {

/// Where a function of `Halves` hands out `values`, and later goes on with a reply of these types.
Tensors pause(const Tensors& values, std::vector<TensorType> reply);

/// A compiled function that runs in two halves, such as a forward and a backward pass. A call keeps
/// its arena while it is paused, and other calls may start meanwhile. They see the cells that it
/// has assigned so far.
class Halves {
 public:
  /// The function calls `pause` once.
  explicit Halves(TensorFunction function);

  /// Runs a new call up to its pause.
  Tensors start(const Tensors& arguments);
  /// Runs the oldest call to its end.
  Tensors finish(const Tensors& reply);
  /// Of the calls so far.
  double flops() const { return flops_; }

 private:
  struct Call {
    std::shared_ptr<const detail::TracedCall> traced;
    detail::Packed arguments;
    detail::Packed result;
    Workspace workspace;
    /// What the second half must find in the cells that the first has assigned.
    std::vector<std::pair<CellState*, Tensor>> old_contents;

    Replay replay() { return {traced->plan(), arguments.tensors, result.tensors}; }
    void swap_contents();
  };

  detail::PlanCache plans_;
  std::list<Call> paused_;
  std::list<Call> idle_;
  double flops_ = 0;
};

}  // namespace glia::ir
