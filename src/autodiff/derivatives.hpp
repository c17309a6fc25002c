#pragma once

#include <glia/autodiff.hpp>

#include "ir/primitive.hpp"

namespace glia::ir {

/// `vjp` and `jvp`, whose errors start with the name of the `operation`.
Tensors pull_back(std::string_view operation, const Tensors& ys, const Targets& xs,
                  const Tensors& cotangents);
Tensors push_forward(std::string_view operation, const Tensors& ys, const Targets& xs,
                     const Tensors& tangents);

/// A derivative as callers get it: zeros if it is undefined, and ready for a further derivative.
Tensor finished(const Tensor& derivative, const TensorType& type);

inline const TensorType& type_of(const Target& x) {
  return x.parameter().defined() ? x.parameter().type() : x.tensor().type();
}

}  // namespace glia::ir
