#pragma once

#include "ir/value.hpp"

// The gradient of a parameter that a loss does not use. It holds zeros, but an optimizer must tell
// it from a gradient that happens to be zero, as PyTorch's tells `None`. `Value::used_if` marks it.
namespace glia::ir {

/// `gradient`, marked as unused unless `is_used`, a bool of rank 0, holds. It must be zero then.
Tensor used_if(const Tensor& gradient, const Tensor& is_used);
/// `zeros`, marked as unused.
Tensor as_unused(const Tensor& zeros);

/// Undefined if the gradient is used, traced if only a replay can tell, and else false.
inline const Tensor& condition_of(const Tensor& gradient) { return Value::of(gradient).used_if; }
bool is_unused(const Tensor& gradient);

/// The mark of an operation's result. Copies, views, multiples and sums of marked gradients have
/// one.
Tensor condition_of_result(Op op, const Tensors& inputs);

}  // namespace glia::ir
