#include <glia/glia.hpp>

#include "support/expect.hpp"

#include <cmath>

namespace glia::test {
namespace {

using Binary = Tensor (*)(const Tensor&, const Tensor&);

/// An eager operation is a program of one instruction, which is always interpreted.
TEST(MachineCode, GivesTheInterpretersValuesForEveryPairOfOperations) {
#define GLIA_BINARY(formula) [](const Tensor& a, const Tensor& b) { return formula; }
  const std::vector<Binary> operations{
      GLIA_BINARY(a + b),
      GLIA_BINARY(a - b * 3),
      GLIA_BINARY(a / b),
      GLIA_BINARY(-a * abs(b)),
      GLIA_BINARY(sqrt(a) + sign(b)),
      GLIA_BINARY(minimum(a, b)),
      GLIA_BINARY(maximum(relu(a), b)),
      GLIA_BINARY(lerp(a, b, 0.3)),
      GLIA_BINARY(where(a < b, a, 0)),
      GLIA_BINARY(where(a != b, 2, b)),
      GLIA_BINARY(where(logical_and(a <= b, logical_not(a == 1)), b, a)),
      GLIA_BINARY((a >= b).to(a.dtype())),
  };
#undef GLIA_BINARY
  const Tensor specials =
      tensor<double>({0.0, -0.0, 1.0, -1.0, 0.1, -7.3, 1e30, INFINITY, -INFINITY, NAN, 3.0});
  for (const DType dtype : {DType::float32, DType::float64}) {
    const Tensor column = unsqueeze(specials, 1).to(dtype),
                 row = concat({specials, specials * 2, specials / 3}).to(dtype);
    for (std::size_t i = 0; i < operations.size() * operations.size(); ++i) {
      const auto pair = [&](const Tensor& a, const Tensor& b) {
        return operations[i % operations.size()](operations[i / operations.size()](a, b), b);
      };
      const Tensor found = compile(pair)(column, row), expected = pair(column, row);
      ASSERT_TRUE(near(found, expected)) << i << ' ' << dtype;
      ASSERT_TRUE(near(1 / found, 1 / expected)) << "the sign of zero, " << i << ' ' << dtype;
    }
  }
}

TEST(MachineCode, SplitsChainsThatNeedMoreRegistersThanThereAre) {
  const auto tangle = [](const std::vector<Tensor>& x) {
    std::vector<Tensor> terms;
    terms.reserve(x.size());
    for (const Tensor& each : x) terms.push_back(each * x[0]);
    Tensor total = terms[0];
    for (const Tensor& term : terms) total = term - total;
    return total;
  };
  const std::vector<Tensor> x = unbind(randn({15, 100}));
  EXPECT_TRUE(near(compile(tangle)(x), tangle(x)));
}

}  // namespace
}  // namespace glia::test
