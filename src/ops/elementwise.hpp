#pragma once

#include <glia/ops/elementwise.hpp>

#include "ir/primitive.hpp"

#include <initializer_list>

namespace glia::ir {

/// Checks and broadcasts the operands, and performs an elementwise primitive on them.
Tensor elementwise(Op op, std::initializer_list<Operand> operands);

}  // namespace glia::ir
