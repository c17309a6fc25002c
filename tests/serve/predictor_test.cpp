#include <glia/predictor.hpp>

#include <glia/autodiff.hpp>
#include <glia/data.hpp>
#include <glia/nn/containers.hpp>
#include <glia/nn/functions.hpp>
#include <glia/nn/linear.hpp>
#include <glia/nn/norms.hpp>
#include <glia/nn/recurrent.hpp>
#include <glia/nn/spatial.hpp>
#include <glia/nn/transformer.hpp>
#include <glia/ops.hpp>
#include <glia/random.hpp>

#include "serve/formula.hpp"
#include "support/expect.hpp"

#include <cmath>
#include <thread>

namespace glia::test {
namespace {

using Tensors = std::vector<Tensor>;
using Names = std::vector<std::string>;

/// Two inputs and two outputs, far from 0, through a network with dropout and batch norm.
class Closure : public ::testing::Test {
 protected:
  Closure() {
    network.to(DType::float64);
    fit_signature(model, Dataset(samples));
  }

  Tensor expected(const Tensor& inputs) const {
    const nn::Module twin = model.clone();
    twin.eval();
    return detach(twin(inputs));
  }

  const Tensor x = Generator(1).uniform({301, 3}, DType::float64) * 50 + 1000;
  const TensorMap samples{{"velocity", slice(x, 1, 0, 2)},
                          {"pressure", select(x, 1, 2)},
                          {"drag", sum(x, 1)},
                          {"lift", sin(select(x, 1, 0))}};
  const nn::Module network = nn::Sequential{nn::Linear(3, 8), nn::BatchNorm(8), nn::Tanh(),
                                            nn::Dropout(0.5), nn::Linear(8, 2)};
  static constexpr auto standard = Signature::Normalization::standard;
  const nn::Module model =
      network.with_signature({.inputs = {{"velocity", {2}, standard}, {"pressure", {}, standard}},
                              .outputs = {{"drag", {}, standard}, {"lift", {}, standard}}});
};

TEST_F(Closure, GivesTheSameByNameJoinedAndInPlace) {
  const Predictor predictor(model);
  const Tensor y = expected(x);
  EXPECT_EQ(predictor.input_names(), (Names{"velocity", "pressure"}));
  EXPECT_EQ(predictor.target_names(), (Names{"drag", "lift"}));
  EXPECT_TRUE(near(predictor(x), y, 1e-13));
  const Tensor columns = tensor(transpose(x, 0, 1).to_vector<double>(), {3, 301});
  EXPECT_TRUE(near(predictor(transpose(columns, 0, 1)), y, 1e-13));
  const TensorMap named =
      predictor({{"pressure", samples["pressure"]}, {"velocity", samples["velocity"]}});
  EXPECT_EQ(named.names(), (Names{"drag", "lift"}));
  EXPECT_TRUE(near(named["lift"], select(y, 1, 1), 1e-13));
  EXPECT_TRUE(near(predictor(samples)["drag"], named["drag"]));

  const auto velocity = samples["velocity"].to_vector<double>(),
             pressure = samples["pressure"].to_vector<double>();
  std::vector<float> lift(301);
  std::vector<double> both(602);
  predictor({{"pressure", pressure.data(), {301}}, {"velocity", velocity.data(), {301, 2}}},
            {{"lift", lift.data(), {301}}, {"", both.data(), {301, 2}}});
  EXPECT_TRUE(near(tensor(lift), named["lift"].to(DType::float32), 1e-6));
  EXPECT_TRUE(near(tensor(both, {301, 2}), y, 1e-13));
  EXPECT_EQ(predictor(slice(x, 0, 0, 0)).shape(), (Shape{0, 2}));
}

TEST_F(Closure, FourThreadsGetOneThreadsValuesAndLeaveTheModelAsItWas) {
  const Predictor predictor(model);
  const Tensor y = expected(x), running_mean = network.buffer("1.running_mean");
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (int first = 0; first < 4; ++first) {
      threads.emplace_back([&, first] {
        for (int last = first + 1; last < 301; last += 23) {
          EXPECT_TRUE(near(predictor(slice(x, 0, first, last)), slice(y, 0, first, last), 1e-13));
        }
      });
    }
  }
  EXPECT_TRUE(network.training());
  EXPECT_TRUE(near(network.buffer("1.running_mean"), running_mean));
}

TEST_F(Closure, FollowsTheModelsWeightsTransformsAndRanges) {
  const nn::Module fresh =
      network.with_signature({.inputs = {{"velocity", {2}, standard}, {"pressure", {}, standard}},
                              .outputs = {{"drag", {}, standard}, {"lift", {}, standard}}});
  const Predictor predictor(fresh);
  const Tensor few = slice(x, 0, 0, 2) + tensor({0.0, 99.0}, {2, 1});
  predictor(few);
  EXPECT_TRUE(holds(predictor.in_range(few), {0, 0}));
  fit_signature(fresh, Dataset(samples));
  network.set_flat_parameters(network.flat_parameters() * 2);
  EXPECT_TRUE(near(predictor(few), expected(few), 1e-13));
  EXPECT_TRUE(holds(predictor.in_range(few), {1, 0}));

  TensorMap wider;
  for (const auto& [name, values] : samples) wider.set(name, values + 100);
  fit_signature(fresh, Dataset(wider));
  EXPECT_TRUE(holds(predictor.in_range(few), {1, 1}));
  EXPECT_TRUE(min(predictor.in_range(samples)).item<bool>());
}

TEST_F(Closure, JacobiansAndGradientsAreInTheUsersUnits) {
  const Predictor predictor(model);
  const Tensor few = slice(x, 0, 0, 5), slopes = predictor.jacobian(few);
  for (int input = 0; input < 3; ++input) {
    const Tensor step = eye(3, DType::float64)[input] * 1e-3;
    EXPECT_TRUE(near(select(slopes, 2, input),
                     (predictor(few + step) - predictor(few - step)) / 2e-3, 1e-6));
  }
  EXPECT_TRUE(near(slice(predictor.jacobian(samples), 0, 0, 5), slopes, 1e-12));
  const Tensor watched = watch(few);
  EXPECT_TRUE(near(grad(sum(predictor(watched)), watched), sum(slopes, 1), 1e-12));
  EXPECT_TRUE(
      near(compile([&](const Tensor& y) { return predictor.jacobian(y); })(few), slopes, 1e-12));
}

TEST_F(Closure, RefusesWhatDoesNotFitBeforeItWritesAnything) {
  const Predictor predictor(model);
  const Tensor velocity = samples["velocity"], pressure = samples["pressure"];
  const auto refuses = [&](const TensorMap& inputs, const Names& parts) {
    return fails([&] { predictor(inputs); }, parts);
  };
  EXPECT_TRUE(refuses({{"velocity", velocity}}, {"'pressure' is missing"}));
  EXPECT_TRUE(refuses({{"velocity", velocity}, {"presure", pressure}}, {"mean 'pressure'"}));
  EXPECT_TRUE(
      refuses({{"velocity", x}, {"pressure", pressure}}, {"'velocity'", "[2]", "[301, 3]"}));
  EXPECT_TRUE(refuses({{"velocity", velocity}, {"pressure", slice(pressure, 0, 0, 9)}},
                      {"'pressure' has 9 samples", "301 samples, as 'velocity' has"}));

  const std::vector<double> values = x.to_vector<double>();
  std::vector<double> drag(301, -1), lift(300);
  std::vector<std::int32_t> whole(301);
  const Predictor::Array all{"", values.data(), {301, 3}}, out{"drag", drag.data(), {301}};
  EXPECT_TRUE(fails(
      [&] {
        predictor({all}, {out, {"lift", lift.data(), {300}}});
      },
      {"'lift' has 300 samples", "must have 301"}));
  EXPECT_TRUE(fails([&] { predictor({all}, {out, {"lift", whole.data(), {301}}}); }, {"int32"}));
  EXPECT_TRUE(fails([&] { predictor({all}, {out, out}); }, {"overlaps"}));
  EXPECT_EQ(drag, std::vector(301, -1.0));
}

TEST(Predictor, TakesSeveralPortsOfDifferentDtypesRanksAndSizes) {
  const Formula network([](const Tensors& x) {
    const Tensor scaled = x[0] * unsqueeze(index_select(tensor({1.0F, 10.0F}), 0, x[1]), 1);
    return Tensors{scaled, argmax(scaled, 1)};
  });
  const Predictor predictor(network.with_signature(
      {.inputs = {{"profile", {Signature::dynamic}},
                  {.name = "soil", .kind = Signature::Kind::index, .index_count = 2}},
       .outputs = {{"heating", {Signature::dynamic}},
                   {.name = "peak", .kind = Signature::Kind::index}}}));
  const std::vector<double> profile{1, 3, 2, 6, 5, 4};
  std::vector<std::int32_t> soil{0, 1, 1}, peak(3);
  std::vector<float> heating(6);
  const auto run = [&](std::int64_t rows) {
    predictor({{"soil", soil.data(), {rows}}, {"profile", profile.data(), {rows, 6 / rows}}},
              {{"peak", peak.data(), {rows}}, {"heating", heating.data(), {rows, 6 / rows}}});
  };
  run(2);
  EXPECT_EQ(heating, (std::vector<float>{1, 3, 2, 60, 50, 40}));
  run(3);
  EXPECT_EQ(heating, (std::vector<float>{1, 3, 20, 60, 50, 40}));
  EXPECT_EQ(peak, (std::vector{1, 1, 0}));
  soil[2] = 2;
  EXPECT_TRUE(fails([&] { run(3); }, {"sample 2", "'soil'", "from 0 to 1"}));
  EXPECT_TRUE(fails([&] { predictor(ones({3, 3})); }, {"2 outputs"}));
  EXPECT_TRUE(fails(
      [&] {
        predictor({{"", profile.data(), {2, 3}}}, {{"peak", peak.data(), {2}}});
      },
      {"each input needs its name"}));
}

TEST(Predictor, TheDerivativeByAnIndexIsZero) {
  const Formula network([](const Tensors& x) { return Tensors{x[0] * x[1].to(x[0].dtype())}; });
  const Predictor predictor(network.with_signature(
      {.inputs = {{"x"}, {.name = "n", .kind = Signature::Kind::index}}, .outputs = {{"y"}}}));
  EXPECT_TRUE(
      holds(predictor.jacobian({{"x", ones({3})}, {"n", tensor({2, 3, 4})}}), {2, 0, 3, 0, 4, 0}));
}

TEST(Predictor, AnArrayOfSeveralFieldsMayHaveOnlyTheirOwnAxes) {
  const Predictor predictor(formula([](const Tensor& x) { return sum(flatten(x, 1), 1); })
                                .with_signature({.inputs = {{"t", {4}}, {"q", {4}}},
                                                 .outputs = {{"total"}},
                                                 .input_ports = {{{"t", "q"}}}}));
  const std::vector<float> values(8, 1);
  float total = 0;
  const auto run = [&](const Shape& shape) {
    predictor({{"", values.data(), shape}}, {{"", &total, {1}}});
  };
  run({1, 2, 4});
  EXPECT_EQ(total, 8);
  EXPECT_TRUE(fails([&] { run({1, 4, 2}); }, {"[4, 2]", "'t', 'q', one after another"}));
}

TEST(Predictor, ClassifiersGiveProbabilities) {
  const Formula network([](const Tensors& x) { return Tensors{x[0], sum(x[0], 1)}; });
  const auto label = [](const char* name, const Names& classes) {
    return Signature::Field{.name = name, .kind = Signature::Kind::label, .classes = classes};
  };
  const Tensor x = randn({5, 3});
  const Predictor mixed(network.with_signature(
      {.inputs = {{"x", {3}}}, .outputs = {label("phase", {"ice", "water", "steam"}), {"mass"}}}));
  EXPECT_EQ(mixed.classes(), (Names{"ice", "water", "steam"}));
  EXPECT_EQ(mixed({{"x", x}}).names(), (Names{"probability", "mass"}));
  EXPECT_TRUE(near(mixed({{"x", x}})["probability"], softmax(x, 1), 1e-6));

  const Predictor both(network.with_signature(
      {.inputs = {{"x", {3}}}, .outputs = {label("phase", {}), label("wet", {"no", "yes"})}}));
  EXPECT_TRUE(near(both({{"x", x}})["probability.wet"], sigmoid(sum(x, 1)), 1e-6));
}

TEST(Predictor, AMaskedGapIsWithinTheRanges) {
  Signature signature{.inputs = {{.name = "x", .min = {0}, .max = {1}}}, .outputs = {{"y"}}};
  const nn::Module network = formula([](const Tensor& x) { return x + 1; });
  const Tensor x = tensor({0.5, 2.0, std::nan("")});
  EXPECT_TRUE(holds(Predictor(network.with_signature(signature)).in_range(x), {1, 0, 0}));
  signature.missing = Signature::Missing::mask;
  const Predictor masking(network.with_signature(signature));
  EXPECT_TRUE(holds(masking.in_range(x), {1, 0, 1}));
  EXPECT_TRUE(holds(masking(x), {1.5, 3, 1}));
}

TEST(Predictor, RunsAModuleWithoutASignatureAsItIs) {
  const nn::Module network = nn::mlp({3, 4, 2}, nn::ReLU());
  const Predictor predictor(network);
  for (const Shape& shape : {Shape{300, 3}, Shape{7, 5, 3}, Shape{3}}) {
    const Tensor x = randn(shape);
    EXPECT_TRUE(near(predictor(x), network(x), 1e-6)) << shape;
  }
  EXPECT_TRUE(predictor.input_names().empty());
  EXPECT_TRUE(fails([&] { predictor.in_range(ones({1, 3})); }, {"no training ranges"}));
}

TEST(Predictor, NeverCutsSamplesThatActOnEachOther) {
  const nn::Module centring = formula([](const Tensor& x) { return x - mean(x, 0); });
  const Predictor predictor(centring);
  const Tensor x = randn({300, 2});
  EXPECT_FALSE(predictor.keeps_samples_apart({x}));
  EXPECT_TRUE(near(predictor(x), centring(x), 1e-6));
  EXPECT_TRUE(fails([&] { predictor.jacobian(x); }, {"act on each other"}));
}

TEST(Predictor, KnowsThatTheLayersKeepSamplesApart) {
  const std::pair<nn::Module, Tensor> cases[] = {
      {nn::Sequential{nn::Conv2d(2, 4, 3), nn::GroupNorm(2, 4), nn::BatchNorm(4), nn::GELU(),
                      nn::MaxPool2d(2), nn::InstanceNorm(4), nn::ConvTranspose2d(4, 2, 2),
                      nn::AvgPool2d(2), nn::Flatten(), nn::Softmax()},
       randn({3, 2, 8, 8})},
      {nn::Sequential{nn::LSTM(4, 4), nn::GRU(4, 4), nn::LayerNorm(4), nn::RMSNorm(4)},
       randn({3, 5, 4})},
      {nn::Sequential{nn::Embedding(9, 8), nn::LearnedPositions(5, 8), nn::SinusoidalPositions(),
                      nn::TransformerEncoderLayer(8, 2), nn::DecoderBlock(8, 2)},
       ones({3, 5}, DType::int64)}};
  for (const auto& [network, x] : cases) {
    const Predictor predictor(network);
    EXPECT_TRUE(predictor.keeps_samples_apart({x})) << network;
    network.eval();
    EXPECT_TRUE(near(predictor(x), network(x), 1e-4));
  }
}

TEST(Predictor, NinePlansServeAllCounts) {
  int traces = 0;
  const Predictor predictor(formula([&](const Tensor& x) {
    ++traces;
    return x * 2;
  }));
  const Tensor x = randn({600, 2});
  predictor.keeps_samples_apart({x});
  traces = 0;
  for (std::int64_t count = 1; count <= 600; count += 7) {
    const Tensor some = slice(x, 0, 0, count);
    EXPECT_TRUE(near(predictor(some), some * 2));
  }
  EXPECT_EQ(traces, 9);
}

TEST(Predictor, LargeSamplesGoInShorterParts) {
  std::int64_t last_traced = 0;
  const Tensor wide = ones({1, 1 << 18}), narrow = ones({1 << 18, 1}) / (1 << 18);
  const Predictor predictor(formula([&](const Tensor& x) {
    last_traced = x.size(0);
    return matmul(matmul(x, wide), narrow);
  }));
  const Tensor x = ones({256, 1});
  EXPECT_TRUE(near(predictor(x), x, 1e-5));
  EXPECT_LE(last_traced, 32);
}

TEST(Predictor, RunsAModelThatMustSeeItsData) {
  const Predictor predictor(formula([](const Tensor& x) { return x / max(x).item<double>(); }));
  EXPECT_TRUE(holds(predictor(tensor({1.0F, 2.0F, 4.0F})), {0.25, 0.5, 1}));
  const std::vector<float> x{1, 5};
  std::vector<double> y(2);
  predictor({{"", x.data(), {2}}}, {{"", y.data(), {2}}});
  EXPECT_TRUE(holds(tensor(y), {0.2, 1}, 1e-7));
}

TEST(Predictor, AnEnsembleIsOneMoreModule) {
  const Predictor first(nn::Linear(2, 1)), second(nn::Linear(2, 1));
  const Predictor ensemble(formula([&](const Tensor& x) { return (first(x) + second(x)) / 2; }));
  const Tensor x = randn({5, 2});
  EXPECT_TRUE(near(ensemble(x), (first(x) + second(x)) / 2, 1e-6));
}

}  // namespace
}  // namespace glia::test
