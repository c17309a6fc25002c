// What makes a step fast and small: few kernels, a tight arena, and work for every thread.
#include <glia/glia.hpp>

#include "support/expect.hpp"
#include "support/sanitizer.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>

namespace glia::test {
namespace {

TEST(Plans, FoldALongChainOfViews) {
  const auto chain = compile([](Tensor x, int turns) {
    for (int i = 0; i < turns; ++i) x = flip(transpose(x), 0);
    return x + 1;
  });
  const Tensor x = tensor({1.0, 2.0, 3.0, 4.0}, {2, 2});
  EXPECT_TRUE(holds(chain(x, 20001), {3, 5, 2, 4}));
  EXPECT_EQ(chain.build(x, 20001).kernels.size(), chain.build(x, 1).kernels.size());
}

TEST(Plans, DropDeadAndRepeatedWorkAndFuseTheRest) {
  const auto layer = compile([](const Tensor& x, const Tensor& weight, const Tensor& bias) {
    exp(matmul(x, transpose(x)));
    return relu(linear(x, weight, bias)) * linear(x, weight, bias);
  });
  const PlanReport report =
      layer.build(placeholder({{8, 16}}), placeholder({{32, 16}}), placeholder({{32}}));
  EXPECT_EQ(report.kernels.size(), 1) << report;
  EXPECT_EQ(report.arena_bytes, 0);
  EXPECT_EQ(report.output_bytes, 8 * 32 * 4);
  EXPECT_GE(report.flops(), 2 * 8 * 16 * 32);
  EXPECT_LT(report.flops(), 3 * 8 * 16 * 32);
}

TEST(Plans, ShareAPassBetweenSumsOfACellBeforeAndAfterItChanges) {
  const Buffer cell(ones({1024}));
  const auto step = compile([&] {
    const Tensor before = sum(cell);
    cell.assign(cell * 2 + 1);
    return std::vector{before, sum(cell)};
  });
  EXPECT_EQ(step.build().kernels.size(), 1);
  EXPECT_TRUE(holds(stack(step()), {1024, 3072}));
}

TEST(Plans, ReuseTheMemoryOfDeadValues) {
  if (is_sanitized()) GTEST_SKIP() << "a sanitized build gives each value memory of its own";
  const auto chain = compile([](Tensor x) {
    for (int i = 0; i < 20; ++i) x = matmul(x, x);
    return x;
  });
  EXPECT_LE(chain.build(placeholder({{64, 64}})).arena_bytes, 2 * 64 * 64 * 4);
}

TEST(Plans, AttentionTakesMemoryInProportionToItsLength) {
  const auto passes = compile([](const Tensor& input) {
    const Tensor x = watch(input);
    return grad(sum(square(scaled_dot_product_attention(x, x, x, {.is_causal = true}))), x);
  });
  const auto bytes = [&](std::int64_t length) {
    const PlanReport report = passes.build(placeholder({{2, length, 16}}));
    return report.arena_bytes + report.scratch_bytes;
  };
  EXPECT_LE(bytes(8192), 8 * bytes(1024));
}

TEST(Plans, ProfilingRunsTheFunctionAndNamesItsKernels) {
  const Buffer calls(scalar(0));
  const auto function = compile([&](const Tensor& x) {
    calls.assign(calls + 1);
    return matmul(x, x);
  });
  std::ostringstream table;
  table << function.profile(3, ones({8, 8}));
  EXPECT_TRUE(holds(calls, {3}));
  EXPECT_NE(table.str().find("matmul"), std::string::npos) << table.str();
}

/// Plans a training step with Adam, and runs nothing.
PlanReport plan_step(const nn::Module& model, const std::vector<TensorType>& inputs,
                     int threads = 1) {
  const ContextScope scope({.threads = threads});
  const optim::Adam adam(model.parameters());
  const auto step = compile([&](const std::vector<Tensor>& batch) {
    Tensor loss = mean(square(model.call(batch)[0]));
    adam.step(grad(loss, model.parameters()));
    return loss;
  });
  std::vector<Tensor> batch;
  batch.reserve(inputs.size());
  for (const TensorType& type : inputs) batch.push_back(placeholder(type));
  return step.build(batch);
}

void expect_at_most(const PlanReport& plan, std::size_t kernels, std::int64_t arena_bytes) {
  EXPECT_LE(plan.kernels.size(), kernels) << plan;
  if (is_sanitized()) return;
  EXPECT_LE(plan.arena_bytes, arena_bytes) << plan;
}

nn::Module convolutions() {
  return nn::Sequential{nn::Conv2d(16, 32, 3, {.padding = 1}), nn::ReLU(), nn::MaxPool2d(2),
                        nn::Conv2d(32, 64, 3, {.padding = 1})};
}

nn::Module graph_block() {
  return nn::GraphBlock(nn::mlp({192, 64, 64}, nn::ReLU()), nn::mlp({128, 64, 64}, nn::ReLU()));
}

std::vector<TensorType> graph(std::int64_t nodes, std::int64_t edges) {
  return {{{nodes, 64}}, {{edges}, DType::int64}, {{edges}, DType::int64}, {{edges, 64}}};
}

TEST(Steps, OfAnMlpStoreNoWeightGradient) {
  expect_at_most(plan_step(nn::mlp({256, 256, 256, 256}, nn::ReLU()), {{{8, 256}}}), 22, 40'960);
}

TEST(Steps, OfACnnStoreNoPatches) {
  expect_at_most(plan_step(convolutions(), {{{8, 16, 32, 32}}}), 25, 3'573'760);
}

TEST(Steps, OfDepthwiseConvolutionsAndAveragePoolsStoreNoPatches) {
  const nn::Sequential model{nn::Conv2d(32, 32, 7, {.padding = 3, .groups = 32}), nn::AvgPool2d(3)};
  expect_at_most(plan_step(model, {{{4, 32, 24, 24}}}), 15, 330'000);
}

TEST(Steps, OfNormsKeepTheChannelsLastAndStoreNoDeviations) {
  for (const nn::Module& norm : std::vector<nn::Module>{nn::BatchNorm(32), nn::GroupNorm(4, 32)}) {
    const nn::Sequential model{nn::Conv2d(8, 32, 3), norm, nn::SiLU(), nn::Conv2d(32, 8, 3)};
    const PlanReport plan = plan_step(model, {{{4, 8, 34, 34}}});
    constexpr std::int64_t activation_bytes = 4 * 32 * 32 * 32 * 4;
    std::int64_t bytes = 0;
    for (const KernelReport& kernel : plan.kernels) bytes += kernel.bytes;
    EXPECT_LE(bytes, 24 * activation_bytes) << plan;
    expect_at_most(plan, 49, 7 * activation_bytes / 2);
  }
}

TEST(Steps, OfDropoutStoreOnlyAMaskOfBools) {
  const nn::Sequential model{nn::Linear(16, 256), nn::Dropout(0.5), nn::Linear(256, 16)};
  const PlanReport plan = plan_step(model, {{{512, 16}}});
  const auto draws = std::ranges::find_if(
      plan.kernels, [](const KernelReport& kernel) { return kernel.name.starts_with("uniform"); });
  ASSERT_NE(draws, plan.kernels.end()) << plan;
  EXPECT_LE(draws->bytes, 512 * 256 + 64) << plan;
}

TEST(Steps, OfCrossEntropyReadTheLogitsThreeTimesAndWriteOnlyTheirGradient) {
  const auto gradient = compile([](const Tensor& given, const Tensor& labels) {
    const Tensor logits = watch(given);
    return grad(cross_entropy(logits, labels), logits);
  });
  const PlanReport plan =
      gradient.build(placeholder({{128, 32768}}), placeholder({{128}, DType::int64}));
  std::int64_t bytes = 0;
  for (const KernelReport& kernel : plan.kernels) bytes += kernel.bytes;
  EXPECT_LE(bytes, 4.1 * plan.output_bytes) << plan;
  EXPECT_LE(plan.arena_bytes, 16 * 1024) << plan;
}

TEST(Plans, OfOneMoreTokenTouchOnlyWhatTheCacheHolds) {
  const NoGrad no_history;
  const nn::MultiheadAttention attention(32, 2, {.is_causal = true});
  const Tensor x = randn({1, 5, 32});
  const nn::KeyValueCache cache = attention.make_cache(1, 4096);
  for (const Buffer& room : {cache.keys, cache.values}) room.assign(full(room.shape(), NAN));
  const auto extend = compile([&](const Tensor& token) { return attention.extend(token, cache); });
  std::vector<Tensor> outputs;
  for (const Tensor& token : chunk(x, 5, 1)) outputs.push_back(extend(token));
  EXPECT_TRUE(near(concat(outputs, 1), attention(x), 1e-5));
  // The mask has a number for each position, and the keys would have 32.
  EXPECT_LE(extend.build(slice(x, 1, 0, 1)).arena_bytes, 4096 * 8);
}

TEST(Steps, OfATransformerStoreNoScores) {
  expect_at_most(plan_step(nn::DecoderBlock(64, 4), {{{2, 512, 64}}}), 40, 5'505'024);
}

TEST(Steps, OfAGraphBlockStoreNoConcatenatedEdges) {
  expect_at_most(plan_step(graph_block(), graph(100, 1000)), 44, 809'600);
}

TEST(Plans, OfOneSampleThroughASmallNetworkWakeNoThreads) {
  const ContextScope scope({.threads = 16});
  const nn::Module model = nn::mlp({32, 128, 128, 32}, nn::ReLU());
  const PlanReport plan = model.build({TensorType{{1, 32}}}, nn::Mode::inference).plan;
  for (const KernelReport& kernel : plan.kernels) {
    EXPECT_EQ(kernel.threads, 1) << kernel.shape;
  }
}

TEST(Steps, GiveWorkToSixtyFourThreads) {
  const std::vector<PlanReport> plans{
      plan_step(nn::mlp({784, 512, 256}, nn::ReLU()), {{{128, 784}}}, 64),
      plan_step(convolutions(), {{{16, 16, 32, 32}}}, 64),
      plan_step(nn::DecoderBlock(384, 6), {{{4, 256, 384}}}, 64),
      plan_step(nn::DecoderBlock(64, 1), {{{1, 8192, 64}}}, 64),
      plan_step(graph_block(), graph(8192, 65536), 64)};
  for (const PlanReport& plan : plans) {
    for (const KernelReport& kernel : plan.kernels) {
      if (kernel.flops < 0.01 * plan.flops()) continue;
      EXPECT_GE(kernel.threads, 56) << kernel.name << ' ' << kernel.shape;
    }
  }
}

}  // namespace
}  // namespace glia::test
