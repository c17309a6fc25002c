#pragma once

#include <glia/autodiff.hpp>

#include "ir/primitive.hpp"

namespace glia::ir {

/// Carries the `cotangents` of `ys` back through their history to the targets. An undefined
/// cotangent or result stands for zeros.
Tensors propagate(const Tensors& ys, const Tensors& cotangents, const Targets& targets);

}  // namespace glia::ir
