#pragma once

#include <glia/tensor.hpp>

#include <gtest/gtest.h>

namespace glia::test {

/// Whether the shapes are equal and each element is within `tolerance` times the largest finite
/// `|expected|`, or times 1 if that is more. This suits sums, whose small results are as inexact
/// as their large ones. Infinities and NaNs must stand in the same places.
::testing::AssertionResult agrees(const Tensor& actual, const Tensor& expected, double tolerance);

}  // namespace glia::test
