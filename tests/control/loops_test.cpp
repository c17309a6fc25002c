#include <glia/autodiff.hpp>
#include <glia/context.hpp>
#include <glia/control.hpp>
#include <glia/nn.hpp>
#include <glia/ops.hpp>
#include <glia/optim.hpp>
#include <glia/random.hpp>

#include "compile/literal_trace.hpp"
#include "support/expect.hpp"
#include "support/modes.hpp"

#include <algorithm>

namespace glia::test {
namespace {

GLIA_IN_BOTH_MODES(Loops);

using Pair = std::pair<Tensor, Tensor>;
constexpr DType wide = DType::float64;
/// Too many rounds to unroll.
constexpr int many = 1500;

/// The value, two gradients, a second derivative, and the same by forward mode.
Tensors derivatives_of(const std::function<Tensor(const Tensor&, const Tensor&)>& f,
                       const Tensors& x) {
  const Tensor a = watch(x[0]), b = watch(x[1]), y = f(a, b);
  const Tensors first = grad(y, {a, b});
  const Tensor slope = jvp(y, b, ones_like(b));
  return {y,
          first[0],
          first[1],
          grad(sum(square(first[0])), b),
          slope,
          jvp(first[1], a, ones_like(a)),
          grad(slope, a)};
}

void expect_same(const Tensors& found, const Tensors& expected, double tolerance = 1e-9) {
  ASSERT_EQ(found.size(), expected.size());
  for (std::size_t i = 0; i < found.size(); ++i)
    EXPECT_TRUE(near(found[i], expected[i], tolerance)) << i;
}

std::int64_t loops_in(const PlanReport& report) {
  return std::ranges::count(report.kernels, "loop", &KernelReport::name);
}

TEST_P(Loops, AScanIsThePlainLoopToTheSecondOrder) {
  const Tensors x{randn({many, 2, 3}, wide), 0.5 * randn({3, 3}, wide)};
  for (const bool reverse : {false, true}) {
    const auto step = [](const Tensor& h, const Tensor& entry, const Tensor& w) {
      return tanh(linear(h, w) + entry);
    };
    const auto scanned = [&](const Tensor& entries, const Tensor& w) {
      const auto body = [&](const Tensor& h, const Tensor& entry) {
        return Pair(step(h, entry, w), sum(h * entry));
      };
      const auto [last, stacked] = scan(body, ones({2, 3}, wide), entries, {.reverse = reverse});
      return sum(last) + sum(stacked * linspace(0, 1, many, wide));
    };
    const auto plain = [&](const Tensor& entries, const Tensor& w) {
      Tensor h = ones({2, 3}, wide), total = scalar(0, wide);
      const Tensors each = unbind(entries);
      for (int round = 0; round < many; ++round) {
        const int at = reverse ? many - 1 - round : round;
        total += sum(h * each[at]) * (at / (many - 1.0));
        h = step(h, each[at], w);
      }
      return sum(h) + total;
    };
    expect_same(call([&](const Tensors& in) { return derivatives_of(scanned, in); }, x),
                derivatives_of(plain, x));
  }
}

TEST(Loop, IsPlannedOnceAndKeepsItsStatesInItsFirstRun) {
  const Parameter w(randn({8, 8}));
  const auto plan_for = [&](std::int64_t rounds, std::int64_t rows) {
    return compile([&](const Tensor& x) {
             const Tensor loss = sum(
                 scan([&](const Tensor& h) { return h + 0.1 * tanh(linear(h, w)); }, x, rounds));
             return Pair(loss, grad(loss, w));
           })
        .build(placeholder({{rows, 8}}));
  };
  EXPECT_EQ(loops_in(plan_for(5, 4)), 0);
  EXPECT_EQ(loops_in(plan_for(5000, 4)), 2);
  EXPECT_EQ(plan_for(5000, 4).kernels.size(), plan_for(50000, 4).kernels.size());
  // All states would take 320 GB.
  EXPECT_LT(plan_for(1'000'000, 10'000).arena_bytes, 120 << 20);
}

TEST_P(Loops, SegmentsGiveTheGradientOfTheWhole) {
  // Each state is 1 MB, so 32 fit.
  const Tensors x{rand({1 << 17}, wide), rand({70, 1}, wide)};
  for (const bool reverse : {false, true}) {
    const auto gradients = [&](const Tensors& in, bool is_plain) {
      const Tensor start = watch(in[0]), entries = watch(in[1]);
      const auto body = [](const Tensor& h, const Tensor& entry) {
        return Pair(h + 0.02 * h * (entry - h) * (1 + h), mean(h));
      };
      Pair result(start, {});
      Tensors stacked(70);
      for (int i = 0; is_plain && i < 70; ++i)
        std::tie(result.first, stacked[reverse ? 69 - i : i]) =
            body(result.first, entries[reverse ? 69 - i : i]);
      result =
          is_plain ? Pair(result.first, stack(stacked)) : scan(body, start, entries, {reverse});
      return grad(mean(result.first) + sum(result.second * arange(70, wide)), {start, entries});
    };
    expect_same(call([&](const Tensors& in) { return gradients(in, false); }, x),
                gradients(x, true));
  }
}

Tensor heron(const Tensor& a, const Tensor& b, std::int64_t max_steps) {
  return while_loop([&](const Tensor& r) { return any(abs(r * r - a * b) > 1e-14); },
                    [&](const Tensor& r) { return (r + a * b / r) / 2; }, a + b,
                    {.max_steps = max_steps});
}

TEST_P(Loops, AWhileLoopHasTheDerivativesOfItsRounds) {
  const Tensors x{tensor({2.0, 5.0}), tensor({3.0, 0.5})};
  const Tensors expected =
      derivatives_of([](const Tensor& a, const Tensor& b) { return sum(sqrt(a * b)); }, x);
  for (const std::int64_t most : {std::int64_t{50}, INT64_MAX}) {
    const auto f = [&](const Tensor& a, const Tensor& b) { return sum(heron(a, b, most)); };
    expect_same(call([&](const Tensors& in) { return derivatives_of(f, in); }, x), expected, 1e-7);
  }
  EXPECT_TRUE(
      fails([&] { call([](const Tensors& in) { return Tensors{heron(in[0], in[1], 2)}; }, x); },
            {"while_loop: the condition still holds after max_steps = 2"}));
}

TEST_P(Loops, OnlyTheTakenBranchRunsOrCounts) {
  const auto f = [](const Tensors& in) {
    const Tensor x = watch(in[0]);
    const Tensor y = cond(
        all(x > 0), [&] { return sum(index_select(sqrt(x), 0, in[1])); },
        [&] { return sum(x * x); });
    return Tensors{y, grad(y, x)};
  };
  expect_same(call(f, {tensor({4.0, 9.0}), tensor<std::int64_t>({1})}),
              {scalar(3, wide), tensor({0.0, 1.0 / 6})});
  expect_same(call(f, {tensor({-1.0, 2.0}), tensor<std::int64_t>({7})}),
              {scalar(5, wide), tensor({-2.0, 4.0})});
  EXPECT_TRUE(fails(
      [&] {
        call(f, {tensor({4.0, 9.0}), tensor<std::int64_t>({7})});
      },
      {"index 7"}));
}

TEST_P(Loops, CellsAndRandomDrawsGoAlong) {
  const Parameter w(full({4}, 0.999, wide));
  const Buffer total(scalar(0, wide));
  const auto body = [&](const Tensor& h) {
    total.assign(total + sum(h));
    return h * w + dropout(w, 0.5);
  };
  const auto outcome = [&](bool is_plain) {
    manual_seed(3);
    total.assign(scalar(0, wide));
    const auto f = [&](const Tensors& in) {
      Tensor h = is_plain ? in[0] : scan(body, in[0], many);
      for (int i = 0; is_plain && i < many; ++i) h = body(h);
      return Tensors{h, grad(sum(h), w)};
    };
    Tensors found = is_plain ? f({ones({4}, wide)}) : call(f, {ones({4}, wide)});
    found.insert(found.end(), {total, rand({2})});
    return found;
  };
  expect_same(outcome(false), outcome(true));
}

TEST_P(Loops, ABranchThatALaterRoundTakesDrawsAnew) {
  const Buffer round(scalar(0));
  const auto body = [&](const Tensor& h) {
    round.assign(round + 1);
    return Pair(h, cond(
                       round.value() > 100, [] { return rand({}); }, [] { return zeros({}); }));
  };
  const Tensor draws = call([&](const Tensor& x) { return scan(body, x, many).second; }, zeros({}));
  EXPECT_TRUE(holds(sum(slice(draws, 0, 0, 100)), {0}));
  EXPECT_NEAR(variance(slice(draws, 0, 100, many)).item<double>(), 1.0 / 12, 0.01);
}

TEST_P(Loops, OnlyATakenBranchTrainsItsParameters) {
  const Parameter w(ones({1}));
  optim::SGD sgd({w}, {.lr = 0.1, .momentum = 0.5});
  const auto step = [&](const Tensor& x) {
    Tensor y = cond(
        sum(x) > 0, [&] { return x; }, [&] { return x * w; });
    sgd.step({grad(sum(y + watch(x)), w)});
    return y;
  };
  for (const float x : {-1.0f, 1.0f}) {
    call(step, full({1}, x));
    EXPECT_TRUE(holds(w, {1.1}, 1e-6));
  }
}

TEST_P(Loops, AnOldValueOfAParameterStaysOld) {
  const Parameter w(ones({1}, wide));
  const auto f = [&](const Tensor& x) {
    const Tensor old = w;
    w.assign(old + 2);
    return detach(
        scan([&](const Tensor& h) { return h + h * 0 * w + (h + w) - (h + old); }, x, many));
  };
  EXPECT_TRUE(holds(call(f, zeros({1}, wide)), {2 * many}));
}

TEST_P(Loops, AGradientInTheBodyIsPartialAtAnyLength) {
  for (const int rounds : {2, 10, many}) {
    const auto orbit = [&](const Tensor& start) {
      const auto step = [](const Pair& now) {
        const auto& [q, p] = now;
        return Pair(q, p - 1e-3 * grad(sum(q * q + p * p) / 2, q));
      };
      return scan(step, Pair(watch(start), zeros_like(start)), rounds).second;
    };
    EXPECT_TRUE(holds(call(orbit, ones({1}, wide)), {-1e-3 * rounds}, 1e-12)) << rounds;
  }
}

TEST_P(Loops, OperatorsThatLookAlikeAreKeptApart) {
  struct Shift : ElementwiseOperator {
    explicit Shift(float by) : amount(by) {}
    std::string name() const override { return "shift"; }
    std::vector<DType> output_dtypes(std::span<const DType> x) const override { return {x[0]}; }
    void forward(InputSpans x, OutputSpans y) const override {
      y.get<float>(0)[0] = x.get<float>(0)[0] + amount;
    }
    void backward(InputSpans /*x*/, InputSpans /*dy*/, OutputSpans /*dx*/) const override {}
    std::unique_ptr<ElementwiseOperator> clone() const override {
      return std::make_unique<Shift>(*this);
    }
    float amount;
  };
  const auto both = [](const Tensor& x) {
    const auto shifted = [&](float by) {
      return scan([&](const Tensor& h) { return Shift(by)({h})[0]; }, x, 5000);
    };
    return concat({shifted(2), shifted(3)});
  };
  EXPECT_TRUE(holds(call(both, zeros({1})), {10000, 15000}));
}

TEST_P(Loops, AGradientInBFloat16AddsUpAllRounds) {
  for (const int rounds : {512, 8192}) {
    const auto slope = [&](const Tensor& given) {
      const Tensor w = watch(given);
      const auto body = [&](const Tensor& h, const Tensor& x) { return Pair(h, w * x); };
      return grad(sum(scan(body, zeros({1}), ones({rounds, 1}, w.dtype())).second), w);
    };
    EXPECT_EQ(call(slope, ones({1}, DType::bfloat16)).item<double>(), rounds);
  }
}

TEST_P(Loops, AHostCallRunsInEachRound) {
  int calls = 0;
  const TensorFunction count = [&](const Tensors& x) { return Tensors{x[0] + ++calls}; };
  const auto body = [&](const Tensor& x) { return host_call(count, {x}, {x.type()})[0]; };
  EXPECT_TRUE(holds(call([&](const Tensor& x) { return scan(body, x, 4); }, zeros({1})), {10}));
  EXPECT_TRUE(fails([&] { while_loop([](const Tensor& x) { return x < 5; }, body, zeros({1})); },
                    {"while_loop", "host_call"}));
}

TEST_P(Loops, ManyThreadsShareTheRoundsAndStopTogether) {
  const Tensors x{randn({256, 96}), 0.1 * randn({96, 96}), scalar(100, DType::int64)};
  const auto f = [](const Tensors& in) {
    const Tensor w = watch(in[1]);
    const auto body = [&](const Pair& now) {
      return Pair(tanh(linear(now.first, w)) + index_select(in[0], 0, now.second), now.second + 50);
    };
    const Tensor y =
        while_loop([](const Pair& now) { return now.second < 255; }, body, Pair(in[0], in[2]))
            .first;
    return Tensors{y, grad(mean(y), w)};
  };
  const auto on = [&](int threads, const Tensors& given) {
    const ContextScope scope({.threads = threads});
    return call(f, given);
  };
  expect_same(on(3, x), on(1, x), 1e-5);
  EXPECT_TRUE(fails([&] { on(3, {x[0], x[1], scalar(-1, DType::int64)}); }, {"index -1"}));
}

TEST(Loop, TakesAnyStructureAndNoRounds) {
  const auto body = [](TensorMap state, const std::tuple<Tensor, Tensor>& entry) {
    state.set("sum", state["sum"] + std::get<0>(entry) * std::get<1>(entry));
    return std::pair(state, Tensors{state["sum"], Tensor()});
  };
  for (const std::int64_t length : {0, 3, 5000}) {
    const auto [last, stacks] =
        scan(body, TensorMap{{"sum", zeros({2})}}, std::tuple(ones({length, 2}), ones({length})));
    EXPECT_TRUE(near(last["sum"], full({2}, length)));
    EXPECT_EQ(stacks[0].shape(), Shape({length, 2}));
    EXPECT_FALSE(stacks[1].defined());
  }
}

TEST_P(Loops, MistakesAreRefused) {
  const auto refuses = [](const std::function<Tensor(const Tensor&)>& f,
                          const std::vector<std::string>& parts) {
    return fails([&] { call(f, ones({3})); }, parts);
  };
  for (const int rounds : {1, 10, many}) {
    EXPECT_TRUE(refuses(
        [&](const Tensor& x) {
          return scan([](const Tensor& h) { return concat({h, h}); }, x, rounds);
        },
        {"scan", "tensor 0", "from float32 [3] to float32 [6]"}));
  }
  EXPECT_TRUE(refuses(
      [](const Tensor& x) {
        return while_loop([](const Tensor& h) { return sum(h) < 5; },
                          [](const Tensor& h) { return h.to(wide); }, x);
      },
      {"while_loop", "float64"}));
  double time = 0;
  EXPECT_TRUE(refuses(
      [&](const Tensor& x) {
        return scan([&](const Tensor& h) { return h * (time += 0.1); }, x, 10);
      },
      {"plain counter"}));
  EXPECT_TRUE(refuses(
      [](const Tensor& x) {
        return scan([](std::pair<Tensor, int> now) { return std::pair(now.first, now.second + 1); },
                    std::pair(x, 0), 10)
            .first;
      },
      {"plain number"}));
  EXPECT_TRUE(refuses(
      [](const Tensor& x) {
        return cond(
            x > 0, [&] { return x; }, [&] { return x; });
      },
      {"one bool"}));
  const Parameter w(ones({3}));
  EXPECT_TRUE(refuses(
      [&](const Tensor& x) {
        return scan([&](const Tensor& h) { return h * w + grad(sum(h * w), w); }, x, many);
      },
      {"cannot follow it there"}));
  EXPECT_TRUE(refuses(
      [&](const Tensor& x) {
        const auto body = [&](const Tensor& h) {
          const auto slope = [&](const Tensor& one) { return grad(sum(h * w) * one, w); };
          return h * w + vmap(slope)(ones({1}))[0];
        };
        return scan(body, x, many);
      },
      {"cannot follow it there"}));
}

TEST(Loop, BranchesOfOtherTypesAreRefused) {
  const auto f = compile([](const Tensor& x) {
    return cond(
        sum(x) > 0, [&] { return x; }, [&] { return sum(x); });
  });
  EXPECT_TRUE(fails([&] { f(ones({3})); }, {"cond", "float32 [3] and float32 []"}));
}

TEST_P(Loops, ALongRecurrentLayerEqualsItsShortPieces) {
  const nn::LSTM lstm(2, 5);
  lstm.to(wide);
  const Tensor x = randn({3, 600, 2}, wide);
  const auto gradients = [&](const Tensor& y) { return grad(sum(square(y)), lstm.parameters()); };
  nn::RecurrentState state;
  Tensors pieces;
  for (const Tensor& piece : chunk(x, 6, 1)) {
    const nn::RecurrentOutput output = lstm.run(piece, state);
    pieces.push_back(output.sequence);
    state = output.state;
  }
  expect_same(call([&](const Tensors& in) { return gradients(lstm(in[0])); }, {x}),
              gradients(concat(pieces, 1)));
}

TEST(Loop, ShowsWhetherItKeepsSamplesApart) {
  const auto keeps_apart = [](const std::function<Tensor(const Tensor&)>& step) {
    const auto f = [&](const Tensors& x) {
      const auto body = [&](const Tensor& h, const Tensor& entry) { return step(h) + entry; };
      return Tensors{scan(body, zeros({x[0].size(0), 4}), transpose(x[0], 0, 1))};
    };
    return ir::keeps_samples_apart(f, {{{5, 4}}});
  };
  EXPECT_TRUE(keeps_apart([](const Tensor& h) { return tanh(h); }));
  EXPECT_FALSE(keeps_apart([](const Tensor& h) { return h - max(h, 0); }));
}

}  // namespace
}  // namespace glia::test
