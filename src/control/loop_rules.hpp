#pragma once

#include "ir/primitive.hpp"

// The rules of `loop`. Each is made of loops, so they compose in any order.
namespace glia::ir {

Tensors loop_gradient(const Backward& at);
Tensors loop_tangent(const Forward& at);
Tensors loop_batched(const Batch& at);

/// From those of the primitive to those of a round: without the limit, or the count of rounds.
template <class List>
List of_round(const List& all) {
  return {all.begin() + 1, all.end()};
}

}  // namespace glia::ir
