// Group norm keeps channels-last data as it lies, by another route than the one for rows.
#include <glia/glia.hpp>

#include "support/expect.hpp"

namespace glia::test {
namespace {

Tensor with_channels_last(const Tensor& x) {
  const Tensor moved = move_axis(x, 1, -1);
  return move_axis(reshape(flatten(moved), moved.shape()), -1, 1);
}

TEST(GroupNorm, HasTheSameDerivativesWithTheChannelsLast) {
  const nn::GroupNorm norm(2, 6);
  norm.to(DType::float64);
  norm.weight.assign(randn({6}, DType::float64));
  const Tensor given = randn({3, 6, 4, 5}, DType::float64) + 100;
  const auto derivatives = [&](const Tensor& input) {
    const Tensor x = watch(input), y = norm(x);
    const Tensor slopes = grad(sum(sin(y)), x);
    return stack({y, slopes, grad(sum(square(slopes)), x)});
  };
  EXPECT_TRUE(near(compile(derivatives)(with_channels_last(given)), derivatives(given), 1e-10));
}

TEST(GroupNorm, TakesExtremeValuesWithTheChannelsLast) {
  const nn::GroupNorm norm(2, 6, {.eps = 0.0});
  const Tensor x = randn({3, 6, 5, 7});
  for (const double scale : {1e30, 1e-30})
    EXPECT_TRUE(near(norm(with_channels_last(x * scale)), norm(x), 1e-5));
  EXPECT_TRUE(near(nn::GroupNorm(2, 6)(with_channels_last(abs(x) + 1e30)), zeros(x.shape())));
}

}  // namespace
}  // namespace glia::test
