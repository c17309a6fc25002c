#pragma once

#include <glia/autodiff.hpp>

#include "ir/primitive.hpp"

// Derivatives that have a value, but not the one that their caller means.
namespace glia::ir {

/// Throws if a gradient is undefined because its target is a slice or copy of what `ys` came from.
void refuse_stray_targets(std::string_view operation, const Tensors& ys, const Targets& targets,
                          const Tensors& gradients);

/// Throws if a sample of `y` depends on another sample of `x`. Where the operations between them do
/// not settle that, the values do, and then a compiled function throws when it is called.
void refuse_mixed_samples(const Tensor& y, const Tensor& x);

}  // namespace glia::ir
