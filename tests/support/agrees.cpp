#include "support/agrees.hpp"

#include <algorithm>
#include <cmath>

namespace glia::test {
namespace {

double median_size(std::vector<double> values) {
  std::erase_if(values, [](double value) { return !std::isfinite(value); });
  if (values.empty()) return 0;
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::ranges::nth_element(values, middle, {}, [](double value) { return std::abs(value); });
  return std::abs(*middle);
}

}  // namespace

::testing::AssertionResult agrees(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.shape() != expected.shape()) {
    return ::testing::AssertionFailure() << actual.shape() << " instead of " << expected.shape();
  }
  const auto differs = [&](std::size_t i, auto got, auto want) {
    return ::testing::AssertionFailure() << "element " << i << " of " << to_string(actual.type())
                                         << " is " << got << " instead of " << want;
  };
  if (!is_floating(actual.dtype()) && !is_floating(expected.dtype())) {
    const auto got = actual.to_vector<std::int64_t>(), want = expected.to_vector<std::int64_t>();
    const auto [wrong, right] = std::ranges::mismatch(got, want);
    if (wrong == got.end()) return ::testing::AssertionSuccess();
    return differs(wrong - got.begin(), *wrong, *right);
  }
  const auto got = actual.to_vector<double>(), want = expected.to_vector<double>();
  const double least_scale = std::max(median_size(want), 1.0);
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]))) continue;
    const bool is_exact = !is_floating(actual.dtype()) || !std::isfinite(want[i]);
    const double allowed = is_exact ? 0 : tolerance * std::max(std::abs(want[i]), least_scale);
    if (std::abs(got[i] - want[i]) <= allowed) continue;
    return differs(i, got[i], want[i]) << ", with " << allowed << " allowed";
  }
  return ::testing::AssertionSuccess();
}

}  // namespace glia::test
