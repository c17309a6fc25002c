#pragma once

#include <glia/autodiff.hpp>

#include "autodiff/paths.hpp"

namespace glia::ir {

/// Carries the `cotangents` of `ys` back through their history to the targets. An undefined
/// cotangent or result stands for zeros.
Tensors propagate(const Tensors& ys, const Tensors& cotangents, const Targets& targets);

/// Runs `function` anew, and gives the gradients of the inputs that `needs` marks. The pass also
/// reaches any further `targets`.
Tensors propagate_through(const std::function<Tensors(const Tensors&)>& function, Tensors inputs,
                          const std::vector<bool>& needs, const Tensors& cotangents,
                          Targets targets = {});

std::vector<bool> are_defined(const Tensors& tensors);

/// The gradients of one operation's inputs.
Tensors gradients_of(Op op, const Backward& at);

/// Applies the transpose of a `linear` function to `vectors`. The function takes a tensor of the
/// type of each of `likes` that `needs` marks, and an undefined one for the others.
Tensors transposed(const std::function<Tensors(const Tensors&)>& linear, const Tensors& likes,
                   const std::vector<bool>& needs, Tensors vectors);

}  // namespace glia::ir
