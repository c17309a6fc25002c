#pragma once

#include <glia/complex.hpp>

#include <string_view>

namespace glia::ir {

/// Throws unless both parts are there, and have one floating-point type.
void check_complex(std::string_view operation, const ComplexTensor& z);

}  // namespace glia::ir
