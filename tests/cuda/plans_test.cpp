// Compiled steps and training on a GPU.
#include "cuda/fixture.hpp"
#include "support/limits.hpp"
#include "support/scratch.hpp"
#include "workloads.hpp"

#include <sstream>

namespace glia::test {
namespace {

using GpuPlans = NeedsGpu<>;
using EmulatedPlans = NeedsEmulator;

Tensor samples(std::int64_t count = 16) { return Generator(1).normal({count, 12}); }
Tensor labels(std::int64_t count = 16) { return Generator(2).integers(0, 10, {count}); }

TEST_F(EmulatedPlans, AStepReplaysAsOneGraph) {
  Learner on_gpu(gpu), on_cpu(Device::cpu());
  const auto take_step = [&] {
    const Tensor x = randn({16, 12});
    EXPECT_TRUE(agrees(on_gpu.step(x.to(gpu), labels().to(gpu)), on_cpu.step(x, labels()), 1e-5));
  };
  for (int i = 0; i < 8; ++i) take_step();
  EXPECT_EQ(count_of("GRAPH_LAUNCHES", take_step), 1);
  for (const char* name : {"LAUNCHES", "GRAPHS", "ALLOCATIONS", "COMPILATIONS"}) {
    EXPECT_EQ(count_of(name, take_step), 0) << name;
  }
}

TEST_F(GpuPlans, LibrariesTakeArgumentsOfAnyAlignment) {
  const auto both = compile([](const Tensor& x, const Tensor& w, const Tensor& bias) {
    const Tensor images = move_axis(reshape(x, {2, 4, 4, 8}), -1, 1),
                 taps = watch(move_axis(reshape(w, {4, 2, 2, 8}), -1, 1));
    const Tensor y = conv(images, taps);
    return std::vector{linear(reshape(x, {8, 32}), reshape(w, {4, 32}), bias), y,
                       grad(sum(square(y)), taps)};
  });
  const Tensor all = randn({300});
  for (const int first : {0, 1, 0, 1, 2}) {
    const auto call = [&](Device device) {
      const auto part = [&](int size) { return slice(all.to(device), 0, first, first + size); };
      return both(part(256), part(128), part(4));
    };
    const std::vector<Tensor> actual = call(gpu), expected = call(Device::cpu());
    for (std::size_t i = 0; i < actual.size(); ++i)
      EXPECT_TRUE(agrees(actual[i], expected[i], 1e-5));
  }
}

TEST_F(GpuPlans, FusionKeepsAProductsRounding) {
  const auto difference =
      compile([](const Tensor& a, const Tensor& b) { return max(abs(a * b - b * a)); });
  EXPECT_EQ(difference(randn({100}).to(gpu), randn({100}).to(gpu)).item<double>(), 0);
}

TEST_F(EmulatedPlans, ABiasIsTheProductsEpilogue) {
  const Tensor all = randn({400}), weight = randn({5, 12});
  const auto layer = compile(
      [&](const Tensor& x, const Tensor& bias) { return linear(x, weight.to(x.device()), bias); });
  for (const int first : {0, 1}) {
    const Tensor x = reshape(slice(all, 0, first, first + 36), {3, 12}),
                 bias = slice(all, 0, first, first + 5);
    Tensor y;
    EXPECT_EQ(count_of("LAUNCHES", [&] { y = layer(x.to(gpu), bias.to(gpu)); }), 0);
    EXPECT_TRUE(agrees(y, layer(x, bias), 1e-6));
  }
}

TEST_F(GpuPlans, ABadIndexIsNamedAndChangesNoWeight) {
  Learner learner(gpu);
  const Tensor x = samples().to(gpu), good = labels().to(gpu);
  const Tensor bad = update_slice(labels(), 0, 3, tensor<std::int64_t>({17, -4})).to(gpu);
  for (int round = 0; round < 4; ++round) {
    learner.step(x, good);
    const Tensor before = weights_of(learner.model);
    EXPECT_TRUE(fails([&] { learner.step(x, bad); }, {"index 17 is out of range [0, 10)"}));
    EXPECT_TRUE(near(weights_of(learner.model), before));
    EXPECT_EQ(learner.adam.step_count(), round + 1);
  }
  const Buffer kept(zeros({16, 16}, DType::float32, gpu));
  const auto store_product = compile(
      [&](const Tensor& rows) { kept.assign(matmul(index_select(x, 0, rows), transpose(x))); });
  EXPECT_TRUE(fails([&] { store_product(bad); }, {"index 17"}));
  EXPECT_EQ(max(abs(kept)).item<double>(), 0);
}

TEST_F(GpuPlans, CallTheHostAndAreProfiled) {
  const auto negate_on_host = [](const std::vector<Tensor>& in) {
    EXPECT_EQ(in[0].device(), gpu);
    return std::vector{-in[0].to(Device::cpu())};
  };
  const auto function = compile([&](const Tensor& x) {
    return host_call(negate_on_host, {x * 2}, {{x.shape()}})[0].to(gpu) * 2;
  });
  const Tensor x = tensor({1.0F, 2.0F}).to(gpu);
  EXPECT_TRUE(near(function(x), x * -4));
  for (const KernelReport& kernel : function.profile(2, x).kernels)
    EXPECT_GT(kernel.seconds, 0) << kernel.name;
}

TEST_F(GpuPlans, FitADeviceBudgetWithTheSameBits) {
  manual_seed(0);
  const nn::Module deep = nn::mlp({12, 40, 40, 40, 40, 40, 40, 40, 40, 10}, nn::Tanh());
  const Tensor x = samples(200).to(gpu), y = labels(200).to(gpu);
  const auto learn = [&](std::int64_t budget) {
    const Budget limit({.device_budget = budget});
    Learner learner(gpu, deep);
    const PlanReport plan = learner.step.build(x, y);
    for (int i = 0; i < 2; ++i) learner.step(x, y);
    return std::pair(weights_of(learner.model).to_vector<float>(), plan);
  };
  const auto [expected, free] = learn(0);
  const auto [actual, fitted] = learn(free.arena_bytes / 2 + 40'000);
  EXPECT_EQ(actual, expected);
  EXPECT_GT(fitted.spill_bytes, 0);
  EXPECT_TRUE(fails([&] { learn(20'000); }, {"device budget of 20000 bytes"}));
}

TEST_F(GpuPlans, TrainResumeAndPredictAsOnTheCpu) {
  const Scratch scratch;
  const Dataset data(samples(40), labels(40));
  const auto run = [&](Device device, std::int64_t steps, const std::string& file) {
    const Learner learner(device);
    const History history = train(learner.model, data, learner.adam,
                                  {.steps = steps,
                                   .batch_size = 8,
                                   .loss = nn::Loss::cross_entropy(),
                                   .validation = data,
                                   .seed = 1,
                                   .checkpoint = {.path = scratch.path(file), .resume = true}});
    return std::pair(tensor(history.batch_losses), predict(learner.model, samples(), 5));
  };
  const auto [losses, outputs] = run(gpu, 12, "whole");
  const auto [cpu_losses, cpu_outputs] = run(Device::cpu(), 12, "cpu");
  EXPECT_TRUE(near(losses, cpu_losses, 1e-5));
  EXPECT_TRUE(near(outputs, cpu_outputs, 1e-4));
  run(gpu, 7, "cut");
  EXPECT_TRUE(near(run(gpu, 12, "cut").second, outputs));
  run(gpu, 7, "moved");
  EXPECT_TRUE(near(run(Device::cpu(), 12, "moved").second, outputs, 1e-4));
}

TEST_F(GpuPlans, TheNextBatchIsUploadedBeforeAStepIsWaitedFor) {
  const Learner learner(gpu);
  std::stringstream log;
  const Budget logged({.log = &log});
  const Callback mark{.on_step = [&](Progress&) { log << "step\n"; }};
  train(learner.model, Dataset(samples(24), labels(24)), learner.adam,
        {.batch_size = 8, .loss = nn::Loss::cross_entropy(), .callbacks = {mark}});
  std::string order;
  for (std::string line; std::getline(log, line);) {
    if (line == "host to device: 384 bytes") order += "batch ";
    if (line == "device to host: 4 bytes" && !order.ends_with("wait ")) order += "wait ";
    if (line == "step") order += "| ";
  }
  EXPECT_EQ(order, "batch batch wait | batch wait | wait | ");
}

using GpuWorkloads = NeedsGpu<::testing::TestWithParam<bench::Workload>>;

/// Plans a step, and takes so many.
Tensor losses_of(const bench::Workload& workload, const bench::Size& size, Device device,
                 int steps) {
  manual_seed(0);
  const bench::Problem problem = workload.make(size);
  problem.model.to(device);
  const optim::Adam adam(problem.model.parameters(), {.lr = 1e-3});
  const auto step = compile([&](const bench::Tensors& batch) {
    return adam.minimize([&] { return problem.loss(batch); });
  });
  bench::Tensors batch = problem.make_batch(size.batch);
  for (Tensor& part : batch) part = part.to(device);
  EXPECT_GT(step.build(batch).kernels.size(), 10);
  std::vector<double> losses(steps);
  for (double& loss : losses) loss = step(batch).item<double>();
  return tensor(losses);
}

TEST_P(GpuWorkloads, CompileAtFullSizeAndAgreeWithTheCpuInMiniature) {
  const bench::Workload& workload = GetParam();
  losses_of(workload, workload.usual, gpu, 0);
  const bench::Size small{.width = 16, .depth = 2, .batch = 10, .heads = 2, .context = 10};
  EXPECT_TRUE(
      near(losses_of(workload, small, gpu, 3), losses_of(workload, small, Device::cpu(), 3), 1e-5));
}

/// The field workloads would take minutes to emulate.
std::vector<bench::Workload> workloads_to_check() {
  const auto all = bench::workloads();
  return {all.begin(), emulated("LAUNCHES") != nullptr ? all.begin() + 7 : all.end()};
}

INSTANTIATE_TEST_SUITE_P(, GpuWorkloads, ::testing::ValuesIn(workloads_to_check()),
                         [](const auto& row) { return std::to_string(row.index); });

}  // namespace
}  // namespace glia::test
