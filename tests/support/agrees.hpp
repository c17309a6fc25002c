#pragma once

#include <glia/tensor.hpp>

#include <gtest/gtest.h>

namespace glia::test {

/// Whether the shapes are equal and each element is within `tolerance` times its own `|expected|`.
/// A sum that cancels is as inexact as a typical one, so the median size, and 1, count if they are
/// more. Integers must be equal, and infinities and NaNs must stand in the same places.
::testing::AssertionResult agrees(const Tensor& actual, const Tensor& expected, double tolerance);

}  // namespace glia::test
