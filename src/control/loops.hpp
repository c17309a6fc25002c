#pragma once

#include "ir/loop.hpp"

#include <string_view>

// From a function to a `loop` of "ir/loop.hpp".
namespace glia::ir {

struct LoopCall {
  std::string_view name;
  /// From the state and an entry of each sequence to the next state and an entry of each stack.
  TensorFunction round;
  Tensors state;
  Tensors sequences = {};
  std::int64_t length = 0;
  /// An int64 of at most `length`, if the rounds may be fewer.
  Tensor limit = {};
  bool is_reversed = false;
  bool has_condition = false;

  bool is_fixed() const { return !limit.defined() && !has_condition; }
};

struct LoopResult {
  Tensor rounds;
  Tensors state, stacks;
};

/// Throws if the round changes the types of the state, or assigns to a cell.
NestedTrace trace_round(const LoopCall& call);
/// For a round that assigns to no cell, and is known to do the same each time.
LoopResult run_loop(const LoopCall& call, const NestedTrace& trace);
LoopResult run_loop(const LoopCall& call);
/// For any round. The cells that it assigns to go along with the state.
LoopResult run_users_loop(LoopCall call);

/// `function`, with the contents of the cells as further arguments and results, from `place` on.
TensorFunction carrying(const std::vector<Parameter>& cells, std::size_t place,
                        TensorFunction function);

/// The first entry along the first axis, or zeros in its type if there is none.
Tensor first_entry(const Tensor& x);

Tensors joined(Tensors front, std::span<const Tensor> back);

/// Flags or counts that may lengthen a loop, in whose further rounds a sample that is done stays as
/// it is. Reducing them does not count as mixing the samples.
Tensor of_other_samples(const Tensor& x);

}  // namespace glia::ir
