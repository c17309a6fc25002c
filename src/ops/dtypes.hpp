#pragma once

#include <glia/tensor.hpp>

#include "core/private_api.hpp"

#include <string_view>

namespace glia::ir {

/// `x`, as float32 if it is bfloat16, so that a result of several steps is rounded only once.
inline Tensor widened(const Tensor& x) {
  return x.defined() && x.dtype() == DType::bfloat16 ? x.to(DType::float32) : x;
}

/// `x.to(dtype)`, but a value that an integer dtype cannot hold is an error that starts with
/// `name`.
GLIA_PRIVATE_API Tensor narrowed(std::string_view name, const Tensor& x, DType dtype);

}  // namespace glia::ir
