#pragma once

#include "ir/views.hpp"

#include <map>
#include <tuple>

namespace glia::ir {

/// The terms of one value's gradient. Those of its slices and rows stay small until the end, so
/// that a loop over `x[i]` costs one array of the size of `x`, and not one for each `i`.
class GradientSum {
 public:
  void add(const Tensor& term);
  /// `parts` are the gradients of the pieces, and may be undefined.
  void add(const Pieces& cut, const Tensors& parts);
  /// `rows` is the gradient of a `take` with these inputs.
  void add_rows(const Tensors& inputs, const Tensor& rows);
  /// Undefined if there are no terms.
  Tensor total() const;

 private:
  /// The axis, the lowest and highest entry, and the step.
  using Span = std::tuple<std::int64_t, std::int64_t, std::int64_t, std::int64_t>;
  struct Part {
    Piece piece;
    std::int64_t size;
    Tensor gradient;
  };

  Tensor whole_;
  DType dtype_ = DType::float32;
  std::map<Span, Part> parts_;
  Shape order_;
  Tensor taken_from_;
  Tensors indices_, rows_;
};

}  // namespace glia::ir
