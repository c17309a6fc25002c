// Derivatives that would be zeros or sums without saying so.
#include <glia/autodiff.hpp>
#include <glia/compile.hpp>
#include <glia/custom.hpp>
#include <glia/memory.hpp>
#include <glia/ops.hpp>
#include <glia/random.hpp>

#include "support/expect.hpp"
#include "support/modes.hpp"

namespace glia::test {
namespace {

GLIA_IN_BOTH_MODES(Mistakes);

TEST_P(Mistakes, AParametersValueStandsForTheParameter) {
  const Parameter weight(scalar(3));
  const auto slopes = [&](const Tensor& x) {
    const Tensor before = weight;
    const Tensor y = x * weight + square(before);
    const Tensor after = weight;
    return stack(grad(y, {before, after}));
  };
  EXPECT_TRUE(holds(call(slopes, scalar(2)), {8, 8}));
}

TEST_P(Mistakes, AValueFromBeforeAnUpdateIsRefused) {
  const Parameter weight(scalar(1));
  const Tensor kept = 2 * weight;
  std::function<void()> step = [&] { weight.assign(weight - grad(kept * weight, weight)); };
  if (GetParam() == Mode::compiled) step = compile(step);
  step();
  EXPECT_TRUE(fails(step, {"before its update"}));
  EXPECT_TRUE(holds(weight, {-3}));
  EXPECT_TRUE(holds(grad(kept, weight), {2}));
  EXPECT_TRUE(holds(grad(detach(kept) * weight, weight), {2}));
}

TEST_P(Mistakes, AGeneratorThatAFunctionMakesStartsAfreshInEachCall) {
  std::function<Tensor()> draw = [] { return Generator(3).uniform({2}); };
  if (GetParam() == Mode::compiled) draw = compile(draw);
  for (int round = 0; round < 2; ++round) EXPECT_TRUE(near(draw(), Generator(3).uniform({2})));
}

TEST_P(Mistakes, ASliceThatHappensToBeWholeIsStillAPart) {
  const auto slopes = [](const Tensor& given) {
    const Tensor x = watch(given), u = slice(x, 0, 0, 2), v = concat({x});
    return concat(grad(sum(u * u) + 3 * sum(v) + 5 * sum(x), {u, v}));
  };
  EXPECT_TRUE(holds(call(slopes, ones({2})), {2, 2, 3, 3}));
}

TEST(HiddenHistory, AResultThatACallHasMadeAnotherFromIsNoTargetOfThat) {
  const TensorFunction plain = [](const std::vector<Tensor>& in) {
    const Tensor h = in[0] * in[0];
    return std::vector{h, sum(h * h), flip(h, 0)};
  };
  for (const TensorFunction& function : {TensorFunction(compile(plain)), recompute(plain)}) {
    const Tensor x = watch(tensor({1.0f, 2.0f}));
    const std::vector<Tensor> out = function({x});
    const Tensor &h = out[0], &y = out[1], &flipped = out[2];
    EXPECT_TRUE(fails([&] { grad(y, h); }, {"split it"}));
    EXPECT_TRUE(fails([&] { grad(y + sum(h), h); }, {"split it"}));
    EXPECT_TRUE(fails([&] { grad(y, flipped); }, {"not computed from"}));
    EXPECT_TRUE(holds(grad(sum(h), h), {1, 1}));
    EXPECT_TRUE(holds(grad(y + sum(flipped), flipped), {1, 1}));
    EXPECT_TRUE(holds(grad(y + sum(h), x), {6, 36}));
  }
}

TEST_P(Mistakes, ASliceOrCopyThatWasNotUsedIsRefused) {
  const Parameter weight(ones({2}));
  using Stray = std::function<Tensor(const Tensor& plain, const Tensor& x)>;
  const std::vector<Stray> strays{
      [](auto&, const Tensor& x) { return select(x, 1, 0); },
      [](auto&, const Tensor& x) { return x.to(DType::float64); },
      [](auto&, const Tensor& x) { return watch(x); },
      [](const Tensor& plain, auto&) { return watch(plain); },
      [&](auto&, auto&) {
        return to_flat({weight, weight});
      },
  };
  for (const Stray& stray : strays) {
    for (const bool is_earlier : {false, true}) {
      const auto slope = [&](const Tensor& plain) {
        const Tensor x = watch(plain);
        const Tensor earlier = stray(plain, x);
        const Tensor y = sum(x * weight * plain);
        return grad(y, is_earlier ? earlier : stray(plain, x));
      };
      EXPECT_TRUE(fails([&] { call(slope, ones({3, 2})); }, {"not computed from", "original"}));
    }
  }
}

TEST_P(Mistakes, AnIndependentVariableGetsZeros) {
  const auto slopes = [](const Tensor& at) {
    const Tensor points = watch(at), other = watch(at);
    const Tensor x = points[0], t = points[1], apart = 2 * other[0];
    const Tensor u = x * t;
    return to_flat({grad(grad(u, x), x), grad(u, other), grad(u, apart)});
  };
  EXPECT_TRUE(holds(call(slopes, ones({2})), {0, 0, 0, 0}));
}

TEST_P(Mistakes, WhatACustomRuleCapturesIsRefused) {
  const Parameter weight(scalar(3));
  for (const int asked : {0, 1, 2}) {
    const auto slope = [&](const Tensor& at) {
      const Tensor x = watch(at), captured = watch(at + 1);
      const TensorFunction scaled =
          custom_vjp([&](const Tensors& in) { return Tensors{in[0] * weight * captured}; },
                     [](auto&, auto&, const Tensors& gradients) { return gradients; });
      return grad(recompute(scaled)({x})[0] + weight, Targets{x, weight, captured}[asked]);
    };
    if (asked == 0) {
      EXPECT_TRUE(holds(call(slope, scalar(1)), {1}));
    } else {
      EXPECT_TRUE(fails([&] { call(slope, scalar(1)); }, {"custom_vjp", "captures", "input"}));
    }
  }
}

TEST_P(Mistakes, WhatAHostCallCapturesIsRefused) {
  const Parameter weight(scalar(3)), other(scalar(5));
  const TensorFunction scaled = [&](const Tensors& in) { return Tensors{in[0] * weight}; };
  const auto slope_by = [&](const Parameter& target) {
    return call(
        [&](const Tensor& x) {
          return grad(host_call(scaled, {x}, {x.type()})[0] * other, target);
        },
        scalar(2));
  };
  EXPECT_TRUE(holds(slope_by(other), {6}));
  EXPECT_TRUE(fails([&] { slope_by(weight); }, {"host_call", "captures"}));
}

TEST(LostHistory, PassesThroughACompiledFunction) {
  const Parameter weight(scalar(3));
  const Tensor x = watch(scalar(2));
  const auto captures = compile([&](const Tensor& a) {
    return custom_vjp([&](const Tensors&) { return Tensors{a * weight}; },
                      [](auto&, auto&, auto&) { return Tensors(); })({})[0];
  });
  for (const Target& target : Targets{weight, x}) {
    EXPECT_TRUE(fails([&] { grad(captures(x) + x, target); }, {"custom_vjp"}));
  }
  Tensor u = x * weight;
  u.write<float>()[0] = 1;
  const auto doubled = compile([](const Tensor& a) { return 2 * a; });
  EXPECT_TRUE(fails([&] { grad(doubled(u) + x, x); }, {"`write`"}));
}

TEST(LostHistory, AWrittenTensorRefusesTheGradientsThatItCannotPass) {
  const Parameter weight(ones({2})), later(scalar(2));
  const Tensor x = watch(ones({2}));
  const Tensor hidden = x * weight;
  Tensor u = square(hidden);
  const View<float> open = u.write<float>();
  open[0] = 5;
  const Tensor loss = sum(Tensor(u) * later + hidden);
  for (const Target& target : Targets{weight, x, hidden}) {
    EXPECT_TRUE(fails([&] { grad(loss, target); }, {"`write`", "update_slice", "detach"}));
  }
  EXPECT_TRUE(fails([&] { jvp(loss, x, x); }, {"`write`"}));
  EXPECT_TRUE(holds(grad(loss, later), {6}));
  EXPECT_TRUE(holds(grad(sum(detach(u) * weight), weight), {5, 1}));
}

TEST_P(Mistakes, AJacobianNeedsSamplesThatAreApart) {
  using Function = std::function<Tensor(const Tensor&)>;
  const Tensor samples = randn({3, 3});
  const Parameter square_weight(randn({3, 3}));
  const auto slopes_of = [&](const Function& function) {
    return call(
        [&](const Tensor& at) {
          const Tensor x = watch(at);
          return jacobian(function(x), x);
        },
        samples);
  };
  const std::vector<Function> mixing{
      [&](const Tensor& x) { return matmul(square_weight, x); },
      [](const Tensor& x) { return (x - mean(x, 0)) / sqrt(variance(x, 0)); },
      [](const Tensor& x) { return softmax(x + flip(x, 0), 1); },
      [](const Tensor& x) { return transpose(x); },
      [](const Tensor& x) { return sum(square(unsqueeze(x, 0) - unsqueeze(x, 1)), 0); },
      [](const Tensor& x) { return sum(square(unsqueeze(x, 1) - unsqueeze(x, 0)), 1); },
      [](const Tensor& x) { return update_slice(x, 0, 2, x[2] + x[1]); },
      compile([](const Tensor& x) { return x * sum(x); }),
  };
  for (const Function& function : mixing) {
    EXPECT_TRUE(fails([&] { slopes_of(function); }, {"jacobian", "other samples"}));
  }
  const std::vector<Function> doubling{
      [&](const Tensor& x) { return 2 * x + samples; },
      [](const Tensor& x) { return matmul(2 * eye(3), x); },
      [](const Tensor& x) { return x + stack(unbind(x)); },
      compile([](const Tensor& x) { return 2 * x; }),
  };
  for (const Function& function : doubling) {
    EXPECT_TRUE(near(slopes_of(function), broadcast_to(2 * eye(3), {3, 3, 3})));
  }
  const auto by_weight = [&](const Tensor& x) {
    return jacobian(linear(x, square_weight), square_weight);
  };
  EXPECT_TRUE(fails([&] { call(by_weight, samples); }, {"jacobian", "parameter", "vjp"}));
}

TEST(Growth, TheGradientOfALoopOverRowsIsLinearInTheirCount) {
  using Row = std::function<Tensor(const Tensor&, std::int64_t)>;
  const std::vector<Row> ways{
      [](const Tensor& x, auto i) { return x[i]; },
      [](const Tensor& x, auto i) { return slice(x, 0, i, i + 3)[0]; },
      [](const Tensor& x, auto i) { return select(transpose(x), 1, i); },
      [](const Tensor& x, auto i) { return slice(flatten(x), 0, 64 * i, 64 * (i + 1)); },
      [](const Tensor& x, auto i) { return index_select(x, 0, tensor({i}))[0]; },
  };
  for (const Row& row : ways) {
    const auto bytes_for = [&](std::int64_t rows) {
      const Tensor x = watch(reshape(arange(rows * 64, DType::float32), {rows, 64}));
      const Parameter weight(-x);
      Tensor total = scalar(0);
      for (std::int64_t i = 0; i < rows; ++i) total += sum(row(x, i) * row(weight, i));
      const std::int64_t before = memory::report().host.bytes;
      const Tensors slopes = grad(total, {x, weight});
      EXPECT_TRUE(near(slopes[0], weight) && near(slopes[1], x));
      return memory::report().host.bytes - before;
    };
    EXPECT_LE(bytes_for(200), 12 * bytes_for(20));
  }
}

}  // namespace
}  // namespace glia::test
