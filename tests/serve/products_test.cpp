#include <glia/predictor.hpp>

#include <glia/autodiff.hpp>
#include <glia/data.hpp>
#include <glia/nn/containers.hpp>
#include <glia/nn/functions.hpp>
#include <glia/nn/linear.hpp>
#include <glia/nn/spatial.hpp>
#include <glia/ops.hpp>
#include <glia/random.hpp>

#include "serve/formula.hpp"
#include "support/agrees.hpp"
#include "support/expect.hpp"

#include <thread>

namespace glia::test {
namespace {

double inner_product(const TensorMap& some, const TensorMap& all) {
  double total = 0;
  for (const auto& [name, x] : some) total += sum(x * all[name]).item<double>();
  return total;
}

TensorMap noise_like(const TensorMap& tensors) {
  Generator random(7);
  TensorMap noise;
  for (const auto& [name, x] : tensors) noise.set(name, random.uniform(x.shape(), DType::float64));
  return noise;
}

/// Checks the tangent against central differences, and the adjoint against the tangent.
void expect_sound_products(const Predictor& predictor, const TensorMap& inputs,
                           const TensorMap& changes, double step = 1e-5) {
  const auto moved = [&](double by) {
    TensorMap x = inputs;
    for (const auto& [name, change] : changes) x.set(name, inputs[name] + by * change);
    return predictor(x);
  };
  TensorMap with_tangent, with_adjoint;
  const TensorMap tangents = predictor.tangent(inputs, changes, &with_tangent);
  const TensorMap weights = noise_like(tangents), ahead = moved(step), behind = moved(-step);
  const TensorMap gradients = predictor.adjoint(inputs, weights, &with_adjoint);
  for (const auto& [name, y] : predictor(inputs)) {
    EXPECT_TRUE(agrees(tangents[name], (ahead[name] - behind[name]) / (2 * step), 1e-6)) << name;
    EXPECT_TRUE(agrees(with_tangent[name], y, 1e-13)) << name;
    EXPECT_TRUE(agrees(with_adjoint[name], y, 1e-13)) << name;
  }
  EXPECT_NEAR(inner_product(changes, gradients) / inner_product(weights, tangents), 1, 1e-12);
}

/// A profile and a scalar to a profile and a scalar, with more samples than one part holds.
class Products : public ::testing::Test {
 protected:
  Products() {
    model.to(DType::float64);
    fit_signature(model, Dataset(TensorMap{
                             {"t", t}, {"p", p}, {"heating", slice(t, 1, 0, 2)}, {"rain", p / 7}}));
  }

  static constexpr std::int64_t rows = 258;
  static constexpr auto standard = Signature::Normalization::standard;
  const Tensor x = Generator(1).uniform({rows, 4}, DType::float64) * tensor({5., 9., 3., 40.}) + 90;
  const Tensor t = slice(x, 1, 0, 3), p = select(x, 1, 3);
  const TensorMap inputs{{"t", t}, {"p", p}};
  const nn::Module model =
      nn::Module(nn::Sequential{nn::Linear(4, 8), nn::Tanh(), nn::Linear(8, 3)})
          .with_signature({.inputs = {{"t", {3}, standard}, {"p", {}, standard}},
                           .outputs = {{"heating", {2}, standard}, {"rain", {}, standard}}});
};

TEST_F(Products, AgreeWithDifferencesAndWithEachOther) {
  const Predictor predictor(model);
  expect_sound_products(predictor, inputs, noise_like(inputs));
  expect_sound_products(predictor, inputs, noise_like({{"p", p}}));
}

TEST_F(Products, AgreeWithTheJacobianInALineAndByName) {
  const Predictor predictor(model);
  const Tensor jacobians = predictor.jacobian(inputs);
  const Tensor dx = Generator(2).uniform({rows, 4}, DType::float64), dy = slice(dx, 1, 0, 3);
  const auto line = x.to_vector<double>(), changes = dx.to_vector<double>();
  const auto gradients = dy.to_vector<double>(), ts = t.to_vector<double>();
  const auto ps = p.to_vector<double>();
  const Predictor::Arrays joined{{"", line.data(), {rows, 4}}},
      named{{"p", ps.data(), {rows}}, {"t", ts.data(), {rows, 3}}};
  for (const Predictor::Arrays& at : {joined, named}) {
    std::vector<double> by_outputs(rows * 3), by_inputs(rows * 4), rain(rows), by_p(rows);
    predictor.tangent(at, {{"", changes.data(), {rows, 4}}}, {{"", by_outputs.data(), {rows, 3}}});
    EXPECT_TRUE(agrees(tensor(by_outputs, {rows, 3}), sum(jacobians * unsqueeze(dx, 1), 2), 1e-13));
    predictor.adjoint(at, {{"", gradients.data(), {rows, 3}}}, {{"", by_inputs.data(), {rows, 4}}},
                      {{"rain", rain.data(), {rows}}});
    EXPECT_TRUE(agrees(tensor(by_inputs, {rows, 4}), sum(jacobians * unsqueeze(dy, 2), 1), 1e-13));
    EXPECT_TRUE(agrees(tensor(rain), predictor(inputs)["rain"], 1e-13));

    const Tensor rain_by_p = select(select(jacobians, 1, 2), 1, 3);
    predictor.tangent(at, {{"p", ps.data(), {rows}}}, {{"rain", rain.data(), {rows}}});
    predictor.adjoint(at, {{"rain", ps.data(), {rows}}}, {{"p", by_p.data(), {rows}}});
    EXPECT_TRUE(agrees(tensor(rain), rain_by_p * p, 1e-13));
    EXPECT_TRUE(agrees(tensor(by_p), rain_by_p * p, 1e-13));
  }
}

TEST_F(Products, AreNotRoundedToTheDTypeOfTheInputs) {
  const Predictor predictor(model);
  const Tensor narrow = t.to(DType::float32);
  EXPECT_TRUE(agrees(
      predictor.adjoint({{"t", narrow}, {"p", p}}, {{"rain", p}})["t"],
      predictor.adjoint({{"t", narrow.to(DType::float64)}, {"p", p}}, {{"rain", p}})["t"], 1e-14));
}

TEST_F(Products, ServeManyThreadsAtOnce) {
  const Predictor predictor(model);
  std::vector<Tensor> found(4);
  const auto round_trip = [&] {
    return predictor.adjoint(inputs, predictor.tangent(inputs, inputs))["t"];
  };
  {
    std::vector<std::jthread> threads;
    threads.reserve(found.size());
    for (Tensor& own : found) threads.emplace_back([&] { own = round_trip(); });
  }
  for (const Tensor& own : found) EXPECT_TRUE(agrees(own, round_trip(), 1e-14));
}

TEST_F(Products, RefuseWhatDoesNotFit) {
  const Predictor predictor(model);
  EXPECT_TRUE(fails([&] { predictor.tangent(inputs, {{"rain", p}}); }, {"no input 'rain'"}));
  EXPECT_TRUE(fails([&] { predictor.tangent(inputs, {}); }, {"no change of the input"}));
  EXPECT_TRUE(fails(
      [&] {
        predictor.tangent(inputs, {{"p", concat({p, p})}});
      },
      {"the change of the input 'p' has 516 samples"}));
  EXPECT_TRUE(fails(
      [&] {
        predictor.adjoint(inputs, {{"heating", t}});
      },
      {"the gradient by the output 'heating' has 258 samples of 3 values"}));
  std::vector<double> line(4), gradient(3), result(4);
  const Predictor::Arrays at{{"", line.data(), {1, 4}}}, by{{"", gradient.data(), {1, 3}}};
  EXPECT_TRUE(fails(
      [&] {
        predictor.adjoint(at, by, {{"p", gradient.data(), {1}}});
      },
      {"overlaps"}));
  EXPECT_TRUE(fails(
      [&] {
        predictor.adjoint(at, by, {{"t", result.data(), {1, 4}}});
      },
      {"must have 1 of 3 values"}));
  EXPECT_TRUE(fails(
      [&] {
        predictor.adjoint(at, {{"rain", gradient.data(), {2}}}, {{"p", result.data(), {1}}});
      },
      {"has 2 samples"}));
}

/// A profile, a scalar and a category on one grid, to an increment and rain that obey a law.
class ShapedProducts : public ::testing::Test {
 protected:
  ShapedProducts() {
    constexpr auto standard = Signature::Normalization::standard;
    const Config root{{"type", "power"}, {"exponent", 0.5}};
    const Signature signature{
        .inputs = {{.name = "q", .shape = {4}, .normalize = standard, .transform = "log"},
                   {.name = "sun", .normalize = standard, .transform = root},
                   {.name = "land", .classes = {"sea", "land"}, .transform = "categories"}},
        .outputs = {{.name = "next", .shape = {4}, .normalize = standard, .increment_of = "q"},
                    {.name = "rain", .normalize = standard, .lower = 0}},
        .laws = {{"water", "sum(next) + rain = sum(q) + sun"}}};
    model = model.with_signature(signature);
    TensorMap samples = inputs;
    samples.set("next", q + unsqueeze(sun, 1) / 8);
    samples.set("rain", sun / 2);
    fit_signature(model, Dataset(samples));
  }

  static nn::Module network() {
    manual_seed(1);
    nn::Module layers =
        nn::Sequential{nn::Conv1d(4, 2, 1), nn::Tanh(), nn::Flatten(), nn::Linear(8, 5)};
    layers.to(DType::float64);
    return layers;
  }

  const Tensor q = 1 + Generator(1).uniform({16, 4}, DType::float64);
  const Tensor sun = 1 + Generator(2).uniform({16}, DType::float64);
  const TensorMap inputs{{"q", q}, {"sun", sun}, {"land", round(sun - 1)}};
  nn::Module model = network();
};

TEST_F(ShapedProducts, PassThroughTransformsGridsBoundsAndLaws) {
  // A bound that holds for some samples.
  Signature signature = *model.signature();
  const auto bound = mean(Predictor(model)(inputs)["rain"]).item<double>();
  signature.outputs[1].lower = bound;
  const Predictor predictor(model.with_signature(signature));
  const TensorMap changes = noise_like({{"q", q}, {"sun", sun}});
  expect_sound_products(predictor, inputs, changes);
  const TensorMap moved = predictor.tangent(inputs, changes);
  EXPECT_TRUE(
      agrees(sum(moved["next"], 1) + moved["rain"], sum(changes["q"], 1) + changes["sun"], 1e-13));
  const Tensor is_at_bound = predictor(inputs)["rain"] == bound;
  EXPECT_TRUE(any(is_at_bound).item<bool>() && !all(is_at_bound).item<bool>());
  EXPECT_TRUE(all((moved["rain"] == 0) == is_at_bound).item<bool>());

  const TensorMap gradients = predictor.adjoint(inputs, {{"rain", ones({16})}});
  EXPECT_EQ(gradients.names(), (std::vector<std::string>{"q", "sun"}));
  EXPECT_TRUE(agrees(select(predictor.jacobian(inputs), 1, 4),
                     concat({gradients["q"], stack({gradients["sun"], 0 * sun}, 1)}, 1), 1e-13));
  EXPECT_TRUE(
      fails([&] { predictor.tangent(inputs, inputs); }, {"'land' holds indices or categories"}));
}

TEST(ProductsOfPorts, LeaveOutIndices) {
  const Tensor table = Generator(1).uniform({4, 2}, DType::float64);
  const nn::Module network = Formula([=](const std::vector<Tensor>& x) {
    const Tensor y = sin(x[0]).to(DType::float64) * index_select(table, 0, x[1]);
    return std::vector{y, sum(y * y, 1)};
  });
  const Predictor predictor(network.with_signature(
      {.inputs = {{"u", {2}}, {.name = "kind", .kind = Signature::Kind::index, .index_count = 4}},
       .outputs = {{"flux", {2}}, {"energy"}},
       .input_ports = {{.fields = {"u"}, .dtype = DType::float64}, {{"kind"}}},
       .output_ports = {{{"flux"}}, {{"energy"}}}}));
  const TensorMap inputs{{"u", slice(table, 0, 0, 3)}, {"kind", tensor({3, 0, 1})}};
  expect_sound_products(predictor, inputs, noise_like({{"u", inputs["u"]}}));
  EXPECT_EQ(predictor.adjoint(inputs, {{"energy", ones({3})}}).names(),
            std::vector<std::string>{"u"});
  EXPECT_TRUE(
      fails([&] { predictor.tangent(inputs, inputs); }, {"'kind' holds indices or categories"}));

  std::vector<double> line{0.5, 0.25, 2}, one{1}, gradients(3, -1);
  predictor.adjoint({{"", line.data(), {1, 3}}}, {{"energy", one.data(), {1}}},
                    {{"", gradients.data(), {1, 3}}});
  EXPECT_TRUE(agrees(tensor(gradients),
                     concat({sin(tensor({1.0, 0.5}, {2}).to(DType::float64)) * square(table[2]),
                             zeros({1}, DType::float64)}),
                     1e-14));
}

TEST(ProductsOfPorts, FollowSamplesThatActOnEachOther) {
  const nn::Module network = formula([](const Tensor& x) { return sin(x) * mean(x, 0, true); });
  const Predictor predictor(
      network.with_signature({.inputs = {{"x", {2}}},
                              .outputs = {{"y", {2}}},
                              .input_ports = {{.fields = {"x"}, .dtype = DType::float64}}}));
  const TensorMap inputs{{"x", Generator(1).uniform({300, 2}, DType::float64)}};
  expect_sound_products(predictor, inputs, noise_like(inputs));
}

}  // namespace
}  // namespace glia::test
