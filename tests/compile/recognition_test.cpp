// Plans find fused primitives that are spelled out, and leave alone what only looks like one.
#include <glia/glia.hpp>

#include "support/expect.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace glia::test {
namespace {

using Operands = std::vector<Tensor>;
using Formula = std::function<Tensor(const Operands&)>;

/// The compiled result must be the eager one either way.
void expect_kernel(bool is_found, const std::string& name, const Formula& formula,
                   const Operands& x) {
  const auto compiled = compile([&](const Operands& given) { return formula(given); });
  EXPECT_TRUE(near(compiled(x), formula(x), 2e-5));
  const PlanReport plan = compiled.build(x);
  const auto has_name = [&](const KernelReport& kernel) {
    return kernel.name.find(name) != std::string::npos;
  };
  EXPECT_EQ(std::ranges::any_of(plan.kernels, has_name), is_found) << plan;
}

TEST(Recognition, FindsGeluAndSiluInAnyOrder) {
  constexpr double root = std::numbers::sqrt2;
  const Operands x{randn({9, 9}) * 3};
  const auto expect = [&](bool is_found, const char* name, Tensor (*formula)(const Tensor&)) {
    expect_kernel(
        is_found, name, [=](const Operands& in) { return formula(in[0]); }, x);
  };
  expect(true, "gelu", [](const Tensor& a) { return a * (erf(a / root) + 1) * 0.5; });
  expect(true, "gelu", [](const Tensor& a) { return (0.5 * a) * (1 + erf(a * (1 / root))); });
  expect(true, "gelu", [](const Tensor& a) { return a * (0.5 * (1 + erf(a / root))); });
  expect(false, "gelu", [](const Tensor& a) { return a * (erf(a / 1.414) + 1) * 0.5; });
  expect(false, "gelu", [](const Tensor& a) { return a * (erf(transpose(a) / root) + 1) * 0.5; });
  expect(true, "silu", [](const Tensor& a) { return sigmoid(a) * a; });
  expect(false, "silu", [](const Tensor& a) { return a * transpose(sigmoid(a)); });
}

TEST(Recognition, FindsLayerNormOnlyAlongRows) {
  const auto norm = [](int axis, int spread_axis) -> Formula {
    return [=](const Operands& x) {
      const Tensor centred = x[0] - mean(x[0], axis, true);
      return centred / sqrt(mean(square(centred), spread_axis, true) + 1e-3) * x[1] + x[2];
    };
  };
  const Tensor x = randn({2, 24, 24}), weight = randn({24}), bias = randn({24});
  expect_kernel(true, "normalize", norm(2, 2), {x, weight, bias});
  expect_kernel(false, "normalize", norm(1, 1), {x, weight, bias});
  expect_kernel(false, "normalize", norm(2, 1), {x, weight, bias});
  expect_kernel(false, "normalize", norm(2, 2), {x, unsqueeze(weight, 1), bias});
}

TEST(Recognition, FindsAttentionAndKeepsItsNaNs) {
  const auto attention = [](int axis, bool clears_nan) -> Formula {
    return [=](const Operands& x) {
      const Tensor weights = softmax(matmul(x[0], transpose(x[1])) / 3 + x[3], axis);
      return matmul(clears_nan ? where(isnan(weights), 0, weights) : weights, x[2]);
    };
  };
  const auto heads = [] { return transpose(randn({2, 7, 3, 8}), 1, 2); };
  const Tensor rows = unsqueeze(arange(7), 1);
  // The second query sees no key, and the third has a NaN.
  const Tensor mask = where(rows == 1, -INFINITY, where(rows == 2, NAN, randn({2, 1, 7, 7})));
  const Operands x{heads(), heads(), heads(), mask};
  expect_kernel(true, "attention", attention(3, false), x);
  expect_kernel(true, "attention", attention(3, true), x);
  expect_kernel(false, "attention", attention(2, false), {x[0], x[1], x[2], randn({7, 7})});
}

TEST(Recognition, LetsProductsReadBFloat16Weights) {
  const Tensor weight = randn({70, 67}).to(DType::bfloat16);
  for (const std::int64_t rows : {1, 3, 20}) {
    for (const Tensor& w : {transpose(slice(weight, 0, 3, 70)), slice(weight, 0, 3, 70)}) {
      const Operands x{randn({rows, 67}), w};
      expect_kernel(
          false, "copy", [](const Operands& in) { return matmul(in[0], in[1].to(DType::float32)); },
          x);
    }
  }
}

TEST(Recognition, MasksAPoolsGradientBeforeItIsSpread) {
  const Formula slopes = [](const Operands& in) {
    const Tensor x = watch(in[0]);
    const Tensor pooled = max_pool(relu(conv(x, in[1], {})), 3, {.stride = 2, .padding = 1});
    return grad(sum(sin(pooled + 1)), x);
  };
  expect_kernel(false, "unpool+if_positive", slopes,
                {randn({2, 3, 9, 9}), randn({5, 3, 2, 2}) - 0.5});
}

}  // namespace
}  // namespace glia::test
