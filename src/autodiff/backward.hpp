#pragma once

#include <glia/autodiff.hpp>

#include "ir/trace.hpp"

namespace glia::ir {

/// Carries the `cotangents` of `ys` back through their history to the targets. An undefined
/// cotangent or result stands for zeros.
Tensors propagate(const Tensors& ys, const Tensors& cotangents, const Targets& targets);

/// Whether a gradient passes through the node even if it leads to no target on this rank.
bool is_always_live(const Node& node);

/// What stands for the target among `Ancestors`.
std::shared_ptr<const void> identity_of(const Target& target);

}  // namespace glia::ir
