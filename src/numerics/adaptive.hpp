#pragma once

#include <glia/numerics.hpp>

namespace glia::numerics {

/// The solution at all but the first of `times`, which are [times, samples, 1...] and in order.
Tensor solve_adaptively(const OdeFunction& rate, const Tensor& initial, const Tensor& times,
                        const OdeOptions& options);

}  // namespace glia::numerics
