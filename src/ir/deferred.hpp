#pragma once

#include "ir/value.hpp"

#include <functional>

// Values that are recorded now, and computed later or never.
namespace glia::ir {

/// `x` without its elements, so that the operations on it are only recorded.
Tensor deferred(const Tensor& x);

/// Runs the recorded operations that lead to `results`. Where `substitute` gives a tensor for a
/// value, that takes its place, and what led to the value is not run.
Tensors evaluate(const Tensors& results,
                 const std::function<Tensor(const Tensor&)>& substitute = {});

}  // namespace glia::ir
