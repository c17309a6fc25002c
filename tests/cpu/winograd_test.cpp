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

TEST(Winograd, GivesTheWeightsGradientOfThePlainSumBesideInfinityAndNaN) {
  const Tensor slopes = randn({2, 16, 11, 11});
  const auto by_weights = [](const Tensor& x, const Tensor& by_results) {
    const Tensor weight = watch(zeros({by_results.size(1), 16, 3, 3}));
    return grad(sum(conv(x, weight, {}, {.padding = 1}) * by_results), weight);
  };
  const Tensor values = rand({2 * 16 * 11 * 11});
  for (const double odd : {double{INFINITY}, double{NAN}}) {
    // Only four of the nine taps meet a corner.
    const Tensor x = reshape(where(arange(values.numel()) == 0, odd, values), slopes.shape());
    const std::vector<Tensor> halves = chunk(slopes, 2, 1);
    const Tensor expected = concat({by_weights(x, halves[0]), by_weights(x, halves[1])});
    EXPECT_TRUE(near(by_weights(x, slopes), expected, 1e-4));
    EXPECT_EQ(sum(logical_not(isfinite(expected))).item<int>(), 16 * 4);
  }
}

}  // namespace
}  // namespace glia::test
