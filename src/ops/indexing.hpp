#pragma once

#include "core/private_api.hpp"
#include "ir/index_bounds.hpp"
#include "ir/primitive.hpp"

#include <cstdint>
#include <string>

namespace glia::ir {

// A plan that uses the result of one of these checks throws before it changes any cell.

/// `values` as int64.
Tensor in_range(const Tensor& values, IndexRange range);
/// `x`, provided that the bool `holds`, which broadcasts with it, is true everywhere.
Tensor requiring(const Tensor& x, const Tensor& holds, std::string complaint);
/// The same for a `holds` with the leading axes of `x`, which are its samples. A "{sample}" in
/// the complaint becomes " in sample 3" or " in sample [1, 2]", or nothing without such axes.
Tensor requiring_each(const Tensor& x, const Tensor& holds, const std::string& complaint);

/// `take` picks rows of [outer, size, inner] by a vector of checked indices, `put` replaces those
/// rows, and `scatter_add`, whose attributes these are, combines rows into zeros of that shape.
/// Their inputs are row-major.
struct Scatter {
  std::int64_t size;
  /// `add`, `minimum` or `maximum`. Only a row that nothing goes to keeps its zeros.
  Op combine = Op::add;

  friend bool operator==(const Scatter&, const Scatter&) = default;
};

}  // namespace glia::ir
