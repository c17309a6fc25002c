// Gradients through a compiled function that is called eagerly.
#include <glia/autodiff.hpp>
#include <glia/memory.hpp>
#include <glia/ops.hpp>
#include <glia/random.hpp>

#include "support/expect.hpp"
#include "support/modes.hpp"

#include <thread>

namespace glia::test {
namespace {

TEST(Backward, ReachesArgumentsParametersAndCapturedTensors) {
  const Parameter inner(scalar(2)), head(scalar(3)), unused(scalar(1));
  const Tensor captured = watch(scalar(5)), x = watch(scalar(7));
  const auto fast = compile([&](const Tensor& a) { return a * inner * captured + inner; });
  for (int call = 0; call < 2; ++call) {
    const Tensor y = head * fast(x);
    EXPECT_TRUE(holds(stack(grad(y, {x, inner, captured, head, unused})), {30, 108, 42, 72, 0}));
  }
  EXPECT_TRUE(holds(grad(head * fast(scalar(7)), inner), {108}));
  EXPECT_TRUE(holds(grad(fast(fast(x)), inner), {721}));
  EXPECT_TRUE(holds(jvp(fast(x), x, scalar(1)), {10}));
}

TEST(Backward, HasAllOrdersAndTracesTheFunctionOnce) {
  int traces = 0;
  const Tensor x = watch(scalar(2));
  Tensors orders{compile([&](const Tensor& a) { return ++traces, a * a * a * a; })(x)};
  while (orders.size() < 7) orders.push_back(grad(orders.back(), x));
  EXPECT_TRUE(holds(stack(orders), {16, 32, 48, 48, 24, 0, 0}));
  EXPECT_EQ(traces, 1);
}

TEST(Backward, GivesHistoryWhereEagerCodeHasIt) {
  const Parameter weight(scalar(2));
  const auto function = compile([&](const Tensor& x) {
    return Tensors{x * weight, x, weight, detach(x * weight), x > 0};
  });
  const auto histories = [&](const Tensor& x) {
    std::vector<bool> found;
    for (const Tensor& result : function(x)) found.push_back(has_history(result));
    return found;
  };
  EXPECT_EQ(histories(watch(scalar(1))), (std::vector{true, true, true, false, false}));
  EXPECT_EQ(histories(scalar(1)), (std::vector{true, false, true, false, false}));
  const NoGrad no_grad;
  EXPECT_EQ(histories(scalar(1)), std::vector(5, false));
}

TEST(Backward, UsesTheDrawsAndTheStateOfItsOwnCall) {
  const Buffer calls(scalar(0)), factor(scalar(1));
  const auto noisy = compile([&](const Tensor& x) {
    calls.assign(calls + 1);
    return dropout(x, 0.5) * calls * factor;
  });
  EXPECT_EQ(noisy.build(watch(placeholder({{64}}))).outputs.size(), 1);
  const Tensor x = watch(ones({64}));
  const Tensor first = noisy(x);
  factor.assign(scalar(10));
  const Tensor second = noisy(x);
  const Tensor stream = default_generator().state();
  EXPECT_TRUE(near(grad(sum(first), x), first));
  EXPECT_TRUE(near(grad(sum(second), x), second));
  EXPECT_FALSE(near(20 * first, second));
  EXPECT_TRUE(holds(calls, {2}));
  EXPECT_TRUE(near(default_generator().state(), stream));
}

TEST(Backward, RepeatsNoHostCall) {
  int solves = 0;
  const TensorFunction root = [&](const Tensors& in) { return ++solves, Tensors{sqrt(in[0])}; };
  const auto solve = compile(custom_vjp(
      [&](const Tensors& in) { return host_call(root, in, {in[0].type()}); },
      [](auto&, const Tensors& out, const Tensors& g) { return Tensors{g[0] / (2 * out[0])}; }));
  const Tensor x = watch(scalar(4));
  const Tensor slope = grad(solve({x})[0], x);
  EXPECT_TRUE(holds(stack({slope, grad(slope, x)}), {0.25, -1.0 / 32}));
  EXPECT_EQ(solves, 1);
}

TEST(Backward, LeavesOutTheResultsThatAreNotUsed) {
  const Tensor x = watch(scalar(0));
  const auto both = compile([](const Tensor& a) { return std::pair(3 * a, sqrt(a)); });
  EXPECT_TRUE(holds(grad(both(x).first, x), {3}));
}

TEST(Backward, KeepsWhatBorrowedMemoryHeld) {
  const Parameter weight(ones({2, 2}));
  std::vector<float> memory;
  const auto function = compile(
      [&](const Tensor& x) { return sum(flatten(transpose(x)) * flatten(transpose(weight))); });
  for (const Shape& strides : {Shape{2, 1}, Shape{1, 2}, Shape{4, 2}}) {
    for (const bool is_watched : {false, true}) {
      memory = {1, 2, 3, 4, 5, 6, 7, 8};
      const Tensor borrowed = wrap(memory.data(), {2, 2}, strides), expected = borrowed + 0;
      const Tensor x = is_watched ? watch(borrowed) : borrowed;
      const Tensor passed = function(x), captured = compile([&] { return sum(x * weight); })();
      std::ranges::fill(memory, 0);
      for (const Tensor& y : {passed, captured}) {
        EXPECT_TRUE(near(grad(y, weight), expected));
        if (is_watched) {
          EXPECT_TRUE(near(grad(y, x), weight));
        }
      }
    }
  }
}

TEST(Backward, RefusesParametersThatHaveChanged) {
  const Parameter weight(scalar(2));
  const auto function = compile([&] { return square(weight); });
  const auto decay = compile([&] { weight.assign(weight / 2); });
  Tensor y = function();
  weight.assign(scalar(4));
  EXPECT_TRUE(fails([&] { grad(y, weight); }, {"has changed", "before the update"}));
  y = function();
  decay();
  EXPECT_TRUE(fails([&] { grad(y, weight); }, {"has changed"}));
  EXPECT_TRUE(holds(grad(function(), weight), {4}));
}

TEST(Backward, CostsAStepNothing) {
  const Parameter weight(ones({100, 100})), other(scalar(3));
  const Buffer total(zeros({100, 100}));
  for (const Cell& stored : {Cell(weight), Cell(total)}) {
    const auto step_that = [&](bool detaches) {
      return compile([&, detaches](const Tensor& x) {
        const Tensor loss = mean(square(dropout(matmul(x, weight), 0.5)));
        stored.assign(stored - 1e-3 * grad(loss, weight));
        return detaches ? detach(loss) : loss;
      });
    };
    const Tensor x = watch(ones({4, 100}));
    const auto step = step_that(false);
    const PlanReport plan = step.build(x), bare = step_that(true).build(x);
    EXPECT_EQ(plan.kernels.size(), bare.kernels.size());
    EXPECT_EQ(plan.arena_bytes + plan.output_bytes, bare.arena_bytes + bare.output_bytes);

    const Tensor loss = step(x);
    const float* place = stored.value().read<float>().data();
    const Tensor both = loss + step(x);
    EXPECT_EQ(stored.value().read<float>().data(), place);
    EXPECT_FALSE(has_history(both));
    EXPECT_TRUE(near(grad(both * other, other), both));
    for (const Target& target : Targets{weight, x}) {
      EXPECT_TRUE(fails([&] { grad(both * other, target); }, {"training step", "detach"}));
    }
  }
}

TEST(Backward, RefusesAnInnerGradientThatWouldGoOnBehindAnArgument) {
  const Parameter encoder(scalar(2)), head(scalar(3));
  const auto slopes = compile([&](const Tensor& x) { return grad(x * head, {encoder, head}); });
  EXPECT_TRUE(fails([&] { slopes(5 * encoder); }, {"argument", "inside the function"}));
  EXPECT_TRUE(holds(stack(slopes(detach(5 * encoder))), {0, 10}));
  EXPECT_TRUE(holds(stack(slopes(watch(scalar(10)))), {0, 10}));

  const auto slope = compile([](const Tensor& u, const Tensor& at) { return grad(u * at, at); });
  const Tensor x = watch(scalar(2));
  EXPECT_TRUE(fails([&] { slope(square(x), x); }, {"argument", "inside the function"}));
  EXPECT_TRUE(holds(slope(5 * head, x), {15}));
}

TEST(Backward, HoldsNothingOnceTheResultsAreDropped) {
  const Parameter weight(scalar(1));
  const auto next = compile([&](const Tensor& x) { return x + weight; });
  const auto bytes_after = [&](int calls) {
    Tensor x = watch(zeros({16}));
    for (int call = 0; call < calls; ++call) x = next(x);
    x = {};
    return memory::report().host.bytes;
  };
  const std::int64_t bytes = bytes_after(10);
  EXPECT_EQ(bytes_after(50'000), bytes);
}

TEST(Backward, RunsOnSeveralThreadsAtOnce) {
  const Parameter weight(scalar(3));
  const auto function = compile([&](const Tensor& x) { return square(x * weight); });
  std::vector<std::jthread> threads;
  for (int i = 1; i <= 4; ++i) {
    threads.emplace_back([&, i] {
      for (int call = 0; call < 20; ++call) {
        EXPECT_TRUE(holds(grad(function(scalar(i)), weight), {6.0 * i * i}));
      }
    });
  }
}

}  // namespace
}  // namespace glia::test
