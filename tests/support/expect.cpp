#include "support/expect.hpp"

#include <cmath>

namespace glia::test {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;

AssertionResult near(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.type() != expected.type()) {
    return AssertionFailure() << to_string(actual.type()) << " instead of "
                              << to_string(expected.type());
  }
  return holds(actual, expected.to_vector<double>(), tolerance);
}

AssertionResult holds(const Tensor& actual, const std::vector<double>& expected, double tolerance) {
  const std::vector<double> values = actual.to_vector<double>();
  if (values.size() != expected.size()) {
    return AssertionFailure() << values.size() << " elements instead of " << expected.size();
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double got = values[i];
    const double want = expected[i];
    const bool same = got == want || (std::isnan(got) && std::isnan(want));
    const bool close =
        std::isfinite(want) && std::abs(got - want) <= tolerance * (1 + std::abs(want));
    if (!same && !close) {
      return AssertionFailure() << "element " << i << " of " << to_string(actual.type()) << " is "
                                << got << " instead of " << want;
    }
  }
  return AssertionSuccess();
}

AssertionResult fails(const std::function<void()>& action, const std::vector<std::string>& parts) {
  try {
    action();
  } catch (const Error& error) {
    const std::string message = error.what();
    for (const std::string& part : parts) {
      if (message.find(part) == std::string::npos) {
        return AssertionFailure() << '"' << message << "\" lacks \"" << part << '"';
      }
    }
    return AssertionSuccess();
  }
  return AssertionFailure() << "nothing was thrown";
}

}  // namespace glia::test
