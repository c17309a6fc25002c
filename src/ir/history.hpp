#pragma once

#include "ir/trace.hpp"

namespace glia::ir {

/// The attributes of `read_parameter`.
using ParameterRead = std::shared_ptr<CellState>;

/// `x` as a new start of history. `op` is `alias`, or `read_parameter` with its attributes.
Tensor start_history(Op op, const Tensor& x, const Attributes& attributes = {});

/// The elements of `value`, which has no history, with the gradient of `stand_in`.
Tensor with_gradient_of(const Tensor& stand_in, const Tensor& value);

/// The shape rule of an alias of the last `count` inputs.
std::vector<Access> same_as_last(const Tensors& inputs, std::size_t count);

}  // namespace glia::ir
