#pragma once

#include <glia/context.hpp>
#include <glia/dtype.hpp>

namespace glia::ir {

/// The precision of a product that is made now, of tensors of this dtype.
Precision precision_for(DType dtype);

}  // namespace glia::ir
