// The bounds are five standard errors, and the seeds are fixed.
#include <glia/context.hpp>
#include <glia/ops.hpp>
#include <glia/random.hpp>

#include "support/expect.hpp"
#include "support/modes.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace glia::test {
namespace {

constexpr std::int64_t sample_size = 100'000;

double mean_of(const Tensor& x) { return mean(x.to(DType::float64)).item<double>(); }
double bound(double variance) { return 5 * std::sqrt(variance / sample_size); }

void expect_shares(const Tensor& draws, const std::vector<double>& shares) {
  double total = 0;
  for (std::size_t i = 0; i < shares.size(); ++i) {
    const double share = mean_of(draws == i);
    EXPECT_NEAR(share, shares[i], bound(shares[i])) << "of " << i;
    total += share;
  }
  EXPECT_DOUBLE_EQ(total, 1);
}

TEST(Random, UniformNumbersAreEvenAndIndependent) {
  for (const DType dtype : {DType::float32, DType::float64, DType::bfloat16}) {
    const Generator generator(1);
    const Tensor x = generator.uniform({sample_size}, dtype);
    ASSERT_EQ(x.dtype(), dtype);
    expect_shares(floor(x * 8), std::vector(8, 0.125));
    std::vector<Tensor> others{generator.uniform({sample_size}, dtype),
                               Generator(2).uniform({sample_size}, dtype),
                               Generator(1 + (1ULL << 32)).uniform({sample_size}, dtype)};
    for (const std::int64_t lag : {1, 2, 4, 16, 256}) {
      others.push_back(slice(pad(x, 0, lag, 0, PadMode::circular), 0, 0, sample_size));
    }
    for (const Tensor& other : others)
      EXPECT_NEAR(mean_of((x < 0.5) == (other < 0.5)), 0.5, bound(0.25));
  }
}

TEST(Random, Float64DrawsHaveMoreDigitsThanFloat32) {
  const Tensor x = Generator(1).uniform({sample_size}, DType::float64) * 0x1p40;
  EXPECT_NEAR(mean_of(x - floor(x)), 0.5, bound(1.0 / 12));
}

TEST(Random, NormalNumbersHaveTheirMoments) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    const Tensor x = Generator(1).normal({sample_size}, dtype);
    EXPECT_NEAR(mean_of(x), 0, bound(1));
    EXPECT_NEAR(mean_of(square(x)), 1, bound(2));
    EXPECT_NEAR(mean_of(square(square(x))), 3, bound(96));
  }
}

TEST(Random, InitialWeightsHaveTheirVariance) {
  const Generator generator(1);
  const Shape shape{100, 250, 4};
  const double glorot = 4 * 2.0 / (400 + 1000);
  const double kaiming = 2.0 / 1000;
  EXPECT_NEAR(mean_of(square(generator.glorot_uniform(shape, 2))) / glorot, 1, bound(0.8));
  EXPECT_NEAR(mean_of(square(generator.glorot_normal(shape, 2))) / glorot, 1, bound(2));
  EXPECT_NEAR(mean_of(square(generator.kaiming_uniform(shape))) / kaiming, 1, bound(0.8));
  EXPECT_NEAR(mean_of(square(generator.kaiming_normal(shape))) / kaiming, 1, bound(2));
}

TEST(Random, DrawsWithoutReplacementNeverRepeat) {
  manual_seed(1);
  const Tensor weights = broadcast_to(tensor({1.0, 0.0, 1.0, 2.0}), {sample_size, 4});
  const Tensor draws = multinomial(weights, 3, false);
  EXPECT_TRUE(near(sum(one_hot(draws, 4, DType::boolean), 1), (weights > 0).to(DType::int64)));
  expect_shares(select(draws, 1, 0), {0.25, 0, 0.25, 0.5});
  expect_shares(select(draws, 1, 1), {1 / 3.0, 0, 1 / 3.0, 1 / 3.0});
}

TEST(Random, DiscreteDrawsHaveTheirShares) {
  manual_seed(1);
  expect_shares(randint(-2, 3, {sample_size}) + 2, std::vector(5, 0.2));
  expect_shares(multinomial(tensor({0.0, 1.0, 0.0, 3.0, 0.0}), sample_size, true),
                {0, 0.25, 0, 0.75, 0});
  expect_shares(dropout(full({sample_size}, 1.5), 0.25), {0.25, 0, 0.75});
  EXPECT_TRUE(holds(dropout(ones({2}), 1), {0, 0}));

  const Tensor shuffled = randperm(sample_size);
  EXPECT_NEAR(mean_of(shuffled < arange(sample_size)), 0.5, bound(0.25));
  std::vector<std::int64_t> order = shuffled.to_vector<std::int64_t>();
  std::sort(order.begin(), order.end());
  EXPECT_TRUE(near(tensor(order), arange(sample_size)));
}

TEST(Random, SeedsAndStatesRepeatTheDraws) {
  const Generator generator(5);
  const Tensor first = generator.uniform({9});
  const Tensor state = generator.state();
  const Tensor second = generator.uniform({9});
  generator.state().assign(state);
  EXPECT_TRUE(near(generator.uniform({9}), second));
  manual_seed(5);
  EXPECT_TRUE(near(rand({9}), first));
}

TEST(Random, DrawsDoNotDependOnHowTheyAreRun) {
  const Generator generator;
  const auto draw = [&] {
    return concat({generator.uniform({sample_size + 1}).to(DType::float64),
                   generator.uniform({sample_size + 1}, DType::float64)});
  };
  const Tensor first = draw();
  const Tensor second = draw();
  const std::vector<std::string_view> sets = cpu::supported_instruction_sets();
  for (const int threads : {1, 2, 3}) {
    const InstructionSetScope set(sets[threads % sets.size()]);
    const ContextScope scope({.threads = threads});
    const auto compiled = compile(draw);
    generator.seed(0);
    EXPECT_TRUE(near(compiled(), first));
    EXPECT_TRUE(near(compiled(), second));
  }
}

}  // namespace
}  // namespace glia::test
