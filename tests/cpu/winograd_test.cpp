#include <glia/glia.hpp>

#include "support/expect.hpp"

#include <cmath>

namespace glia::test {
namespace {

TEST(Winograd, GivesInfinityAndNaNWhereThePlainSumDoes) {
  const Tensor weight = randn({16, 16, 3, 3});
  for (const double odd : {double{INFINITY}, double{NAN}}) {
    const Tensor x = reshape(where(arange(16 * 12 * 12) == 5 * 12 + 6, odd, rand({16 * 12 * 12})),
                             {1, 16, 12, 12});
    // So few outputs are left to the plain sum.
    const Tensor expected =
        concat({conv(x, slice(weight, 0, 0, 8), {}), conv(x, slice(weight, 0, 8, 16), {})}, 1);
    EXPECT_TRUE(near(conv(x, weight, {}), expected, 1e-4));
    EXPECT_EQ(sum(logical_not(isfinite(expected))).item<int>(), 16 * 9);
  }
}

}  // namespace
}  // namespace glia::test
