#pragma once

#include "ir/trace.hpp"

#include <functional>

namespace glia::ir {

/// What a function does for arguments of some types, as nodes of primitives.
struct LiteralTrace {
  using Function = std::function<Tensors(const Tensors&)>;

  LiteralTrace(const Function& function, const std::vector<TensorType>& types);

  /// The node that made a value in this trace. Null for an argument, a cell or a constant.
  const Node* maker_of(const Tensor& x) const;

  const LiteralTrace& body_of(const Node& loop) const;

  Tensors arguments, results;
  /// Those that the results need, oldest first.
  std::vector<const Node*> nodes;
  std::deque<Trace::CellUse> cells;
  /// One round of each loop among the nodes, in their order.
  std::vector<std::pair<const Node*, LiteralTrace>> bodies;

 private:
  std::uint64_t first_serial_ = Node::next_serial();
};

/// Whether the function is sure to give a row for each sample of these types, which depends on that
/// sample alone. `only_count`, from 2 on, is for a function that takes just so many.
GLIA_PRIVATE_API bool keeps_samples_apart(const LiteralTrace::Function& function,
                                          const std::vector<TensorType>& samples,
                                          std::int64_t only_count = 0);

}  // namespace glia::ir
