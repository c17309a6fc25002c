#pragma once

#include <glia/ops/elementwise.hpp>

#include "core/private_api.hpp"

// Steps of optimizer updates that are single instructions in a fused kernel. With `lerp` they make
// up Adam, whose speed is set by its passes over the weights.
namespace glia::ir {

/// `average + weight * (x * x - average)`
GLIA_PRIVATE_API Tensor lerp_square(const Operand& average, const Operand& x,
                                    const Operand& weight);

/// `parameter - rate * direction / (sqrt(second_moment) + eps)`
GLIA_PRIVATE_API Tensor adaptive_step(const Operand& parameter, const Operand& direction,
                                      const Operand& second_moment, const Operand& rate,
                                      const Operand& eps);

}  // namespace glia::ir
