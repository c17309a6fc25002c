#include "support/agrees.hpp"

#include <algorithm>
#include <cmath>

namespace glia::test {

::testing::AssertionResult agrees(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.shape() != expected.shape()) {
    return ::testing::AssertionFailure() << actual.shape() << " instead of " << expected.shape();
  }
  const std::vector<double> got = actual.to_vector<double>();
  const std::vector<double> want = expected.to_vector<double>();
  double scale = 1;
  for (const double value : want) {
    if (std::isfinite(value)) scale = std::max(scale, std::abs(value));
  }
  for (std::size_t i = 0; i < got.size(); ++i) {
    const bool same = got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]));
    if (same || std::abs(got[i] - want[i]) <= tolerance * scale) continue;
    return ::testing::AssertionFailure()
           << "element " << i << " of " << to_string(actual.type()) << " is " << got[i]
           << " instead of " << want[i] << ", with " << tolerance * scale << " allowed";
  }
  return ::testing::AssertionSuccess();
}

}  // namespace glia::test
