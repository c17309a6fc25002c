// Weights are packed once for all calls and plans, and anew whenever they change.
#include <glia/glia.hpp>

#include "support/expect.hpp"

#include <algorithm>

namespace glia::test {
namespace {

auto compiled_inference(const nn::Module& model) {
  return compile([=](const Tensor& x) {
    const NoGrad no_history;
    return model(x);
  });
}

TEST(PackedWeights, FollowEveryKindOfChange) {
  const nn::Sequential model{nn::Conv2d(16, 16, 3), nn::Conv2d(16, 16, 3, {.groups = 16}),
                             nn::Conv2d(16, 8, 2), nn::Flatten(), nn::Linear(200, 32)};
  const Tensor x = randn({8, 16, 10, 10});
  const auto predict = compiled_inference(model);
  const auto expect_current = [&] { EXPECT_TRUE(near(predict(x), model(x), 1e-5)); };
  expect_current();

  const optim::SGD sgd(model.parameters(), {.lr = 0.1});
  const auto learn = [&](const Tensor& in) {
    sgd.step(grad(mean(square(model(in) - 1)), model.parameters()));
  };
  learn(x);
  expect_current();
  const auto learn_in_place = compile(learn);
  for (int step = 0; step < 3; ++step) {
    learn_in_place(x);
    expect_current();
  }
  for (const Parameter& weight : model.parameters()) weight.assign(detach(weight) * 0.5);
  expect_current();
}

TEST(PackedWeights, OfSlicesOfOneBufferStayApart) {
  const Tensor both = randn({2, 32, 32}), x = randn({8, 32});
  const Parameter first(both[0]), second(both[1]);
  const auto products = compile([&](const Tensor& in) {
    const NoGrad no_history;
    return matmul(in, first) - matmul(in, second) * matmul(in, transpose(second));
  });
  EXPECT_TRUE(near(products(x),
                   matmul(x, both[0]) - matmul(x, both[1]) * matmul(x, transpose(both[1])), 1e-4));
}

TEST(PackedWeights, AreSharedByAllPlans) {
  constexpr std::int64_t weight_bytes = 1024 * 1024 * 4;
  const ContextScope serial({.threads = 1});
  const nn::Module model = nn::Linear(1024, 1024);
  const auto predict = compiled_inference(model);
  const auto in_use = [] { return memory::report().host.bytes; };
  const std::int64_t before = in_use();
  predict(randn({1, 1024}));
  EXPECT_LT(in_use() - before, weight_bytes / 4) << "one sample reads large weights in place";
  for (const std::int64_t samples : {8, 9, 10, 11}) predict(randn({samples, 1024}));
  EXPECT_GT(in_use() - before, weight_bytes);
  EXPECT_LT(in_use() - before, 3 * weight_bytes / 2);
}

TEST(PackedWeights, OfEverLongerSlicesDoNotPileUp) {
  const Parameter weight(randn({256, 256}));
  const auto product = compile([&](const Tensor& x) {
    const NoGrad no_history;
    return matmul(x, slice(weight, 0, 0, x.size(1)));
  });
  const std::int64_t before = memory::report().host.bytes;
  for (std::int64_t length = 129; length < 192; ++length) product(randn({8, length}));
  EXPECT_LT(memory::report().host.bytes - before, 4 * 256 * 256 * 4);
}

TEST(PackedWeights, FollowAHostCallThatAssignsThem) {
  const Buffer weight(ones({32, 32}));
  const auto doubles_weight = [&](const std::vector<Tensor>& x) {
    weight.assign(weight * 2);
    return x;
  };
  const auto rounds = compile([&](Tensor x) {
    for (int i = 0; i < 4; ++i)
      x = host_call(doubles_weight, {matmul(x, weight) / 32}, {x.type()})[0];
    return x;
  });
  EXPECT_TRUE(near(rounds(ones({8, 32})), full({8, 32}, 64)));
}

TEST(PackedWeights, OfARecurrentLayerArePackedOnceInEachDirection) {
  const nn::LSTM model(8, 64);
  const auto gradients =
      compile([&](const Tensor& x) { return grad(sum(model(x)), model.parameters()); });
  const Tensor x = randn({16, 12, 8});
  const PlanReport plan = gradients.build(x);
  EXPECT_EQ(std::ranges::count(plan.kernels, "pack", &KernelReport::name), 2) << plan;
  EXPECT_TRUE(near(gradients(x)[1], grad(sum(model(x)), model.parameters())[1], 1e-4));
}

}  // namespace
}  // namespace glia::test
