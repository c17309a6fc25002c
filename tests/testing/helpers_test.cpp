#include <glia/autodiff.hpp>
#include <glia/nn/containers.hpp>
#include <glia/nn/functions.hpp>
#include <glia/nn/linear.hpp>
#include <glia/nn/norms.hpp>
#include <glia/ops.hpp>
#include <glia/random.hpp>
#include <glia/testing.hpp>

#include "support/agrees.hpp"
#include "support/expect.hpp"

#include <cmath>

namespace glia::check {
namespace {

using test::fails;
using test::near;
using Tensors = std::vector<Tensor>;

/// The square, with `slope` as its derivative.
TensorFunction square_with(const std::function<Tensor(const Tensor&)>& slope) {
  return custom_vjp([](const Tensors& x) { return Tensors{square(x[0])}; },
                    [slope](const Tensors& x, const Tensors& /*y*/, const Tensors& pull) {
                      return Tensors{pull[0] * slope(x[0])};
                    });
}

TEST(Close, AllowsTheToleranceAndNoMore) {
  EXPECT_TRUE(close(tensor({101.9}), tensor({100.0}), {.rtol = 0.01, .atol = 1}));
  EXPECT_FALSE(close(tensor({102.1}), tensor({100.0}), {.rtol = 0.01, .atol = 1}));
  EXPECT_TRUE(close(tensor({1.f}), tensor({1})));
  EXPECT_TRUE(close(zeros({0, 2}), zeros({0, 2})));
}

TEST(Close, NeverHoldsForNaN) {
  const Tolerance any{.atol = INFINITY};
  EXPECT_FALSE(close(tensor({NAN}), tensor({NAN}), any));
  EXPECT_FALSE(close(tensor({NAN}), tensor({1.f}), any));
  EXPECT_FALSE(close(tensor({1.f}), tensor({INFINITY}), any));
  EXPECT_TRUE(close(tensor({INFINITY}), tensor({INFINITY})));
}

TEST(Close, ComparesIntegersExactly) {
  const Tensor big = scalar(std::int64_t{1} << 60, DType::int64);
  EXPECT_EQ(close(big + 1, big).failure,
            "1 of 1 elements differ; the first, at [], is 1152921504606846977 instead of "
            "1152921504606846976");
  EXPECT_TRUE(close(big + 1, big, {.rtol = 0, .atol = 1}));
  EXPECT_FALSE(close(big + 2, big, {.rtol = 0, .atol = 1}));
}

TEST(Agrees, LetsNoLargeElementExcuseAnother) {
  EXPECT_TRUE(test::agrees(tensor({1e6 + 1, 2.0}), tensor({1e6, 2.0}), 1e-5));
  EXPECT_FALSE(test::agrees(tensor({1e6, 2.1}), tensor({1e6, 2.0}), 1e-5));
  EXPECT_FALSE(test::agrees(tensor({1.0}), tensor<double>({INFINITY}), 1e-5));
  EXPECT_FALSE(test::agrees(tensor({1'000'001}), tensor({1'000'000}), 1e-5));
}

TEST(Close, SaysWhatDiffers) {
  EXPECT_EQ(close(tensor({0, 0, 5, 6}, {2, 2}), zeros({2, 2})).failure,
            "2 of 4 elements differ; the first, at [1, 0], is 5 instead of 0");
  EXPECT_EQ(close(zeros({2, 1}), zeros({2})).failure, "the shape is [2, 1] instead of [2]");
}

TEST(Gradients, FindAWrongDerivativeOfEitherOrder) {
  const Tensors x{tensor({0.5f, -1.5f})};
  EXPECT_TRUE(gradients(square_with([](const Tensor& v) { return 2 * v; }), x, {.order = 2}));

  const Result first = gradients(square_with([](const Tensor& v) { return 2.001 * v; }), x);
  EXPECT_TRUE(first.failure.starts_with("the first derivative by input 0 at [")) << first;
  EXPECT_FALSE(gradients(square_with([](const Tensor& v) { return v * NAN; }), x));

  const TensorFunction cut = square_with([](const Tensor& v) { return 2 * detach(v); });
  EXPECT_TRUE(gradients(cut, x));
  const Result second = gradients(cut, x, {.order = 2});
  EXPECT_TRUE(second.failure.starts_with("the second derivative by input 0")) << second;
}

TEST(Gradients, PassIntegersThroughAndRepeatRandomDraws) {
  const auto function = [](const Tensors& x) {
    return Tensors{dropout(sin(index_select(x[0], 0, x[1]))), x[1]};
  };
  const NoGrad no_grad;
  EXPECT_TRUE(gradients(function, {randn({3, 8}), tensor({2, 2, 0})}, {.order = 2}));
}

TEST(Gradients, RefuseACheckThatWouldProveNothing) {
  const auto narrow = [](const Tensor& x) { return x.to(DType::float32); };
  const auto compare = [](const Tensor& x) { return x > 0; };
  EXPECT_TRUE(fails([&] { (void)gradients(narrow, ones({2})); }, {"need float64"}));
  EXPECT_TRUE(fails([&] { (void)gradients(narrow, arange(2)); }, {"nothing to differentiate"}));
  EXPECT_TRUE(fails([&] { (void)gradients(compare, ones({2})); }, {"no output"}));
  EXPECT_TRUE(fails([&] { (void)gradients(compare, ones({2}), {.order = 3}); }, {"1 or 2"}));
}

TEST(ModuleGradients, LeaveTheModuleAsItWas) {
  const nn::Sequential model{nn::Linear(2, 3), nn::BatchNorm(3), nn::Tanh()};
  const nn::State before = model.state();
  EXPECT_TRUE(module_gradients(model, {Generator(1).normal({6, 2})}, {.order = 2}));
  for (const auto& [name, value] : model.state().tensors)
    EXPECT_TRUE(near(value, before.tensors[name]));
}

TEST(ModuleGradients, NameTheParameter) {
  const nn::Lambda wrong(square_with([](const Tensor& x) { return x; }), 1, 1);
  const Result result = module_gradients(nn::Sequential{nn::Embedding(2, 2), wrong}, {arange(2)});
  EXPECT_TRUE(result.failure.starts_with("the first derivative by '0.weight'")) << result;
}

TEST(Timer, CountsOnlyWhileItRuns) {
  double now = 100;
  Timer timer([&] { return now; });
  now += 1;
  timer.pause();
  now += 10;
  timer.pause();
  EXPECT_FALSE(timer.running());
  EXPECT_EQ(timer.seconds(), 1);
  timer.resume();
  now += 2;
  timer.resume();
  EXPECT_EQ(timer.seconds(), 3);
  timer.restart();
  now += 4;
  EXPECT_EQ(timer.seconds(), 4);
}

TEST(Benchmark, LeavesOutTheWarmUp) {
  const std::vector<double> durations{50, 40, 1, 6, 3, 2};
  auto next = durations.begin();
  double now = 0;
  const BenchmarkResult timing =
      benchmark([&] { now += *next++; }, {.warmup = 2, .repeats = 4, .clock = [&] { return now; }});
  EXPECT_EQ(timing.mean, 3);
  EXPECT_DOUBLE_EQ(timing.deviation, std::sqrt(14.0 / 3));
  EXPECT_EQ(timing.median, 2.5);
  EXPECT_EQ(timing.min, 1);
  EXPECT_TRUE(fails([] { benchmark([] {}, {.repeats = 0}); }, {"'repeats' must be at least 1"}));
}

}  // namespace
}  // namespace glia::check
