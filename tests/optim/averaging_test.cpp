#include <glia/compile.hpp>
#include <glia/nn.hpp>
#include <glia/ops.hpp>
#include <glia/optim.hpp>

#include "support/expect.hpp"

#include <cmath>

namespace glia::optim {
namespace {

using test::fails;
using test::holds;
using test::near;

TEST(WeightAverage, WeighsTheUpdatesAsToldAndForgetsTheInitialWeights) {
  const std::vector<std::pair<AverageOptions, double>> cases{
      {{.decay = 1}, 2.5},
      {{.decay = 1, .start = 2}, 3.5},
      {{.decay = 0.5}, (1 + 2 * 2 + 3 * 4 + 4 * 8) / 15.0},
      {{.decay = 0.5, .start = 1}, (2 + 3 * 2 + 4 * 4) / 7.0},
      {{.start = 9}, 4}};
  for (const auto& [options, expected] : cases) {
    for (const bool is_compiled : {false, true}) {
      const Parameter weight(tensor({1e30, 0.0}));
      const WeightAverage average({{"w", weight}}, options);
      average.apply();
      EXPECT_TRUE(holds(weight, {1e30, 0}));
      weight.assign(tensor({0.0, -HUGE_VAL}));
      std::function<void()> step = [&] {
        weight.assign(weight + 1);
        average.update();
      };
      if (is_compiled) step = compile(step);
      for (int i = 0; i < 4; ++i) step();
      average.apply();
      EXPECT_TRUE(holds(weight, {expected, -HUGE_VAL}, 1e-14));
    }
  }
}

TEST(WeightAverage, KeepsMovingLateInALongRunInAnyDtype) {
  for (const DType dtype : {DType::bfloat16, DType::float32}) {
    const Parameter weight(full({1}, 1.5, dtype));
    const WeightAverage average({{"w", weight}}, {.decay = 1});
    average.load_state({{"updates", scalar(99'999'999, DType::int64)}, {"mean.w", ones({1})}});
    average.update();
    EXPECT_TRUE(holds(average.state()["mean.w"], {1 + 0.5e-8}, 1e-15));
  }
}

TEST(WeightAverage, CoversBatchNormsStatisticsAndLendsItsMeans) {
  const nn::BatchNorm norm(1);
  const WeightAverage average(norm, {.decay = 1});
  for (const float value : {2.0f, 4.0f}) {
    norm.buffer("running_var").assign(tensor({value}));
    norm.parameter("bias").assign(tensor({-value}));
    average.update();
  }
  const auto use = [&] {
    EXPECT_TRUE(holds(norm.buffer("running_var"), {3}));
    EXPECT_TRUE(holds(norm.parameter("bias"), {-3}));
    throw Error("it went wrong");
  };
  EXPECT_TRUE(fails([&] { average.with_means(use); }, {"it went wrong"}));
  EXPECT_TRUE(holds(norm.buffer("running_var"), {4}));
  EXPECT_TRUE(holds(norm.parameter("bias"), {-4}));

  const WeightAverage other(norm, {.decay = 1});
  other.load_state(average.state());
  other.apply();
  EXPECT_TRUE(near(norm.parameter("bias"), tensor({-3.0f})));
}

TEST(WeightAverage, RefusesWhatItCannotAverage) {
  const Buffer weight(ones({1})), count(ones({1}, DType::int64));
  EXPECT_TRUE(fails([&] { WeightAverage({{"w", weight}}, {.decay = 1.5}); }, {"'decay'", "1.5"}));
  EXPECT_TRUE(fails([&] { WeightAverage({{"n", count}}, {}); }, {"'n' holds no floating"}));
  EXPECT_TRUE(fails([&] { WeightAverage({{"w", weight}, {"w", weight}}, {}); }, {"two weights"}));
  EXPECT_TRUE(fails([] { WeightAverage(nn::ReLU(), {}); }, {"no weights"}));
}

}  // namespace
}  // namespace glia::optim
