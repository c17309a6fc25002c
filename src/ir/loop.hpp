#pragma once

#include "ir/body.hpp"

namespace glia::ir {

/// The attributes of `loop`, which is `scan`, `while_loop` and each branch of `cond`.
///
/// Its inputs are an int64 limit on the rounds, the first state, the sequences, and what the body
/// captures. Its outputs are the count of rounds, the last state, and a stack of each further
/// result of a round. A stack has zeros for the rounds that were not done.
struct Loop {
  /// From the state, one entry of each sequence and the captured values, to the next state and one
  /// entry of each stack. "Inputs" and "results" below are those of a round.
  Tensors round(const Tensors& inputs, const Tensors& known = {}) const;
  std::size_t results() const { return body->results.size() + kept.size(); }
  const TensorType& type_of(std::size_t result) const;
  bool is_sequence(std::size_t input) const { return input >= state && input < state + sequences; }
  bool comes_from(std::size_t result, std::size_t input, bool by_history) const;
  /// Marks each part of the state that depends on a marked input, in any number of rounds.
  void spread(std::vector<bool>& inputs, bool by_history) const;
  /// Whether it does all that `other` does, and perhaps keeps more.
  bool extends(const Loop& other) const;
  bool operator==(const Loop& other) const { return kept == other.kept && extends(other); }

  std::shared_ptr<const Body> body;
  /// How many tensors each is.
  std::size_t state, sequences;
  /// Of the sequences and the stacks.
  std::int64_t length;
  /// Whether the rounds are sure to be `length`.
  bool is_fixed;
  /// Whether the rounds go from the entry before the limit down to the first.
  bool is_reversed;
  /// Whether the first part of the state is a bool, which ends the loop when it is false.
  bool has_condition;
  /// Further stacks, for a gradient: a part of the state before each round, or, from `state` on, a
  /// result of the body. They hold anything for the rounds that were not done.
  std::vector<std::size_t> kept = {};
};

/// Whether an operation's kernel runs code of the user's, by itself or in its body.
bool calls_user(Op op, const Attributes& attributes);
/// Whether a node is a `custom`, or a loop with one in its body.
bool has_custom(const Node& node);
/// Whether it is or holds a loop that goes on for as long as its data say.
bool may_not_end(const Node& node);

/// The layout of a sequence's first entry.
Layout entry_of(const Layout& sequence);

}  // namespace glia::ir
