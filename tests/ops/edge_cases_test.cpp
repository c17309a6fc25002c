// Inputs that have broken other libraries.
#include <glia/glia.hpp>

#include "ops/dtypes.hpp"
#include "support/expect.hpp"
#include "support/modes.hpp"

#include <cmath>
#include <limits>

namespace glia::test {
namespace {

using Numbers = std::vector<double>;
using Unary = std::function<Tensor(const Tensor&)>;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();

Tensor floats(const Numbers& values) { return tensor(values).to(DType::float32); }

/// `values` over and over, to a length.
Numbers repeated(const Numbers& values, std::size_t length) {
  Numbers result(length);
  for (std::size_t i = 0; i < length; ++i) result[i] = values[i % values.size()];
  return result;
}

/// The function's result and the gradient of its sum.
TensorFunction with_slope(const Unary& function) {
  return [=](const Tensors& in) {
    const Tensor x = watch(in[0]);
    const Tensor y = function(x);
    return Tensors{y, grad(sum(y), x)};
  };
}

GLIA_IN_BOTH_MODES(EdgeCases);

TEST_P(EdgeCases, ElementwiseValuesAndSlopes) {
  struct Row {
    std::string name;
    Unary function;
    Numbers x, y, slope = {};
  };
#define ROW(expression, ...)                                             \
  Row {                                                                  \
#expression, [](const Tensor& x) { return expression; }, __VA_ARGS__ \
  }
  const std::vector<Row> rows{
      ROW(gelu(x), {15, 1e4, -1e4, 3e38, -3e38}, {15, 1e4, 0, 3e38, 0}, {1, 1, 0, 1, 0}),
      ROW(gelu_tanh(x), {15, 1e4, -1e4, 1e30, -1e30}, {15, 1e4, 0, 1e30, 0}, {1, 1, 0, 1, 0}),
      ROW(sigmoid(x), {-90, 90, -1e30, infinity}, {0, 1, 0, 1}, {0, 0, 0, 0}),
      ROW(softplus(x), {100, -100, 0}, {100, 0, std::log(2)}, {1, 0, 0.5}),
      ROW(log_sigmoid(x), {-100, 100}, {-100, 0}, {1, 0}),
      ROW(elu(x), {100, -100}, {100, -1}, {1, 0}),
      ROW(tanh(x), {100, -infinity}, {1, -1}, {0, 0}),
      ROW(relu(x), {0, -infinity, infinity}, {0, 0, infinity}, {0, 0, 1}),
      ROW(abs(x), {0, -2}, {0, 2}, {0, -1}),
      ROW(pow(x, 0), {0, 2}, {1, 1}, {0, 0}),
      ROW(pow(0, x), {1, 0}, {0, 1}, {0, 0}),
      ROW(pow(2, x), {1}, {2}, {2 * std::log(2)}),
      ROW(safe_reciprocal(x), {0, 2, nan}, {0, 0.5, 0}, {0, -0.25, 0}),
      ROW(exp(x), {200, -200, nan}, {infinity, 0, nan}),
      ROW(log(x), {0, -1, infinity}, {-infinity, nan, infinity}),
      ROW(sin(x), {1e10, infinity}, {-0.48750602508751067, nan}),
      ROW(round(x), {0.5, 1.5, -2.5}, {0, 2, -2}),
      ROW(mod(x, 3), {-1, 1e10, nan}, {2, 1, nan}),
      ROW(floor_divide(x, 0.1), {1, -1}, {9, -10}),
      ROW(lerp(x, 1, 1), {1e8, -3e38}, {1, 1}, {0, 0}),
      ROW(lerp(1e8, 1, x), {0, 1}, {1e8, 1}, {1 - 1e8, 1 - 1e8}),
      ROW(clamp(x, nan, 1), {0, 2}, {nan, nan}),
      ROW(softplus(x, 4), {3e38, -3e38}, {3e38, 0}, {1, 0}),
      ROW(x * 0, {nan, infinity, 1}, {nan, nan, 0}),
      ROW(x - x, {nan, infinity, 1}, {nan, nan, 0}),
      ROW(x.to(DType::bfloat16).to(DType::float32), {0.26914088, nan, 257, 259, 3.4e38},
          {0.26953125, nan, 256, 260, infinity}),
      ROW(x.to(DType::int32).to(DType::float32), {-1.75, 1.75, nan}, {-1, 1, 0}),
      ROW(x.to(DType::boolean).to(DType::float32), {0.25, -0.0, nan}, {1, 0, 1}),
  };
#undef ROW
  for (const std::string_view name : cpu::supported_instruction_sets()) {
    const InstructionSetScope set(name);
    for (const Row& row : rows) {
      for (const std::size_t length : {5, 16, 17, 259}) {
        SCOPED_TRACE(row.name + " at length " + std::to_string(length) + ", " + std::string(name));
        const Tensor x = floats(repeated(row.x, length));
        EXPECT_TRUE(holds(call(row.function, x), repeated(row.y, length), 1e-6));
        if (row.slope.empty()) continue;
        EXPECT_TRUE(
            holds(call(with_slope(row.function), {x})[1], repeated(row.slope, length), 1e-6));
      }
    }
  }
}

TEST_P(EdgeCases, NanWinsAtAnyPosition) {
  for (const std::string_view name : cpu::supported_instruction_sets()) {
    const InstructionSetScope set(name);
    for (const std::int64_t length : {3, 16, 19, 259}) {
      // Row i has its NaN at position i.
      const Tensor places = eye(length, DType::boolean);
      const Tensor x = where(places, nan, linspace(-2, 2, length));
      const Tensors results = call(
          [=](const Tensors& in) {
            const Tensor& a = in[0];
            return Tensors{relu(a),
                           relu6(a),
                           clamp(a, -1, 1),
                           maximum(a, 0),
                           minimum(0, a),
                           max(a, 1),
                           min(a, 0),
                           max_pool(unsqueeze(a, 0), length),
                           max_pool(unsqueeze(transpose(a), 0), length),
                           argmax(a, 1)};
          },
          {x});
      for (std::size_t i = 0; i + 1 < results.size(); ++i) {
        const Tensor found = isnan(results[i]);
        EXPECT_TRUE(near(found, i < 5 ? places : ones_like(found))) << i << ", " << name;
      }
      EXPECT_TRUE(near(results.back(), arange(length))) << name;
    }
  }
}

TEST_P(EdgeCases, IntegersStayExactAndNeverTrap) {
  constexpr std::int64_t big = (std::int64_t{1} << 53) + 1;
  constexpr std::int64_t lowest = std::numeric_limits<std::int64_t>::min();
  const Tensors results = call(
      [](const Tensors& in) {
        const Tensor& x = in[0];
        return Tensors{x + 2,
                       mod(x, 2),
                       mod(x, -1),
                       floor_divide(x, -1),
                       max(x),
                       (x == big - 1).to(DType::int64),
                       where(x.to(DType::float32) > 0, x, 0)};
      },
      {tensor({big, lowest})});
  const std::vector<std::int64_t> expected{big + 2, lowest + 2, 1, 0, 0,   0, -big,
                                           lowest,  big,        0, 0, big, 0};
  EXPECT_EQ(to_flat(results).to_vector<std::int64_t>(), expected);
}

TEST_P(EdgeCases, AnIntegerDividedByZeroIsAnError) {
  for (const auto divide : {floor_divide, mod}) {
    for (const DType dtype : {DType::int64, DType::int32, DType::uint8}) {
      const Tensor x = flip(arange(19, dtype), 0);
      const auto refuses = [&](const Unary& function) {
        return fails([&] { call(function, x); }, {"an integer is divided by 0"});
      };
      EXPECT_TRUE(refuses([&](const Tensor& in) { return divide(in, 0); }));
      EXPECT_TRUE(refuses([&](const Tensor& in) { return divide(7, in); }));
      EXPECT_TRUE(refuses([&](const Tensor& /*in*/) { return divide(7, 0); }));
    }
    EXPECT_EQ(divide(arange(0), zeros({}, DType::int64)).numel(), 0);
  }
  EXPECT_TRUE(holds(floor_divide(ones({1}), 0), {infinity}));
}

TEST_P(EdgeCases, TheLastValueOfARepeatedIndexStaysAndTakesTheGradient) {
  const Tensor places = tensor({1, 2, 1, 1});
  for (const auto replace : {index_copy, scatter}) {
    const auto function =
        with_slope([&](const Tensor& x) { return replace(ones({3}), 0, places, x); });
    const Tensors results = call(function, {floats({nan, infinity, 5, 5})});
    EXPECT_TRUE(holds(to_flat(results), {1, 5, infinity, 0, 1, 0, 1}));
    const Tensor flags = tensor({true, true, true, false});
    EXPECT_TRUE(holds(replace(ones({3}, DType::boolean), 0, places, flags), {1, 0, 1}));
    EXPECT_TRUE(holds(replace(ones({2}), 0, arange(0), ones({0})), {1, 1}));
  }
}

TEST_P(EdgeCases, ANarrowingNamesTheValueThatDoesNotFit) {
  const auto narrow = [](const Tensor& x, DType dtype) {
    return call([=](const Tensor& in) { return ir::narrowed("x", in, dtype); }, x);
  };
  EXPECT_TRUE(holds(narrow(tensor({0, 255}), DType::uint8), {0, 255}));
  EXPECT_TRUE(holds(narrow(tensor({-0x1p31}), DType::int32), {-0x1p31}));
  EXPECT_TRUE(fails([&] { narrow(tensor({1, 300}), DType::uint8); }, {"x: 300", "uint8"}));
  EXPECT_TRUE(fails([&] { narrow(tensor({3e9}), DType::int32); }, {"3000000000", "int32"}));
  EXPECT_TRUE(fails([&] { narrow(tensor({2}), DType::boolean); }, {"x: 2", "bool"}));
  for (const double value : {0.5, nan, 1e19}) {
    EXPECT_TRUE(fails([&] { narrow(tensor({value}), DType::int64); }, {"whole", "int64"}));
  }
}

TEST_P(EdgeCases, AQueryThatSeesNoKeyGivesZerosAndNoGradient) {
  for (const std::int64_t keys : {3, 17, 300}) {
    const Tensor sees = broadcast_to(tensor({true, false}, {2, 1}), {2, keys});
    for (const Tensor& mask : {sees, where(sees, 0, -infinity)}) {
      const Tensors results = call(
          [&](const Tensors& in) {
            const Tensors x{watch(in[0]), watch(in[1]), watch(in[2])};
            const Tensor row = scaled_dot_product_attention(x[0], x[1], x[2], {.mask = mask})[1];
            const Tensor first = to_flat(grad(sum(exp(row)), x));
            return Tensors{row, first, to_flat(grad(sum(exp(first)), x))};
          },
          {randn({2, 4}), randn({keys, 4}), randn({keys, 5})});
      for (const Tensor& result : results) EXPECT_TRUE(near(result, zeros_like(result)));
    }
  }
}

TEST_P(EdgeCases, HugeScoresDoNotOverflow) {
  const Tensor x = tensor({1000.0f, -1000.0f}, {2, 1});
  const Tensors results = call(
      [](const Tensors& in) {
        return Tensors{scaled_dot_product_attention(in[0], in[0], in[0]), softmax(in[0], 0),
                       log_softmax(in[0], 0), logsumexp(in[0])};
      },
      {x});
  EXPECT_TRUE(holds(to_flat(results), {1000, -1000, 1, 0, 0, -2000, 1000}, 1e-6));
}

TEST_P(EdgeCases, LayerNormOfNumbersFarFromZero) {
  for (const std::size_t length : {4, 16, 20, 260}) {
    const Tensor x = floats(repeated({40000, 40001, 40002, 40003}, length));
    EXPECT_TRUE(holds(call([](const Tensor& in) { return layer_norm(in); }, x),
                      repeated({-1.3416, -0.4472, 0.4472, 1.3416}, length), 1e-4));
  }
}

TEST_P(EdgeCases, SquaresNeitherOverflowNorVanish) {
  const std::pair<DType, double> scales[] = {{DType::float32, 1e-25},
                                             {DType::float32, 1e25},
                                             {DType::float32, 1e33},
                                             {DType::float64, 1e-200},
                                             {DType::float64, 1e200}};
  for (const auto& [dtype, factor] : scales) {
    for (const std::int64_t length : {3, 19, 5000}) {
      const Tensor plain = square(linspace(-1, 2, length, dtype));
      // Each of these is the same at any scale.
      const auto ratios = [&](double scale) {
        const auto function = [&](const Tensors& in) {
          const Tensor x = watch(in[0]);
          const auto [values, centre, deviation] = standardize(x, 0);
          Tensors y{values,
                    centre / scale,
                    deviation / scale,
                    layer_norm(x, {}, {}, 0),
                    rms_norm(x, {}, {}, 0),
                    norm(x) / scale,
                    grad(norm(x), x)};
          for (const int i : {0, 3, 4}) y.push_back(grad(sum(sin(y[i])), x) * scale);
          return Tensors{to_flat(y)};
        };
        return call(function, {plain * scale})[0];
      };
      EXPECT_TRUE(near(ratios(factor), ratios(1), 1e-5)) << factor << " at length " << length;
    }
  }
  const Tensor spread = floats(repeated({1e19, -1e19}, 100));
  EXPECT_TRUE(
      holds(call([](const Tensor& x) { return variance(x, 0, false, 0); }, spread), {1e38}, 1e-6));
  EXPECT_TRUE(holds(standardize(floats({2e38, 3e38}), 0).values, {-1, 1}, 1e-6));
}

TEST_P(EdgeCases, AMeanThatRoundsDoesNotWidenTheSpread) {
  const auto function = [](const Tensors& x) {
    return Tensors{variance(x[0]), standardize(x[0], 0).values, layer_norm(x[0], {}, {}, 0)};
  };
  EXPECT_TRUE(holds(to_flat(call(function, {floats({1e7, 1e7 + 1})})), {0.5, -1, 1, -1, 1}, 1e-6));
}

TEST_P(EdgeCases, BFloat16IsComputedInFloat32AndRoundedOnce) {
  const Tensor far = floats({256, 258, 260, 262}).to(DType::bfloat16);
  EXPECT_TRUE(holds(call([](const Tensor& x) { return layer_norm(x); }, far),
                    {-1.34375, -0.447265625, 0.447265625, 1.34375}));
  const TensorFunction all = [](const Tensors& in) {
    const Tensor &x = in[0], &w = in[1], &b = in[2];
    const Tensor places = zeros(x.shape(), DType::int64), line = x[0][0];
    return Tensors{sum(x, {0, 2}),
                   mean(x, 2),
                   variance(x, 2),
                   norm(x, {2}),
                   logsumexp(x, 2),
                   standardize(x, 2).values,
                   softmax(x),
                   log_softmax(x),
                   layer_norm(x),
                   rms_norm(x),
                   gelu_tanh(x),
                   silu(x),
                   selu(x),
                   elu(x, 0.3),
                   softplus(x, 3),
                   softsign(x),
                   leaky_relu(x),
                   rsqrt(abs(x)),
                   x / 257,
                   x - 0.999,
                   linear(x, select(w, 2, 0), b, 1),
                   conv(x, w, b),
                   conv(x, slice(w, 1, 0, 1), b, {.groups = 3}),
                   conv_transpose(x, w, b),
                   avg_pool(x, 3),
                   interpolate(x, 400, {Interpolation::linear}),
                   scatter_add(x, 2, places, x),
                   index_add(line, 0, places[0][0], line)};
  };
  manual_seed(1);
  Tensors narrow, wide;
  for (const Shape& shape : {Shape{2, 3, 257}, Shape{3, 3, 2}, Shape{3}}) {
    narrow.push_back(randn(shape, DType::bfloat16));
    wide.push_back(narrow.back().to(DType::float32));
  }
  const Tensors results = call(all, narrow), expected = call(all, wide);
  for (std::size_t i = 0; i < results.size(); ++i) {
    ASSERT_EQ(results[i].dtype(), DType::bfloat16) << i;
    const Tensor error = abs(results[i].to(DType::float32) - expected[i]);
    EXPECT_TRUE(min(error <= abs(expected[i]) * 0x1p-8 + 1e-6).item<bool>()) << i;
  }
}

TEST_P(EdgeCases, GradientsAtKinks) {
  const auto slope = [](const Unary& function, const Numbers& x) {
    return call(with_slope(function), {floats(x)})[1];
  };
  EXPECT_TRUE(holds(slope(
                        [](auto& x) {
                          return pow(floats({0, 2}), x);
                        },
                        {1, 1}),
                    {0, 1.386}, 1e-3));
  for (const std::size_t count : {1, 6, 87}) {
    const double share = 0.5 / static_cast<double>(count);
    EXPECT_TRUE(holds(slope([](auto& x) { return max(x); }, repeated({0.6, 0.6, 0.3}, 3 * count)),
                      repeated({share, share, 0}, 3 * count), 1e-7));
    EXPECT_TRUE(holds(slope([](auto& x) { return norm(x); }, Numbers(count)), Numbers(count)));
  }
  EXPECT_TRUE(holds(slope([](auto& x) { return maximum(x, 1); }, {0, 1, 2}), {0, 0.5, 1}));
  EXPECT_TRUE(holds(slope(
                        [](auto& x) {
                          return max_pool(reshape(x, {1, 1, 4}), 2);
                        },
                        {1, 1, -infinity, -infinity}),
                    {1, 0, 1, 0}));
}

TEST_P(EdgeCases, LongSumsDoNotStall) {
  const Tensor tall = broadcast_to(floats({1, 0.1}), {20'000'000, 2});
  EXPECT_TRUE(holds(call([](const Tensor& x) { return mean(x, 0); }, tall), {1, 0.1}, 1e-6));
}

TEST_P(EdgeCases, CrossEntropyWithEveryLabelIgnored) {
  const Tensor labels = full({3}, -100, DType::int64);
  const Tensors results =
      call(with_slope([&](const Tensor& x) { return cross_entropy(x, labels); }), {randn({3, 17})});
  for (const Tensor& result : results) EXPECT_TRUE(near(result, zeros_like(result)));
}

TEST_P(EdgeCases, AnIndexOutOfRangeIsNamed) {
  const std::vector<TensorFunction> uses{
      [](const Tensors& x) { return Tensors{cross_entropy(x[0], x[1])}; },
      [](const Tensors& x) { return Tensors{index_select(x[0], 1, x[1])}; },
      [](const Tensors& x) { return Tensors{gather(x[0], 1, unsqueeze(x[1], 1))}; },
      [](const Tensors& x) { return Tensors{segment_sum(x[0], x[1], 13)}; },
      [](const Tensors& x) { return Tensors{one_hot(x[1], 13)}; }};
  for (const TensorFunction& use : uses) {
    for (const std::int64_t length : {1, 17, 20011}) {
      for (const std::int64_t bad : {std::int64_t{13}, std::int64_t{-1}, std::int64_t{1} << 32}) {
        const Tensor labels = where(arange(length) == length - 1, bad, zeros({}, DType::int64));
        EXPECT_TRUE(fails(
            [&] {
              call(use, {zeros({length, 13}), labels});
            },
            {std::to_string(bad), "13"}));
      }
    }
  }
}

TEST_P(EdgeCases, AConstantColumnStandardizesToZerosAndBack) {
  for (const std::int64_t rows : {3, 17, 1001}) {
    const Tensor x = broadcast_to(floats({0.1, -7e8, 0}), {rows, 3}) * ones({rows, 3});
    const Tensors results = call(
        [](const Tensors& in) {
          const auto [values, centre, deviation] = standardize(in[0], 0);
          return Tensors{values, unstandardize(values, centre, deviation)};
        },
        {x});
    EXPECT_TRUE(near(results[0], zeros_like(x)));
    EXPECT_TRUE(near(results[1], x));
  }
}

TEST_P(EdgeCases, AdamsFirstStepMovesEachWeightByTheRate) {
  for (const std::size_t length : {3, 17, 259}) {
    const Parameter weight(floats(Numbers(length)));
    const optim::Adam adam({weight}, {.lr = 0.5});
    call([&](const Tensors& gradients) { return adam.step(gradients), Tensors(); },
         {floats(repeated({1, -1e6, 0.1}, length))});
    EXPECT_TRUE(holds(weight, repeated({-0.5, 0.5, -0.5}, length), 1e-5));
  }
}

TEST_P(EdgeCases, AMatrixSharedByABatchSumsItsGradient) {
  const Tensor a = reshape(arange(8, DType::float32) + 1, {2, 2, 2});
  const auto product = with_slope([&](const Tensor& b) { return matmul(a, b); });
  EXPECT_TRUE(holds(call(product, {ones({2, 2})})[1], {16, 16, 20, 20}));
}

TEST_P(EdgeCases, EmptyOperands) {
  const Tensors results = call(
      [](const Tensors& x) {
        return Tensors{x[0] + x[1], matmul(x[2], x[3]), sum(x[0]), mean(x[0])};
      },
      {ones({0}), ones({1}), ones({3, 2, 0}), ones({3, 0, 3})});
  EXPECT_EQ(results[0].shape(), Shape{0});
  EXPECT_TRUE(near(results[1], zeros({3, 2, 3})));
  EXPECT_TRUE(holds(stack({results[2], results[3]}), {0, nan}));
}

TEST_P(EdgeCases, AddingATransposeInPlace) {
  for (const std::int64_t size : {3, 17, 300}) {
    const Tensor index = arange(size, DType::float32);
    const Buffer cell(unsqueeze(index, 1) * size + index);
    const auto add = [&](Tensor x) {
      cell.assign(cell + transpose(cell));
      return x += transpose(x);
    };
    const Tensor expected = (unsqueeze(index, 1) + index) * (size + 1);
    EXPECT_TRUE(near(call(add, unsqueeze(index, 1) * size + index), expected));
    EXPECT_TRUE(near(cell, expected));
  }
}

TEST_P(EdgeCases, APendingGradientUsesTheOldValue) {
  const Parameter weight(floats({1, 2}));
  const auto step = [&](Tensor x) {
    const Tensor loss = sum(square(weight) * x);
    weight.assign(weight + 100);
    x += 100;
    return grad(loss, weight);
  };
  EXPECT_TRUE(holds(call(step, floats({3, 4})), {6, 16}));
  EXPECT_TRUE(holds(weight, {101, 102}));
}

TEST_P(EdgeCases, OneLinearUsedTwiceSumsItsGradientAndIsUpdatedOnce) {
  const nn::Linear layer(1, 1, {.bias = false});
  layer.weight.assign(full({1, 1}, 3));
  const nn::Sequential model{layer, layer};
  const optim::SGD sgd(model.parameters(), {.lr = 0.25});
  const auto step = [&](const Tensor& x) {
    const Tensors gradients = grad(sum(model(x)), model.parameters());
    sgd.step(gradients);
    return to_flat(gradients);
  };
  EXPECT_TRUE(holds(call(step, ones({1, 1})), {6}));
  EXPECT_TRUE(holds(layer.weight, {1.5}));
  EXPECT_EQ(model.state().tensors.size(), 1);
}

TEST_P(EdgeCases, ALongChainDoesNotOverflowTheStack) {
  const auto chain = with_slope([](Tensor x) {
    for (int i = 0; i < 200'000; ++i) x = -x;
    return x;
  });
  EXPECT_TRUE(holds(to_flat(call(chain, {floats({3})})), {3, 1}));
}

}  // namespace
}  // namespace glia::test
