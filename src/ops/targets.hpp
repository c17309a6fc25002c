#pragma once

#include <glia/tensor.hpp>

#include <string_view>

// Where the values of a scatter go, as int64. These check all arguments, and their errors start
// with the `operation`.
namespace glia::ir {

/// The segment of each row of `values`.
Tensor segment_targets(std::string_view operation, const Tensor& values, const Tensor& segments,
                       std::int64_t segment_count);
/// The row-major position in `x` of each element of `values`.
Tensor scatter_targets(std::string_view operation, const Tensor& x, std::int64_t axis,
                       const Tensor& indices, const Tensor& values);

}  // namespace glia::ir
