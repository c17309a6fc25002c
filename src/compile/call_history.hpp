#pragma once

#include "ir/history.hpp"

namespace glia::ir {

/// Gives the results of a plan the history that they would have had eagerly.
///
/// A call leaves one node, which holds the values that it started from and none of its intermediate
/// ones. The node's gradient is another compiled function, which follows the recipe of the first
/// and goes back through it. So the results of that have history too, and all orders follow.
///
/// A training step overwrites what its gradient would need. Its results get a `Cut` instead.
class CallHistory {
 public:
  /// `stand_ins` are what the function was traced with in place of `arguments`. The values that a
  /// backward pass needs and that would not outlast the call are added to `results`.
  CallHistory(const Trace& trace, const Tensors& stand_ins, const Tensors& arguments,
              Tensors& results);

  /// Whether the plan would copy borrowed memory that is not row-major. The copy then has another
  /// layout than the recipe is for, unless the function was given a copy in the first place.
  bool copies_strided_memory() const { return copies_strided_; }
  /// Whether it holds on to no argument whose memory is borrowed.
  bool fits(const Tensors& arguments) const;
  /// Throws if a gradient that the function takes would have to go on behind an argument.
  void check(const Tensors& arguments) const;
  /// For the outputs of a replay. It removes the added ones, and allocates nothing in a loop.
  void attach(const Tensors& arguments, Tensors& results) const;
  /// Forgets the nodes of the trace, once that has ended.
  void prune();

 private:
  /// Where a call finds an input of its node.
  struct Source {
    enum class Kind : std::uint8_t { argument, result, cell, captured };

    Kind kind;
    std::size_t index = 0;
    std::shared_ptr<CellState> cell = {};
    Tensor captured = {};
  };
  class NodePool;

  void plan_backward(const Trace& trace, const Tensors& stand_ins, const Tensors& arguments,
                     Tensors& results);
  SharedCut inherited(const Tensors& arguments) const;

  /// One for each of the function's own results.
  std::vector<SharedCut> cuts_;
  /// The arguments whose history some result loses, with the cause.
  std::vector<std::pair<std::size_t, const char*>> cut_arguments_;
  std::vector<Trace::WatchedArgument> watched_;
  bool is_recording_;
  bool copies_strided_ = false;
  /// The places of the results that have history.
  std::vector<std::size_t> places_;
  std::vector<Source> sources_;
  /// Null if no gradient can leave a call.
  std::shared_ptr<NodePool> nodes_;
};

}  // namespace glia::ir
