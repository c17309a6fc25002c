#include <glia/autodiff.hpp>
#include <glia/context.hpp>
#include <glia/ops.hpp>
#include <glia/random.hpp>

#include "ir/views.hpp"
#include "support/agrees.hpp"
#include "support/expect.hpp"
#include "support/modes.hpp"

#include <cmath>

namespace glia::test {
namespace {

using Product = std::function<Tensor(const Tensor&, const Tensor&)>;

/// The result and both gradients, which are taken outside the scope.
Tensors with_gradients(const Product& product, const Tensors& inputs, Precision precision) {
  const Tensors factors{watch(inputs[0]), watch(inputs[1])};
  const Tensor y = [&] {
    const PrecisionScope scope(precision);
    return product(factors[0], factors[1]);
  }();
  Tensors results = grad(sum(y * inputs[2]), factors);
  results.push_back(y);
  return results;
}

/// Rounding a factor moves a result a hundred times more than this allows.
void expect_rounded_factors(Mode mode, const Product& product, const Tensor& a, const Tensor& b) {
  const Tensors inputs{a, b, randn(product(a, b).shape())};
  Tensors rounded;
  for (const Tensor& x : inputs) rounded.push_back(x.to(DType::bfloat16).to(DType::float64));
  const Tensors expected = with_gradients(product, rounded, Precision::full);
  for (const std::string_view set : cpu::supported_instruction_sets()) {
    const InstructionSetScope instructions(set);
    for (const int threads : {1, 3, 16}) {
      const ContextScope scope({.threads = threads});
      const Tensors results = run(
          mode, [&](const Tensors& x) { return with_gradients(product, x, Precision::bfloat16); },
          inputs);
      for (std::size_t i = 0; i < results.size(); ++i) {
        EXPECT_EQ(results[i].dtype(), DType::float32);
        EXPECT_TRUE(agrees(results[i], expected[i], 1e-5))
            << "result " << i << " of " << a.shape() << " by " << b.shape() << ", " << set << ", "
            << threads << " threads";
      }
    }
  }
}

GLIA_IN_BOTH_MODES(BFloat16Products);

TEST_P(BFloat16Products, RoundTheirFactorsAndNothingElse) {
  for (const Shape& size :
       {Shape{1, 1, 1}, Shape{3, 0, 5}, Shape{7, 17, 65}, Shape{2, 2003, 3}, Shape{55, 801, 131}}) {
    const Tensor a = randn({size[0], size[1]}), b = randn({size[1], size[2]});
    expect_rounded_factors(GetParam(), matmul, a, b);
    expect_rounded_factors(GetParam(), matmul, transpose(ir::copy(transpose(a))), flip(b, 1));
    expect_rounded_factors(GetParam(), matmul, flip(a, 1), transpose(ir::copy(transpose(b))));
  }
}

TEST_P(BFloat16Products, IncludeConvolutions) {
  for (const std::int64_t stride : {1, 2}) {
    const auto product = [=](const Tensor& x, const Tensor& weight) {
      return conv(x, weight, {}, {.stride = stride, .padding = 1});
    };
    expect_rounded_factors(GetParam(), product, randn({3, 9, 7, 6}), randn({11, 9, 3, 3}));
  }
}

TEST_P(BFloat16Products, RoundTiesToEvenAndPassOnNaNAndInfinity) {
  const PrecisionScope scope(Precision::bfloat16);
  const Tensor x = tensor({1 + 0x1p-8f, 1 + 0x3p-8f, NAN, -INFINITY, 3.4e38f}, {5, 1});
  const std::vector<double> expected{1, 1 + 0x1p-6, NAN, -INFINITY, INFINITY};
  EXPECT_TRUE(holds(call([](const Tensor& a) { return matmul(a, ones({1, 1})); }, x), expected));
  EXPECT_TRUE(holds(call(
                        [](const Tensor& b) {
                          return matmul(ones({1, 1}), transpose(b));
                        },
                        x),
                    expected));
}

TEST(Precision, LeavesFloat64AndAttentionAlone) {
  const auto evaluate = [x = randn({9, 20})] {
    const Tensor wide = x.to(DType::float64), query = watch(x);
    const Tensor slope = grad(sum(square(scaled_dot_product_attention(query, x, x))), query);
    return Tensors{matmul(wide, transpose(wide)), slope, grad(sum(square(slope)), query)};
  };
  const Tensors expected = evaluate();
  const PrecisionScope scope(Precision::bfloat16);
  const Tensors results = evaluate();
  for (std::size_t i = 0; i < results.size(); ++i) EXPECT_TRUE(near(results[i], expected[i]));
}

TEST(Precision, SelectsThePlanOfACompiledFunction) {
  const auto identity = compile([](const Tensor& x) { return matmul(x, ones({1, 1})); });
  const Tensor x = full({1, 1}, 257);
  EXPECT_TRUE(holds(identity(x), {257}));
  {
    const PrecisionScope scope(Precision::bfloat16);
    EXPECT_TRUE(holds(identity(x), {256}));
  }
  EXPECT_TRUE(holds(identity(x), {257}));
}

}  // namespace
}  // namespace glia::test
