#pragma once

#include "serve/binding.hpp"

#include <functional>

namespace glia::serve {

/// A prediction, and its derivatives by the input fields as the caller has them.
class Linearization {
 public:
  /// `predict` gives a tensor for each port of `outputs`. With `in_float64`, the derivatives are
  /// not rounded to the inputs' dtypes.
  Linearization(const Side& inputs, const Side& outputs, const Bound& at, bool in_float64,
                const std::function<Tensors(const Bound&)>& predict);

  const Bound& prediction() const { return y_; }
  /// The changes of all outputs. Only changes in a line fit inputs in a line.
  Bound tangent(const Direction& changes) const;
  /// The gradients by all inputs, with zeros for those that have none.
  Bound adjoint(const Direction& gradients) const;
  /// As [sample, output, input]. The samples must not act on each other.
  Tensor jacobians() const;

 private:
  Bound pulled_back(const Tensors& values, const Tensors& gradients) const;

  const Side &inputs_, &outputs_;
  Bound x_, y_;
  /// Which tensors of `x_` are watched.
  std::vector<std::size_t> variables_;
};

}  // namespace glia::serve
