#pragma once

#include "ops/cases.hpp"

#include <gtest/gtest.h>

// What it takes to run a row of the table.
namespace glia::test {

const Cases& all_cases();
/// Such as "matmul_5_7_7_15_N123", for the row of this number.
std::string name_of(const ::testing::TestParamInfo<std::size_t>& info);
double tolerance(DType dtype);

struct Arrangement {
  std::string name;
  /// For the inputs at even and at odd places.
  std::array<Tensor (*)(const Tensor&), 2> arrange;
};

const std::vector<Arrangement>& arrangements();

/// A case with its data.
class Trial {
 public:
  explicit Trial(const Case& row);

  Tensors inputs(DType dtype, const Arrangement& arrangement = arrangements()[0]) const;
  /// The result; the gradients of `loss`; and then their derivatives along the directions.
  Tensors evaluate(Tensors x, int order) const;
  /// Compares the derivatives with central differences, in float64.
  void check_derivatives() const;
  /// Compares forward mode with reverse mode, and `vmap` with a call for each sample, in float64.
  void check_transforms() const;

  Tensor expected;

 private:
  /// Not linear, so that even a linear function has second derivatives to check.
  Tensor loss(const Tensor& y) const { return sum(square(y - like(y, target_))) / 2; }
  Tensor along(std::size_t k, const Tensor& gradient) const {
    return sum(gradient * like(gradient, directions_[k]));
  }
  static Tensor like(const Tensor& x, const Tensor& own) {
    return own.to(x.dtype()).to(x.device());
  }

  const Case& row_;
  Tensors inputs_;
  /// The inputs that derivatives are taken by, and a direction for each.
  std::vector<std::size_t> moving_;
  Tensors directions_;
  Tensor target_;
};

}  // namespace glia::test
