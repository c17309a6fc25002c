#include <glia/predictor.hpp>

#include <glia/ops.hpp>
#include <glia/random.hpp>

#include "serve/formula.hpp"
#include "support/expect.hpp"

#include <algorithm>
#include <numeric>
#include <random>
#include <set>

namespace glia::test {
namespace {

Predictor on_grids(const std::function<Tensor(const Tensor&)>& function) {
  return Predictor(
      formula(function).with_signature({.inputs = {{"u", {2, 3}}}, .outputs = {{"v", {2, 3}}}}));
}

TEST(StridedArrays, ServeInPartsWholeAndEagerly) {
  // As Fortran's u(room, 3, 2), of which the first columns are in use.
  constexpr std::int64_t rows = 259, room = 300;
  const Shape shape{rows, 2, 3}, strides{1, 3 * room, room};
  std::vector<float> u(6 * room);
  std::iota(u.begin(), u.end(), 0);
  const Tensor given = wrap(u.data(), {shape, DType::float32}, strides);
  const std::function<Tensor(const Tensor&)> functions[] = {
      [](const Tensor& x) { return cumsum(x, 2); },
      [](const Tensor& x) { return x - max(x, 0, true); },
      [](const Tensor& x) { return max(x).item<double>() > 0 ? x * 2 : x; }};
  for (const auto& function : functions) {
    std::vector<double> v(u.size(), 0.5);
    const Predictor predictor(formula(function));
    predictor({{"", u.data(), shape, strides}}, {{"", v.data(), shape, strides}});
    EXPECT_EQ(wrap(v.data(), {shape, DType::float64}, strides).to_vector<double>(),
              function(given).to_vector<double>());
    EXPECT_EQ(std::ranges::count(v, 0.5), 6 * (room - rows));
  }
}

TEST(StridedArrays, MayMergeSplitReverseAndRepeatAxes) {
  const Predictor predictor = on_grids([](const Tensor& x) { return x + 100; });
  std::vector<double> u(32), v(12);
  std::iota(u.begin(), u.end(), 0);
  const auto outputs = [&](const Predictor::Array& input) {
    predictor({input}, {{"", v.data(), {2, 6}}});
    return (tensor(v) - 100).to_vector<int>();
  };
  EXPECT_EQ(outputs({"", u.data(), {2, 6}, {1, 2}}),
            (std::vector{0, 2, 4, 6, 8, 10, 1, 3, 5, 7, 9, 11}));
  EXPECT_EQ(outputs({"", &u[5], {2, 6}, {0, -1}}),
            (std::vector{5, 4, 3, 2, 1, 0, 5, 4, 3, 2, 1, 0}));
  predictor({{"", u.data(), {2, 6}}}, {{"", &v[1], {2, 6}, {-1, 2}}});
  EXPECT_EQ((tensor(v) - 100).to_vector<int>(),
            (std::vector{6, 0, 7, 1, 8, 2, 9, 3, 10, 4, 11, 5}));

  const Predictor flat(formula([](const Tensor& x) {
                         return x;
                       }).with_signature({.inputs = {{"u", {6}}}, .outputs = {{"v", {6}}}}));
  flat({{"", u.data(), {2, 2, 3}, {1, 16, 2}}}, {{"", v.data(), {2, 6}}});
  EXPECT_EQ(v, (std::vector<double>{0, 2, 4, 16, 18, 20, 1, 3, 5, 17, 19, 21}));
}

TEST(StridedArrays, AreRefusedExactlyIfTheyOverlap) {
  const Predictor predictor = on_grids([](const Tensor& x) { return x; });
  std::vector<float> memory(400);
  std::mt19937 random(1);
  int refusals = 0;
  for (int round = 0; round < 200; ++round) {
    std::set<const float*> used;
    const auto draw = [&] {
      const auto between = [&](int least, int most) {
        return std::uniform_int_distribution<std::int64_t>(least, most)(random);
      };
      const std::int64_t row = between(1, 3), column = row + between(1, 3);
      const Shape strides{between(0, 1) == 0 ? row : -row, between(0, 1) == 0 ? column : -column};
      const float* start = &memory[between(180, 220)];
      for (int i = 0; i < 12; ++i) used.insert(start + i / 6 * strides[0] + i % 6 * strides[1]);
      return Predictor::Arrays{{"", start, {2, 6}, strides}};
    };
    const Predictor::Arrays inputs = draw(), outputs = draw();
    if (used.size() == 24) {
      predictor(inputs, outputs);
    } else {
      EXPECT_TRUE(fails([&] { predictor(inputs, outputs); }, {"overlaps another array"}));
      ++refusals;
    }
  }
  EXPECT_GT(refusals, 20);
  EXPECT_LT(refusals, 180);
}

TEST(StridedArrays, RefuseImpossibleStrides) {
  const Predictor predictor = on_grids([](const Tensor& x) { return x; });
  std::vector<float> u(12), v(12);
  const Predictor::Arrays inputs{{"", u.data(), {2, 6}}};
  EXPECT_TRUE(fails(
      [&] {
        predictor(inputs, {{"", v.data(), {2, 6}, {1, 1}}});
      },
      {"its elements may overlap"}));
  EXPECT_TRUE(fails(
      [&] {
        predictor(inputs, {{"", v.data(), {2, 6}, {1}}});
      },
      {"impossible strides"}));
  EXPECT_TRUE(fails(
      [&] {
        predictor(inputs, {{"", v.data(), {2, 6}, {1, INT64_MIN}}});
      },
      {"impossible strides"}));
  EXPECT_TRUE(fails(
      [&] {
        predictor({{"", u.data(), {6, 2}}}, {{"", v.data(), {2, 6}}});
      },
      {"`sample_axis`"}));
}

}  // namespace
}  // namespace glia::test
