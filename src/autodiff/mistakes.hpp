#pragma once

#include <glia/autodiff.hpp>

#include "ir/primitive.hpp"

// Derivatives that have a value, but not the one that their caller means.
namespace glia::ir {

/// Throws if a gradient is undefined because its target is a slice or copy of what `ys` came from.
void refuse_stray_targets(std::string_view operation, const Tensors& ys, const Targets& targets,
                          const Tensors& gradients);

/// `result`, provided that no sample of `y` depends on another sample of `x`. Where the operations
/// between them do not settle that, the values do, and a compiled function throws when it is
/// called.
Tensor requiring_samples_apart(const Tensor& result, const Tensor& y, const Tensor& x,
                               const std::string& complaint);

}  // namespace glia::ir
