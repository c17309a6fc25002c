#pragma once

#include <glia/autodiff.hpp>

#include "ir/trace.hpp"

namespace glia::ir {

/// Carries the `cotangents` of `ys` back through their history to the targets. An undefined
/// cotangent or result stands for zeros.
Tensors propagate(const Tensors& ys, const Tensors& cotangents, const Targets& targets);

/// Runs `function` anew, and gives the gradients of the inputs that `needs` marks. The pass also
/// reaches any further `targets`.
Tensors propagate_through(const std::function<Tensors(const Tensors&)>& function, Tensors inputs,
                          const std::vector<bool>& needs, const Tensors& cotangents,
                          Targets targets = {});

/// Whether a gradient passes through the node even if it leads to no target on this rank.
bool is_always_live(const Node& node);

/// What stands for the target among `Ancestors`.
std::shared_ptr<const void> identity_of(const Target& target);

}  // namespace glia::ir
