#pragma once

#include <glia/ops/elementwise.hpp>

#include <optional>

// How reductions leave out the rows of "ir/padding.hpp".
namespace glia::ir {

class Trace;

/// Which entries of `x` are real, in a shape that broadcasts over it. Undefined unless it has
/// padding along one of these axes.
Tensor real_entries(const Tensor& x, const Shape& axes);

/// How many entries a reduction over these axes takes in. A tensor is in the dtype of `x`.
Operand real_count(const Tensor& x, const Shape& axes);

/// While it lives, reductions take in all rows. A gradient must, to be that of what was computed.
class AllRows {
 public:
  AllRows();
  ~AllRows();
  AllRows(const AllRows&) = delete;
  AllRows& operator=(const AllRows&) = delete;

 private:
  std::optional<const Trace*> outer_;
};

}  // namespace glia::ir
