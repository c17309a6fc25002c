// Special values, long inputs, padded graphs and refusals of the functions in `array_cases.cpp`.
#include <glia/glia.hpp>

#include "support/expect.hpp"
#include "support/gpu.hpp"
#include "support/modes.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace glia::test {
namespace {
namespace arrays {

using Numbers = std::vector<double>;
using Integers = std::vector<std::int64_t>;

const double inf = HUGE_VAL, no_number = std::nan("");

bool have_same_bits(const Tensor& a, const Tensor& b) {
  return a.type() == b.type() && std::ranges::equal(a.read<std::byte>(), b.read<std::byte>());
}

Tensor stable_order(const Tensor& x, bool descending) {
  const Numbers values = x.to_vector<double>();
  Integers order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](std::int64_t i, std::int64_t j) {
    const double a = values[descending ? j : i], b = values[descending ? i : j];
    return a < b || (std::isnan(b) && !std::isnan(a));
  });
  return tensor(order);
}

/// With many ties. Real numbers include both zeros, both infinities and both signs of NaN.
Tensor awkward_numbers(std::int64_t length, DType dtype) {
  const Tensor whole = round(randn({length}, DType::float64) * 40);
  if (!is_floating(dtype)) return whole.to(dtype);
  const Tensor specials = tensor({0.0, -0.0, inf, -inf, no_number, -no_number, 1e-30, -3e38});
  return where(rand({length}) < 0.3, index_select(specials, 0, randint(0, 8, {length})), whole / 8)
      .to(dtype);
}

void expect_stable_order(const Tensor& x, Device device = {}) {
  for (const bool descending : {false, true}) {
    SCOPED_TRACE(to_string(x.type()) + (descending ? ", descending" : ""));
    const Tensor order = stable_order(x, descending), there = x.to(device);
    EXPECT_TRUE(near(argsort(there, 0, descending).to(Device::cpu()), order));
    EXPECT_TRUE(
        have_same_bits(sort(there, 0, descending).to(Device::cpu()), index_select(x, 0, order)));
    for (const std::int64_t count : {std::min<std::int64_t>(x.numel(), 1), x.numel() / 7}) {
      EXPECT_TRUE(near(topk(there, count, 0, descending).indices.to(Device::cpu()),
                       slice(order, 0, 0, count)));
    }
  }
}

TEST(Sorting, IsStableAndKeepsEveryBitAtEachLength) {
  for (const std::int64_t length : {0, 1, 32, 33, 513, 3000}) {
    for (const DType dtype : {DType::float32, DType::float64, DType::int64, DType::int32,
                              DType::uint8, DType::boolean}) {
      expect_stable_order(awkward_numbers(length, dtype));
    }
  }
  const Tensor ramp = arange(3000, DType::float32);
  // Top-k guesses a bound from a sample, which in the comb meets only the teeth.
  const Tensor place = arange(3200, DType::float32), comb = where(mod(place, 16) == 0, place, 0);
  for (const Tensor& x : {ramp, -ramp, 0 * ramp, comb, full({3000}, INT32_MIN, DType::int32)})
    expect_stable_order(x);
  const Tensor far = tile(tensor<std::int64_t>({INT64_MAX, INT64_MIN, INT64_MAX - 1}), {400});
  EXPECT_EQ(sort(far).to_vector<std::int64_t>()[400], INT64_MAX - 1);
  EXPECT_EQ(topk(far, 401).indices.to_vector<std::int64_t>().back(), 2);
}

TEST(Sorting, ThreadsShareTheRows) {
  const ContextScope several({.threads = 3});
  const Tensor x = randn({7, 3000});
  EXPECT_TRUE(near(sort(x), gather(x, 1, argsort(x))));
  EXPECT_TRUE(near(argsort(x)[6], stable_order(x[6], false)));
}

using GpuArrays = NeedsGpu<::testing::Test>;

TEST_F(GpuArrays, LongLinesTakeSeveralPasses) {
  expect_stable_order(awkward_numbers(1100, DType::float32), gpu);
  const Tensor x = randn({2, 4200, 2});
  EXPECT_TRUE(near(cumsum(x.to(gpu), 1).to(Device::cpu()), cumsum(x, 1), 1e-6));
}

GLIA_IN_BOTH_MODES(ArrayEdges);

TEST_P(ArrayEdges, SearchsortedPutsNaNLastAndRefusesDisorder) {
  const Tensor table = tensor({-inf, -0.0, 0.0, 2.0, 2.0, inf, no_number});
  const Tensor sought = tensor({-inf, 0.0, 1.0, 2.0, inf, no_number});
  const auto search = [](const Tensors& x) {
    return Tensors{searchsorted(x[0], x[1]), searchsorted(x[0], x[1], /*right=*/true)};
  };
  const Tensors found = call(search, {table, sought});
  EXPECT_TRUE(holds(found[0], {0, 1, 3, 3, 5, 6}));
  EXPECT_TRUE(holds(found[1], {1, 3, 3, 5, 6, 7}));
  EXPECT_TRUE(holds(call(search, {zeros({0}), ones({2})})[0], {0, 0}));
  EXPECT_TRUE(fails(
      [&] {
        call(search, {stack({table, flip(table, 0)}), stack({sought, sought})});
      },
      {"searchsorted: the sequence in sample 1 is not in ascending order"}));
}

TEST_P(ArrayEdges, Atan2FollowsTheSignsOfZerosAndInfinities) {
  const Numbers edges{0.0, -0.0, 1, -1, 1e-30, -3e38, inf, -inf, no_number};
  for (const DType dtype : {DType::float32, DType::float64}) {
    const Tensors grid = meshgrid({tensor(edges).to(dtype), tensor(edges).to(dtype)});
    const Numbers angles =
        call([](const Tensors& x) { return Tensors{atan2(x[0], x[1])}; }, grid)[0]
            .to_vector<double>();
    for (std::size_t i = 0; i < angles.size(); ++i) {
      const double y = edges[i / edges.size()], x = edges[i % edges.size()];
      const double expected = std::atan2(y, x);
      EXPECT_TRUE(holds(tensor({angles[i]}), {expected}, 1e-6)) << y << ", " << x;
      EXPECT_TRUE(std::isnan(expected) || std::signbit(angles[i]) == std::signbit(expected))
          << y << ", " << x;
    }
  }
  const auto slopes = [](const Tensor& given) {
    const Tensor x = watch(given);
    return grad(sum(atan2(x[0], x[1])), x);
  };
  EXPECT_TRUE(holds(call(slopes, tensor({0.0, 0.0, 2.0, 0.0, -2.0, 0.0}, {2, 3})),
                    {0, -0.5, 0, 0, 0, -0.5}));
}

TEST_P(ArrayEdges, ProductsHaveThirdDerivativesAtThreeZeros) {
  const Tensor first = zeros({4}, DType::int64);
  for (const auto& product : std::vector<std::function<Tensor(const Tensor&)>>{
           [](const Tensor& x) { return prod(x); },
           [](const Tensor& x) { return cumprod(x, 0)[3]; },
           [&](const Tensor& x) { return segment_prod(x, first, 2)[0]; },
           [&](const Tensor& x) { return scatter_prod(ones({1}), 0, first, x)[0]; }}) {
    const auto third = [&](const Tensor& given) {
      const Tensor x = watch(given);
      return grad(grad(grad(product(x), x)[0], x)[1], x);
    };
    EXPECT_TRUE(holds(call(third, tensor({0.0F, 0.0F, 5.0F, 0.0F})), {0, 0, 0, 5}));
  }
}

TEST_P(ArrayEdges, SegmentsKeepNaNInfinityAndWholeNumbers) {
  const Tensor segments = tensor<std::int64_t>({0, 0, 1, 3, 3, 3});
  const auto peaks = [&](const Tensor& x) { return segment_max(x, segments, 4); };
  EXPECT_TRUE(holds(call(peaks, tensor({no_number, 1.0, -inf, -2.0, -5.0, -2.0})),
                    {no_number, -inf, 0, -2}));
  EXPECT_EQ(call(peaks, tensor<std::int64_t>({1, INT64_MAX - 1, INT64_MIN, -3, -2, -4}))
                .to_vector<std::int64_t>(),
            (Integers{INT64_MAX - 1, INT64_MIN, 0, -2}));
  const auto shares = [&](const Tensor& x) { return segment_softmax(x, segments, 4); };
  EXPECT_TRUE(
      holds(call(shares, tensor({1e30, 1e30, -1e30, -inf, 900.0, 0.0})), {0.5, 0.5, 1, 0, 1, 0}));
}

TEST_P(ArrayEdges, EmptyAxesGiveWhatChangesNothing) {
  const auto all_of_them = [](const Tensors& in) {
    const Tensor x = watch(in[0]), none = zeros({0}, DType::int64);
    const Tensor reals = concat({prod(x, 0), segment_prod(x, none, 1)[0],
                                 segment_min(x, none, 1)[0], einsum("ij,ik->jk", {x, x})[0]});
    return Tensors{reals,
                   concat({any(x, 0), all(x, 0)}),
                   grad(sum(reals), x),
                   roll(cumsum(cumprod(sort(x, 0), 0), 0), 3, 0),
                   tile(tril(x), {2, 3}),
                   diag(x)};
  };
  const Tensors y = call(all_of_them, {zeros({0, 2})});
  EXPECT_TRUE(holds(y[0], {1, 1, 1, 1, 0, 0, 0, 0}));
  EXPECT_TRUE(holds(y[1], {0, 0, 1, 1}));
  EXPECT_EQ(y[3].shape(), (Shape{0, 2}));
  EXPECT_EQ(y[4].shape(), (Shape{0, 6}));
  EXPECT_EQ(y[5].shape(), Shape{0});
}

TEST_P(ArrayEdges, AGraphsPaddingDoesNotCount) {
  const nn::Graph graph{randn({9, 2}), randint(0, 9, {17}), randint(0, 9, {17}), randn({17, 2})};
  const auto results = [](const nn::Graph& given) {
    const auto step = [](const Tensor& nodes, const Tensor& edges, const Tensor& receivers) {
      // The padding is NaN here, which would win if it counted.
      const Tensor x = watch(nodes / sqrt(abs(nodes))), e = watch(edges / sqrt(abs(edges)));
      const Tensor own = mod(arange(x.size(0)), 2), by_column = stack({own, 1 - own}, 1);
      Tensors y{prod(x, 0),
                all(isfinite(x)).to(x.dtype()),
                topk(x, 3, 0).values,
                mean(sort(x, 0, true) * sort(x, 0), {0}),
                mean(cumsum(flip(x, 0), 0) + cumprod(flip(x, 0), 0), {0}),
                segment_max(x, own, 2),
                scatter_prod(ones({2, 2}), 0, by_column, x),
                mean(segment_prod(e, receivers, x.size(0)), {0}),
                mean(segment_softmax(e, receivers, x.size(0)) * e, {0})};
      Tensor loss = scalar(0);
      for (const Tensor& each : y) loss += sum(square(each));
      y.push_back(slice(grad(loss, x), 0, 0, 9));
      y.push_back(slice(grad(loss, e), 0, 0, 17));
      return y;
    };
    return call([&](const Tensors& in) { return step(in[0], in[1], in[2]); },
                {given.nodes, given.edges, given.receivers});
  };
  const Tensors expected = results(graph), found = results(graph.padded());
  for (std::size_t i = 0; i < expected.size(); ++i)
    EXPECT_TRUE(near(found[i], expected[i], 1e-4)) << "result " << i;
  EXPECT_TRUE(fails([&] { roll(graph.padded().nodes, 1, 0); }, {"roll", "padding"}));
}

TEST_P(ArrayEdges, NaNSpreadsOnlyToPlacesThatReadIt) {
  const Tensor x = tensor({no_number, 1.0, 1.0, 1.0}, {1, 1, 4});
  const auto read = [&](const Tensor& places) { return grid_sample(x, places); };
  EXPECT_TRUE(holds(call(read, tensor({-2.0, -inf, 1e300, 0.5, -0.5, no_number}, {1, 6, 1})),
                    {0, 0, 0, 1, no_number, no_number}));
  const auto shrink = [](const Tensor& line) {
    return interpolate(line, 2, {.mode = Interpolation::linear, .antialias = true});
  };
  EXPECT_TRUE(holds(call(shrink, x), {no_number, 1}, 1e-12));
}

TEST(Totals, LongSumsAndWholeNumbersAreExact) {
  EXPECT_EQ(cumsum(concat({full({1}, 0x1p24), ones({1000})}), 0)[-1].item<double>(), 0x1p24 + 1000);
  EXPECT_TRUE(near(cumsum(tensor({true, false, true}), 0), tensor<std::int64_t>({1, 1, 2})));
  EXPECT_EQ(prod(full({39}, 3, DType::int32)).item<std::int64_t>(), 4052555153018976267);
  EXPECT_TRUE(holds(cumprod(watch(tensor({0.0F, 1e30F, 1e30F, 1e30F})), 0), {0, 0, 0, 0}));
  EXPECT_TRUE(holds(cumsum(ones({3, 1100}), 0)[2], Numbers(1100, 3)));
}

TEST(Einsum, WholeNumbersAreExact) {
  for (const DType dtype : {DType::int64, DType::int32}) {
    const Tensor a = randint(-(1LL << 40), 1LL << 40, {3, 4}).to(dtype),
                 b = randint(-(1LL << 20), 1LL << 20, {4, 2}).to(dtype);
    const Tensor product = einsum("ij,jk", {a, b});
    EXPECT_TRUE(have_same_bits(product, sum(unsqueeze(a, 2) * b, 1).to(dtype)));
  }
}

TEST(Einsum, TakesTheCheapOrder) {
  // From the left, the first product would need 4 TB.
  const Tensor u = ones({1 << 20, 1}), v = full({1 << 20}, 0x1p-20);
  EXPECT_EQ(einsum("ik,jk,j->i", {u, u, v})[7].item<double>(), 1);
}

TEST(Sobol, GoesOnFromAnyPointAndStaysBelow1) {
  EXPECT_TRUE(near(sobol(20, 64, 93), slice(sobol(113, 64), 0, 93, 113)));
  for (const DType dtype : {DType::float32, DType::bfloat16})
    EXPECT_LT(sobol(1, 1, 0xAAAAAAAAAA, dtype).item<double>(), 1);
}

TEST(Arrays, RefusalsNameTheCause) {
  const Tensor x = ones({2, 3}), image = ones({1, 2, 4, 4}), two = tensor<std::int64_t>({0, 2});
#define EXPECT_REFUSAL(expression, message) EXPECT_TRUE(fails([&] { expression; }, {message}))
  EXPECT_REFUSAL(einsum("ij,jk", {x}), "names 2 operands, but 1 were given");
  EXPECT_REFUSAL(einsum("", {}), "names 1 operands, but 0 were given");
  EXPECT_REFUSAL(einsum("ij,jk", {x, x}), "'j' has the size 3, but also 2 in an operand of [2, 3]");
  EXPECT_REFUSAL(einsum("ii", {ones({1, 3})}), "'i' has the size 1, but also 3");
  EXPECT_REFUSAL(einsum("ijk", {x}), "'ijk' does not fit an operand of [2, 3]");
  EXPECT_REFUSAL(einsum("i...jk", {x}), "'i...jk' does not fit");
  EXPECT_REFUSAL(einsum("i.j", {x}), "more than letters and one ellipsis");
  EXPECT_REFUSAL(einsum("ij->i->j", {x}), "more than letters and one ellipsis");
  EXPECT_REFUSAL(einsum("ij->k", {x}), "no operand has the result's 'k'");
  EXPECT_REFUSAL(einsum("ij->ii", {x}), "the result has 'i' twice");
  EXPECT_REFUSAL(einsum("ij,i", {x, two}), "einsum");
  EXPECT_REFUSAL(cross(x, x, 0), "cross: axis 0 of shapes [2, 3] and [2, 3] must have size 3");
  EXPECT_REFUSAL(cross(x, ones({2, 1})), "must have size 3");
  EXPECT_REFUSAL(topk(x, 4), "topk: cannot take 4 entries from axis 1 of shape [2, 3]");
  EXPECT_REFUSAL(sort(x, 2), "sort");
  EXPECT_REFUSAL(cumsum(x, -3), "cumsum");
  EXPECT_REFUSAL(searchsorted(x, ones({3, 3})), "searchsorted: a sequence of [2, 3]");
  EXPECT_REFUSAL(tile(x, {-1}), "tile: the repeats must not be negative");
  EXPECT_REFUSAL(tril(x[0]), "tril: needs matrices, not shape [3]");
  EXPECT_REFUSAL(diag(image), "diag: needs a vector or a matrix");
  EXPECT_REFUSAL(meshgrid({x}), "meshgrid: needs vectors, not shape [2, 3]");
  EXPECT_REFUSAL(atan2(two, 1), "atan2");
  EXPECT_REFUSAL(sobol(4, 65), "sobol: has up to 64 dimensions, not 65");
  EXPECT_REFUSAL(sobol(4, 2, -1), "sobol: 4 points from number -1");
  EXPECT_REFUSAL(segment_max(x, two, 2), "segment_max: index 2 is out of range");
  EXPECT_REFUSAL(segment_softmax(x[0], two, 3), "segment_softmax: segments of [2]");
  EXPECT_REFUSAL(scatter_prod(x[0], 0, two, x[0]), "scatter_prod: values of [3]");
  EXPECT_REFUSAL(grid_sample(image, ones({1, 4, 4, 3})), "grid_sample: a grid of [1, 4, 4, 3]");
  EXPECT_REFUSAL(affine_grid(x, image.shape()), "affine_grid: maps of [2, 3]");
  EXPECT_REFUSAL(interpolate(image, 2, {.antialias = true}), "for linear and cubic");
  EXPECT_REFUSAL(interpolate(image, 2, {Interpolation::cubic, true, true}), "does not combine");
#undef EXPECT_REFUSAL
}

}  // namespace arrays
}  // namespace
}  // namespace glia::test
