#pragma once

#include "ir/trace.hpp"

#include <map>

namespace glia::ir {

/// The attributes of `read_parameter`.
using ParameterRead = std::shared_ptr<CellState>;

/// `x` as a new start of history. `op` is `alias`, or `read_parameter` with its attributes.
Tensor start_history(Op op, const Tensor& x, const Attributes& attributes = {});

/// The elements of `value`, which has no history, with the gradient of `stand_in`.
Tensor with_gradient_of(const Tensor& stand_in, const Tensor& value);

/// The shape rule of an alias of the last `count` inputs.
std::vector<Access> same_as_last(const Tensors& inputs, std::size_t count);

/// The nodes that gradients of `ys` pass through, oldest first.
Nodes history_of(const Tensors& ys);
/// Those that the node reads itself, and not through its inputs.
std::span<const ParameterRead> parameters_of(const Node& node);
/// The nodes of `history_of`, and their parameters.
Ancestors ancestors_of(const Tensors& ys);

/// The ancestors that a value depends on although no gradient can reach them, each with the cause.
/// It passes from inputs to results as history does, but keeps nothing alive.
struct Cut : std::map<Ancestors::key_type, const char*, std::owner_less<>> {};
using SharedCut = std::shared_ptr<const Cut>;

/// What a value loses if it is made from `x` without history. Null if that is nothing.
SharedCut cut_of(const Tensor& x, const char* cause);
/// Null if nothing is left of it once the ancestors that have ceased to exist are dropped.
SharedCut pruned(Cut cut);
/// Either may be null. Allocates only if each has something that the other lacks.
SharedCut joined(const SharedCut& a, const SharedCut& b);

}  // namespace glia::ir
