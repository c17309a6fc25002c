#include <glia/autodiff.hpp>
#include <glia/custom.hpp>
#include <glia/ops.hpp>

#include "support/expect.hpp"
#include "support/modes.hpp"

#include <cmath>

namespace glia::test {
namespace {

TEST(History, StartsOnlyAtWatchedTensorsAndTrainableParameters) {
  const Tensor plain = ones({2});
  const Parameter weight(plain);
  const Tensor x = watch(plain);
  EXPECT_TRUE(has_history(x + plain));
  EXPECT_TRUE(has_history(weight * plain));
  Tensor written = x;
  written.write<float>()[0] = 2;
  for (const Tensor& y : {plain + 1, detach(x), x > 0, written, Buffer(x).value()}) {
    EXPECT_FALSE(has_history(y));
  }
  {
    const NoGrad no_grad;
    EXPECT_FALSE(has_history(x * weight));
    const GradMode again(true);
    EXPECT_TRUE(has_history(x + 1));
  }
  weight.set_trainable(false);
  EXPECT_FALSE(has_history(weight * plain));
}

TEST(History, KeepsTheValuesThatItSaw) {
  std::vector<float> memory{3};
  Tensor factor = tensor({5.0f});
  const Tensor x = watch(tensor({1.0f}));
  const Tensor y = x * wrap(memory.data(), {1}) * factor;
  memory[0] = 0;
  factor.write<float>()[0] = 0;
  EXPECT_TRUE(holds(grad(y, x), {15}));
  EXPECT_TRUE(holds(grad(y, x), {15}));
}

TEST(Gradients, RefuseWhatHasNoAnswer) {
  const Tensor plain = ones({2});
  const Tensor x = watch(plain);
  EXPECT_TRUE(fails([&] { grad(sum(x), plain); }, {"grad", "not watched"}));
  EXPECT_TRUE(fails([&] { grad(x, x); }, {"grad", "float32 [2]", "vjp"}));
  EXPECT_TRUE(fails([&] { grad(sum(detach(x)), x); }, {"grad", "no history"}));
  EXPECT_TRUE(fails([&] { vjp(x, x, ones({3})); }, {"vjp", "[3]", "[2]"}));
  EXPECT_TRUE(fails([&] { jvp(x, x, ones({3})); }, {"jvp", "[3]", "[2]"}));
  EXPECT_TRUE(fails([&] { jacobian(sum(x), x); }, {"jacobian", "[]", "[2]"}));
  EXPECT_TRUE(fails([&] { static_cast<void>(watch(arange(2))); }, {"watch", "int64"}));
}

GLIA_IN_BOTH_MODES(Derivatives);

TEST_P(Derivatives, OfAnyOrder) {
  const auto orders = [](const Tensor& at) {
    const Tensor x = watch(at);
    Tensors results{x * x * x * x};
    while (results.size() < 7) results.push_back(grad(results.back(), x));
    return stack(results);
  };
  EXPECT_TRUE(holds(call(orders, scalar(2)), {16, 32, 48, 48, 24, 0, 0}));
}

TEST_P(Derivatives, ByIntermediateRepeatedUnusedAndFrozenTargets) {
  const Parameter weight(scalar(3)), unused(ones({2})), frozen(scalar(5));
  frozen.set_trainable(false);
  const auto gradients = [&](const Tensor& at) {
    const Tensor x = watch(at);
    const Tensor hidden = x * weight;
    const Tensor y = hidden * hidden * frozen + weight + detach(x);
    return to_flat(grad(y, {x, hidden, weight, x, y, unused, frozen}));
  };
  EXPECT_TRUE(holds(call(gradients, scalar(2)), {180, 60, 121, 180, 1, 0, 0, 0}));
}

TEST_P(Derivatives, PassThroughConversions) {
  const auto slope = [](const Tensor& at) {
    const Tensor x = watch(at);
    const Tensor wide = square(x.to(DType::float64)) + x.to(DType::int32).to(DType::float64);
    return grad(wide.to(DType::bfloat16), x);
  };
  EXPECT_TRUE(near(call(slope, scalar(3)), scalar(6)));
}

TEST_P(Derivatives, ForwardReverseAndPerSample) {
  const Tensor weight = tensor({1.0f, 2.0f, 3.0f, 4.0f, 5.0f, 6.0f}, {3, 2});
  const Tensors results = call(
      [&](const Tensors& in) {
        const Tensor x = watch(in[0]);
        const Tensor y = linear(square(x), weight);
        const Tensor pushed = jvp(y, x, in[1]);
        const Tensor slopes = jacobian(y, x);
        return Tensors{vjp(y, x, in[2]),
                       pushed,
                       slopes,
                       grad(sum(pushed), x),
                       grad(sum(slopes), x),
                       vjp({y, x}, {x}, {in[2], in[1]})[0]};
      },
      {tensor({1.0f, 2.0f, 3.0f, 4.0f}, {2, 2}), eye(2), slice(eye(3), 0, 0, 2)});
  EXPECT_TRUE(holds(results[0], {2, 8, 18, 32}));
  EXPECT_TRUE(holds(results[1], {2, 6, 10, 16, 32, 48}));
  EXPECT_EQ(results[2].shape(), (Shape{2, 3, 2}));
  EXPECT_TRUE(holds(results[2], {2, 8, 6, 16, 10, 24, 6, 16, 18, 32, 30, 48}));
  EXPECT_TRUE(holds(results[3], {18, 0, 0, 24}));
  EXPECT_TRUE(holds(results[4], {18, 24, 18, 24}));
  EXPECT_TRUE(holds(results[5], {3, 8, 18, 33}));
}

TEST_P(Derivatives, ACustomRuleReplacesTheFunctionsOwn) {
  const TensorFunction split_up = custom_vjp(
      [](const Tensors& in) {
        return Tensors{round(in[0]), in[0] * in[1]};
      },
      [](const Tensors&, const Tensors&, const Tensors& gradients) {
        return Tensors{gradients[0] + 100 * gradients[1], Tensor()};
      });
  const auto gradients = [&](const Tensor& at) {
    const Tensors x{watch(at), watch(at)};
    return stack(grad(7 * split_up(x)[0], x));
  };
  EXPECT_TRUE(holds(call(gradients, scalar(0.4)), {7, 0}));
}

TEST_P(Derivatives, ASolverOnTheHostHasAllOrders) {
  const TensorFunction cube_root = [](const Tensors& in) {
    return Tensors{scalar(std::cbrt(in[0].item<double>()), DType::float64)};
  };
  const TensorFunction bare = [&](const Tensors& in) {
    return host_call(cube_root, in, {in[0].type()});
  };
  TensorFunction solve = custom_vjp(bare, [](auto&, const Tensors& out, const Tensors& gradients) {
    return Tensors{gradients[0] / (3 * square(out[0]))};
  });
  const auto orders = [&](const Tensor& at) {
    const Tensor x = watch(at);
    const Tensor y = solve({x})[0];
    const Tensor slope = grad(y, x);
    return stack({y, slope, grad(slope, x)});
  };
  const Tensor eight = scalar(8, DType::float64);
  EXPECT_TRUE(holds(call(orders, eight), {2, 1.0 / 12, -1.0 / 144}, 1e-15));

  solve = bare;
  EXPECT_TRUE(fails([&] { call(orders, eight); }, {"host_call", "no gradient", "custom_vjp"}));
  EXPECT_TRUE(fails([&] { call(bare, {scalar(8)}); }, {"host_call", "float64 []", "float32 []"}));
  solve = custom_vjp(bare, [](auto&, auto&, auto&) { return Tensors{ones({2})}; });
  EXPECT_TRUE(fails([&] { call(orders, eight); }, {"custom_vjp", "float32 [2]", "float64 []"}));
}

/// From a float32 `x` and an int32 `n`: `factor * x * n` as float64, and whether `x` exceeds `n`.
struct Scale : ElementwiseOperator {
  explicit Scale(double by) : factor(by) {}
  std::string name() const override { return "scale"; }
  std::unique_ptr<ElementwiseOperator> clone() const override {
    return std::make_unique<Scale>(factor);
  }
  std::vector<double> settings() const override { return {factor}; }
  std::vector<DType> output_dtypes(std::span<const DType> /*inputs*/) const override {
    return {DType::float64, DType::boolean};
  }
  void forward(InputSpans in, OutputSpans out) const override {
    for (std::size_t i = 0; i < in.length(); ++i) {
      const double x = in.get<float>(0)[i], n = in.get<std::int32_t>(1)[i];
      out.get<double>(0)[i] = factor * x * n;
      out.get<bool>(1)[i] = x > n;
    }
  }
  void backward(InputSpans in, InputSpans out_gradients, OutputSpans in_gradients) const override {
    for (std::size_t i = 0; i < in.length(); ++i) {
      in_gradients.get<float>(0)[i] +=
          static_cast<float>(factor * in.get<std::int32_t>(1)[i] * out_gradients.get<double>(0)[i]);
    }
  }

  double factor;
};

TEST_P(Derivatives, AnElementwiseOperatorMixesDTypesAndHasFirstDerivativesOnly) {
  int order = 1;
  const TensorFunction function = [&](const Tensors& in) {
    Scale scale(10);
    const Tensor x = watch(in[0]);
    Tensors results = scale({x, in[1]});
    scale.factor = 0;
    results.push_back(results[0]);
    for (int i = 0; i < order; ++i) results[2] = grad(sum(results[2]), x);
    return results;
  };
  const Tensors inputs{tensor({1.0f, 3.0f}), tensor({2, 5}, {2, 1})};
  const Tensors results = call(function, inputs);
  EXPECT_TRUE(near(results[0], tensor({20.0, 60.0, 50.0, 150.0}, {2, 2})));
  EXPECT_TRUE(near(results[1], tensor({false, true, false, false}, {2, 2})));
  EXPECT_TRUE(near(results[2], tensor({70.0f, 70.0f})));

  // The wrong dtype is met inside the kernel, on every thread that runs a part of it.
  EXPECT_TRUE(fails([&] { call(function, {ones({100'000}), ones({1})}); }, {"float32", "int32"}));
  order = 2;
  EXPECT_TRUE(fails([&] { call(function, inputs); }, {"scale", "first derivatives only"}));
}

TEST_P(Derivatives, ForwardModeTakesElementwiseOperatorsAndIntegerResults) {
  const TensorFunction function = [](const Tensors& in) {
    const Tensor x = watch(in[0]);
    Tensors results = Scale(10)({x, in[1]});
    results.push_back(x.to(DType::int64));
    return jvp(results, {x}, {in[0]});
  };
  const Tensors changes = call(function, {tensor({1.0f, 3.0f}), tensor({2, 5}, {2, 1})});
  EXPECT_TRUE(near(changes[0], tensor({20.0, 60.0, 50.0, 150.0}, {2, 2})));
  EXPECT_TRUE(near(changes[1], zeros({2, 2}, DType::boolean)));
  EXPECT_TRUE(near(changes[2], zeros({2}, DType::int64)));
}

TEST(ElementwiseOperators, AreMadeByTheirRegisteredName) {
  const Scale original(4);
  EXPECT_TRUE(
      fails([] { ElementwiseOperator::create("other", {}); }, {"'other'", "register_type"}));
  ElementwiseOperator::register_type("scale", [](std::span<const double> settings) {
    return std::make_unique<Scale>(settings[0]);
  });
  const auto made = ElementwiseOperator::create(original.name(), original.settings());
  EXPECT_TRUE(holds((*made)({scalar(2), tensor({3})})[0], {24}));
}

}  // namespace
}  // namespace glia::test
