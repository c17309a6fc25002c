#pragma once

#include <glia/autodiff.hpp>

#include "ir/primitive.hpp"

#include <functional>

namespace glia::ir {

/// Carries the `tangents` of the targets forward through the history of `ys`. An undefined result
/// stands for zeros. `reached` gets the tangents of the targets that `ys` come from.
Tensors propagate_forward(const Tensors& ys, const Targets& targets, const Tensors& tangents,
                          Tensors* reached = nullptr);

/// The results of `function`, and their tangents from those of the inputs that have one.
std::pair<Tensors, Tensors> with_tangents(const std::function<Tensors(const Tensors&)>& function,
                                          Tensors inputs, const Tensors& tangents);

}  // namespace glia::ir
