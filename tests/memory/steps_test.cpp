// Training steps under a budget, and blocks that are computed again.
#include "support/expect.hpp"
#include "support/limits.hpp"
#include "support/sanitizer.hpp"
#include "support/scratch.hpp"

#include <glia/glia.hpp>

#include <thread>

namespace glia::test {
namespace {

struct Steps {
  Steps(const nn::Module& network, const Shape& batch) : model(network), x(randn(batch)) {}

  std::vector<double> take(int count) const {
    std::vector<double> losses;
    while (count-- > 0) losses.push_back(step(x).item<double>());
    return losses;
  }

  nn::Module model;
  Tensor x;
  optim::Adam adam{model.parameters()};
  Compiled<Tensor(const Tensor&)> step = compile([this](const Tensor& inputs) {
    Tensor loss = mean(square(model(inputs)));
    adam.step(grad(loss, model.parameters()));
    return loss;
  });
};

nn::Module deep_model(std::int64_t width) {
  manual_seed(1);
  nn::Sequential model;
  for (int i = 0; i < 12; ++i) {
    model.add(
        nn::Residual{nn::LayerNorm(width), nn::Linear(width, width), nn::GELU(), nn::Dropout(0.1)});
  }
  return model;
}

void expect_same_under_budget(std::int64_t width, std::int64_t samples,
                              const std::function<std::int64_t(const Steps&)>& choose_budget) {
  const ContextScope scope({.threads = 2});
  std::vector<double> losses;
  std::vector<float> weights;
  std::int64_t bytes = 0;
  {
    const Steps free(deep_model(width), {samples, width});
    losses = free.take(2);
    weights = free.model.flat_parameters().to_vector<float>();
    bytes = choose_budget(free);
  }
  const Budget budget({.host_budget = bytes});
  const Steps tight(deep_model(width), {samples, width});
  EXPECT_EQ(tight.take(2), losses);
  const Scratch scratch;
  save(tight.model, tight.adam, scratch.path("model"));
  // Small tensors are never refused.
  EXPECT_LE(memory::report().host.peak_bytes, bytes + bytes / 20);
  memory::configure({});
  EXPECT_EQ(load_model(scratch.path("model")).flat_parameters().to_vector<float>(), weights);
}

TEST(BudgetedStep, HasTheSameBitsInAThirdOfItsArena) {
  expect_same_under_budget(
      32, 2048, [](const Steps& free) { return free.step.build(free.x).arena_bytes / 3; });
}

TEST(BudgetedStep, HasTheSameBitsWithStateOfTwiceTheBudget) {
  expect_same_under_budget(192, 8, [](const Steps& free) {
    return free.model.parameter_count() * 3 * 4 / 2;  // Three float32 for each.
  });
}

TEST(BudgetedStep, ThatCannotRunSaysWhyAndChangesNothing) {
  const Steps steps(deep_model(32), {2048, 32});
  const std::vector<float> before = steps.model.flat_parameters().to_vector<float>();
  {
    const Budget budget({.host_budget = 400'000});
    EXPECT_TRUE(fails([&] { steps.take(1); }, {"budget of 400000 bytes", "largest kernel"}));
  }
  {
    const Budget budget({.host_budget = 3'000'000, .disk_budget = 100'000});
    EXPECT_TRUE(fails([&] { steps.take(1); }, {"disk budget is 100000"}));
  }
  EXPECT_EQ(steps.model.flat_parameters().to_vector<float>(), before);
  EXPECT_EQ(steps.adam.step_count(), 0);
  const std::vector<double> losses = steps.take(2);
  EXPECT_EQ(losses, Steps(deep_model(32), {2048, 32}).take(2));
}

nn::Module blocks(bool recomputes) {
  manual_seed(2);
  nn::Sequential model;
  for (int i = 0; i < 6; ++i) {
    const std::vector<nn::Module> layers{nn::Linear(8, 64), nn::BatchNorm(64), nn::Tanh(),
                                         nn::Dropout(0.2), nn::Linear(64, 8)};
    model.add(recomputes ? nn::Module(nn::Recompute(layers)) : nn::Sequential(layers));
  }
  return model;
}

TEST(Recompute, TrainsAlikeInLessMemory) {
  std::vector<nn::State> states;
  std::vector<std::int64_t> arenas, eager_peaks;
  for (const bool recomputes : {false, true}) {
    const Steps steps(blocks(recomputes), {1024, 8});
    steps.take(2);
    arenas.push_back(steps.step.build(steps.x).arena_bytes);
    const std::int64_t before = memory::report().host.bytes;
    memory::reset_peaks();
    train(steps.model, Dataset(steps.x, steps.x), steps.adam,
          {.batch_size = 1024, .compile = false});
    eager_peaks.push_back(memory::report().host.peak_bytes - before);
    states.push_back(steps.model.state());
  }
  if (!is_sanitized()) {
    EXPECT_LT(arenas[1], arenas[0] / 2);
  }
  EXPECT_LT(eager_peaks[1], eager_peaks[0] / 2);
  for (const auto& [name, values] : states[0].tensors) {
    EXPECT_TRUE(near(states[1].tensors[name], values, 1e-6)) << name;
  }
}

TEST(Recompute, KeepsHigherDerivatives) {
  const TensorFunction block = [](const std::vector<Tensor>& x) {
    return std::vector{sin(x[0]) * exp(x[0] * x[1])};
  };
  const auto third = [](const TensorFunction& function) {
    const Tensor x = watch(tensor({0.3, -1.2}));
    Tensor derivative = function({x, cos(x)})[0];
    for (int order = 0; order < 3; ++order) derivative = grad(sum(derivative), x);
    return derivative;
  };
  EXPECT_TRUE(near(third(recompute(block)), third(block), 1e-13));
}

TEST(Budget, ThreadsOnOneModelWaitTheirTurn) {
  const nn::Module model = deep_model(64);
  model.eval();
  const Tensor x = randn({512, 64});
  const auto eager = [&](const Tensor& inputs) {
    const NoGrad no_history;
    return model(inputs);
  };
  const auto compiled = compile(eager);
  const Tensor expected = eager(x);
  const Predictor predictor(model);
  const std::array<std::function<Tensor(const Tensor&)>, 3> ways{eager, compiled,
                                                                 std::cref(predictor)};
  std::array<std::vector<float>, 18> results;
  {
    // There is room for one thread's kernels, and not for two.
    const Budget budget({.host_budget = 6 * x.numel() * 4});
    std::array<std::jthread, 6> threads;
    for (int t = 0; t < 6; ++t) {
      threads[t] = std::jthread([&, t] {
        const ContextScope alone({.threads = 1});
        for (int call = 0; call < 3; ++call) {
          EXPECT_NO_THROW(results[3 * t + call] = ways[(t + call) % 3](x).to_vector<float>());
        }
      });
    }
  }
  for (const std::vector<float>& result : results) {
    EXPECT_TRUE(near(reshape(tensor(result), x.shape()), expected, 1e-4));
  }
}

TEST(Budget, APlanOfAnUnrolledLoopIsSmallAndReported) {
  const nn::Linear slope(8, 8);
  const auto plan_of = [&](int rounds) {
    const auto step = compile([&](Tensor y) {
      for (int i = 0; i < rounds; ++i) y = y + 0.01 * tanh(slope(y));
      return grad(sum(y), slope.parameters());
    });
    const std::int64_t before = memory::report().plan_bytes;
    PlanReport report = step.build(placeholder({.shape = {64, 8}}));
    EXPECT_EQ(memory::report().plan_bytes - before, report.plan_bytes);
    return report;
  };
  const std::int64_t before = memory::report().plan_bytes;
  const PlanReport free = plan_of(300);
  EXPECT_GT(free.plan_bytes, 100 * std::ssize(free.kernels));
  EXPECT_LT(free.plan_bytes, 600 * std::ssize(free.kernels));
  EXPECT_EQ(memory::report().plan_bytes, before);

  const Budget budget({.host_budget = free.arena_bytes});
  const PlanReport tight = plan_of(300);
  EXPECT_LT(tight.arena_bytes, free.arena_bytes - free.arena_bytes / 4);
}

}  // namespace
}  // namespace glia::test
