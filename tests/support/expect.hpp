#pragma once

#include <glia/tensor.hpp>

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

namespace glia::test {

/// Whether the types agree and each element is within `tolerance * (1 + |expected|)`. Infinities
/// and NaNs must stand in the same places.
::testing::AssertionResult near(const Tensor& actual, const Tensor& expected, double tolerance = 0);

/// The same for elements in row-major order, whatever the shape and dtype.
::testing::AssertionResult holds(const Tensor& actual, const std::vector<double>& expected,
                                 double tolerance = 0);

/// Whether `action` throws a `glia::Error` whose message contains each of `parts`.
::testing::AssertionResult fails(const std::function<void()>& action,
                                 const std::vector<std::string>& parts);

}  // namespace glia::test
