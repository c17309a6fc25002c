#include <glia/autodiff.hpp>
#include <glia/nn/losses.hpp>
#include <glia/ops.hpp>
#include <glia/random.hpp>
#include <glia/testing.hpp>

#include "support/expect.hpp"

#include <cmath>

namespace glia::nn {
namespace {

using test::fails;
using test::holds;
using test::near;

struct LossCase {
  Loss loss;
  Tensor prediction;
  Tensor target;
};

/// Each loss on four samples.
std::vector<LossCase> loss_cases() {
  const Generator random(1);
  const Tensor x = random.normal({4, 3}, DType::float64);
  const Tensor y = random.uniform({4, 3}, DType::float64);
  const auto weighted = [](std::int64_t ignore_index) {
    return Loss::cross_entropy({tensor({1.0, 2.0, 0.5}), ignore_index, /*label_smoothing=*/0.1});
  };
  return {{Loss::mse(), x, y},
          {Loss::l1(), x, y},
          {Loss::huber(0.7), x, y},
          {Loss::binary_cross_entropy(), sigmoid(x), y},
          {Loss::binary_cross_entropy_with_logits(), x, y},
          {Loss::cross_entropy(), x, tensor({2, 0, 1, 2})},
          {weighted(1), x, tensor({2, 0, 1, 2})},
          {weighted(-100), x, softmax(y)}};
}

TEST(EveryLoss, HasRightDerivativesEagerAndCompiled) {
  const LossOptions options{.sample_weight = tensor({1.0, 2.0, 3.0, 4.0}),
                            .mask = tensor({true, false, true, true})};
  for (const LossCase& each : loss_cases()) {
    SCOPED_TRACE(each.loss.config());
    const auto loss = [&](const Tensor& x) { return each.loss(x, each.target, options); };
    const check::Result result = check::gradients(loss, each.prediction, {.order = 2});
    EXPECT_TRUE(result) << result;

    const auto derivatives = [&](const Tensor& prediction, const Tensor& target) {
      const Tensor x = watch(prediction);
      const Tensor value = each.loss(x, target, options);
      const Tensor first = grad(value, x);
      return to_flat({value, first, grad(sum(square(first)), x)});
    };
    EXPECT_TRUE(near(compile(derivatives)(each.prediction, each.target),
                     derivatives(each.prediction, each.target), 1e-12));
  }
}

TEST(EveryLoss, ComesBackFromItsConfig) {
  for (const auto& [loss, x, y] : loss_cases()) {
    EXPECT_TRUE(near(make_loss(loss.config())(x, y), loss(x, y))) << loss.config();
  }
}

TEST(EveryLoss, MasksAsIfTheSamplesWereAbsent) {
  const Tensor mask = tensor({true, true, false, false});
  for (const auto& [loss, prediction, target] : loss_cases()) {
    SCOPED_TRACE(loss.config());
    const Tensor kept = slice(target, 0, 0, 2);
    const Tensor rubbish = is_floating(target.dtype()) ? full_like(kept, NAN) : full_like(kept, 99);
    const Tensor x = watch(prediction);
    const Tensor masked = loss(x, concat({kept, rubbish}), {.mask = mask});
    const Tensor absent = loss(slice(x, 0, 0, 2), kept);
    EXPECT_TRUE(near(masked, absent, 1e-14));
    EXPECT_TRUE(near(grad(masked, x), grad(absent, x), 1e-14));
  }
}

TEST(EveryLoss, IsZeroWhenNothingCounts) {
  for (const auto& [loss, prediction, target] : loss_cases()) {
    SCOPED_TRACE(loss.config());
    const Tensor x = watch(prediction);
    const Tensor value = loss(x, target, {.mask = zeros({4}, DType::boolean)});
    EXPECT_TRUE(holds(value, {0}));
    EXPECT_TRUE(near(grad(value, x), zeros_like(x)));
    EXPECT_TRUE(holds(loss(slice(x, 0, 0, 0), slice(target, 0, 0, 0)), {0}));
  }
}

TEST(EveryLoss, AddsUpOverUnequalPartsOfABatch) {
  for (const auto& [loss, x, y] : loss_cases()) {
    const LossTerm a = loss.term(slice(x, 0, 0, 1), slice(y, 0, 0, 1));
    const LossTerm b = loss.term(slice(x, 0, 1, 4), slice(y, 0, 1, 4));
    EXPECT_TRUE(near(LossTerm{a.sum + b.sum, a.count + b.count}.value(), loss(x, y), 1e-14))
        << loss.config();
  }
}

TEST(Loss, WeighsSamplesAlongTheFirstAxis) {
  const Tensor x = tensor({1.f, 2.f, 3.f, 4.f}, {2, 2});
  const Tensor y = zeros({2, 2});
  const Tensor weight = tensor({1.f, 3.f});
  EXPECT_TRUE(holds(l1_loss(x, y, {Reduction::none, weight}), {1, 2, 9, 12}));
  EXPECT_TRUE(holds(l1_loss(x, y, {Reduction::sum, weight}), {24}));
  EXPECT_TRUE(holds(l1_loss(x, y, {Reduction::mean, weight}), {3}));
}

TEST(Loss, EachTermHasItsOwnDenominator) {
  const Loss own([](const Tensor& x, const Tensor& y) { return sum(abs(x - y), 1); });
  const LossTerm energy = Loss::mse().term(full({2}, 3), zeros({2}));
  const LossTerm forces = own.term(ones({5, 3}), zeros({5, 3}));
  EXPECT_TRUE(holds(total_loss({{1, energy}, {10, forces}}), {9 + 10 * 3}));
}

TEST(Loss, StaysFiniteAtTheExtremes) {
  const Tensor p = watch(tensor({0.f, 1.f, 0.f, 1.f}));
  const Tensor y = tensor({0.f, 1.f, 1.f, 0.f});
  const Tensor losses = binary_cross_entropy(p, y, {Reduction::none});
  EXPECT_TRUE(holds(losses, {0, 0, 100, 100}));
  EXPECT_TRUE(min(isfinite(grad(sum(losses), p))).item<bool>());
  EXPECT_TRUE(holds(binary_cross_entropy_with_logits(2e4 * p - 1e4, y, {Reduction::none}),
                    {0, 0, 1e4, 1e4}));

  const Tensor logits = watch(tensor({-INFINITY, 1e4f, 0.f}, {1, 3}));
  const Tensor loss = cross_entropy(logits, tensor({2}));
  EXPECT_TRUE(holds(loss, {1e4}));
  EXPECT_TRUE(holds(grad(loss, logits), {0, 1, -1}));
}

TEST(Loss, OfASureLogitKeepsItsDigitsOnBothSides) {
  const Tensor logits = watch(tensor({-20.f, 20.f}));
  const Tensor losses =
      binary_cross_entropy_with_logits(logits, tensor({0.f, 1.f}), {.reduction = Reduction::none});
  EXPECT_TRUE(holds(losses * std::exp(20), {1, 1}, 1e-6));
  EXPECT_TRUE(holds(grad(sum(losses), logits) * std::exp(20), {1, -1}, 1e-6));
}

TEST(Loss, AMaskedWeightDoesNotReachTheGradient) {
  const Tensor x = watch(ones({2}));
  const Tensor loss =
      mse_loss(x, zeros({2}), {.sample_weight = tensor({3.f, NAN}), .mask = tensor({true, false})});
  EXPECT_TRUE(holds(loss, {1}, 1e-6));
  EXPECT_TRUE(holds(grad(loss, x), {2, 0}, 1e-6));
}

TEST(CrossEntropy, TakesTheClassesOnAnyAxis) {
  const Tensor logits = randn({2, 5, 3});
  const Tensor labels = randint(0, 3, {2, 5});
  const Tensor mask = rand({2, 5}) < 0.7;
  const Tensor flat =
      cross_entropy(flatten(logits, 0, 1), flatten(labels), {.mask = flatten(mask)});
  EXPECT_TRUE(near(cross_entropy(logits, labels, {.dim = -1, .mask = mask}), flat, 1e-6));
  EXPECT_TRUE(near(cross_entropy(transpose(logits), transpose(one_hot(labels, 3)), {.mask = mask}),
                   flat, 1e-6));
  EXPECT_TRUE(holds(cross_entropy(zeros({4}), scalar(1, DType::uint8)), {std::log(4)}, 1e-6));
}

TEST(Loss, RefusesWhatDoesNotFit) {
  const Tensor x = zeros({4, 3});
  EXPECT_TRUE(fails([] { mse_loss(zeros({4, 1}), zeros({4})); }, {"mse", "[4, 1]", "[4]"}));
  EXPECT_TRUE(fails([&] { mse_loss(x, x.to(DType::float64)); }, {"float32", "float64"}));
  EXPECT_TRUE(fails([&] { mse_loss(x, x, {.sample_weight = ones({3})}); }, {"[3]", "[4, 3]"}));
  EXPECT_TRUE(fails([&] { mse_loss(x, x, {.mask = ones({4})}); }, {"bool", "float32"}));
  EXPECT_TRUE(fails([&] { huber_loss(x, x, 0); }, {"'delta' must be above 0"}));
  EXPECT_TRUE(fails([&] { cross_entropy(x, zeros({4})); }, {"integer labels of shape [4]"}));
  EXPECT_TRUE(fails([&] { cross_entropy(x, x, {.weight = ones({4})}); }, {"3 classes", "[4]"}));
  EXPECT_TRUE(fails([&] { cross_entropy(x, x, {.ignore_index = 0}); }, {"needs integer labels"}));
  for (const CrossEntropyOptions& options : {CrossEntropyOptions{.reduction = Reduction::sum},
                                             {.sample_weight = ones({4})},
                                             {.mask = ones({4}, DType::boolean)}}) {
    EXPECT_TRUE(fails([&] { Loss::cross_entropy(options); }, {"belongs to each call"}));
  }
  EXPECT_TRUE(fails([] { make_loss("crossentropy"); }, {"did you mean 'cross_entropy'"}));
  EXPECT_TRUE(fails([] { make_loss({{"type", "mse"}, {"delta", 1}}); }, {"unknown key 'delta'"}));

  const auto loss = [&](const Tensor& labels) { return cross_entropy(x, labels); };
  EXPECT_TRUE(fails([&] { loss(tensor({0, 1, 17, 2})); }, {"17", "3"}));
  EXPECT_TRUE(fails([&] { compile(loss)(tensor({0, -1, 1, 2})); }, {"-1", "3"}));
}

TEST(Losses, SumAndCountBfloat16InFloat32) {
  const Tensor x = ones({1001}, DType::bfloat16);
  const nn::LossTerm term = nn::Loss::mse().term(x, 3 * x, {.mask = arange(1001) < 999});
  EXPECT_TRUE(test::holds(stack({term.sum, term.count}), {3996, 999}));
  EXPECT_TRUE(test::near(mse_loss(x, 3 * x), scalar(4, DType::bfloat16)));
}

}  // namespace
}  // namespace glia::nn
