// Transforms, grids and increments.
#include <glia/glia.hpp>

#include "support/expect.hpp"
#include "support/scratch.hpp"

#include <cmath>
#include <numbers>

namespace glia::test {
namespace {

using enum Signature::Normalization;

/// What the network of a fitted signature gets for its training inputs.
Tensor seen_by(const nn::Module& first, Signature signature, TensorMap inputs) {
  const auto seen = std::make_shared<Tensor>();
  const nn::Lambda spy([seen](const Tensor& x) { return *seen = x; });
  const nn::Lambda total([](const Tensor& x) { return sum(flatten(x, 1), 1, true); });
  signature.outputs = {{"y"}};
  const nn::Module network = nn::Sequential{first, total};
  const Signature arranged = *network.with_signature(signature).signature();
  const nn::Module model = nn::Sequential{spy, first, total}.with_signature(arranged);
  std::vector<Tensor> tensors;
  for (const auto& [name, values] : inputs) tensors.push_back(values);
  inputs.set("y", randn({tensors[0].size(0)}));
  fit_signature(model, Dataset(inputs));
  model.call(tensors);
  return *seen;
}

TEST(Transforms, ComeBeforeTheNormalisation) {
  const Signature signature{
      .inputs = {{.name = "q", .normalize = standard, .transform = "log"},
                 {.name = "t", .normalize = standard},
                 {.name = "c", .transform = Config{{"type", "power"}, {"exponent", 0.5}}}}};
  const Tensor seen = seen_by(
      nn::Linear(3, 1), signature,
      {{"q", tensor({1e-6, 1e-2})}, {"t", tensor({280.0, 300.0})}, {"c", tensor({-4.0, 0.0})}});
  EXPECT_TRUE(holds(seen, {-1, -1, -2, 1, 1, 0}, 1e-6));
}

TEST(Transforms, TurnAnglesTimesAndCategoriesIntoFeatures) {
  const Signature signature{
      .inputs = {
          {.name = "wind", .normalize = standard, .units = "degrees", .transform = "angle"},
          {.name = "time",
           .units = "hours since 1850-01-01",
           .transform = "time",
           .calendar = "360_day"},
          {.name = "soil", .transform = Config{{"type", "categories"}, {"codes", Shape{7, 3}}}}}};
  const double spring = 24 * (360 * 170 + 90);
  const Tensor seen = seen_by(nn::Linear(8, 1), signature,
                              {{"wind", tensor({90.0, 540.0})},
                               {"time", tensor(std::vector{spring, spring + 24 * 90 + 6})},
                               {"soil", tensor({7, 3})}});
  const double late = 2 * std::numbers::pi * 6 / (24 * 360);
  EXPECT_TRUE(holds(
      seen, {1, 0, 0, 1, 1, 0, 0, 1, 0, -1, 1, -std::sin(late), 0, -std::cos(late), 1, 0}, 1e-6));
}

TEST(Transforms, GiveAnEmbeddingThePositionsOfTheCodes) {
  const Signature signature{
      .inputs = {
          {.name = "soil", .transform = Config{{"type", "categories"}, {"codes", Shape{30, 10}}}}}};
  EXPECT_TRUE(holds(seen_by(nn::Embedding(2, 3), signature, {{"soil", tensor({30, 10})}}), {1, 0}));
  EXPECT_TRUE(fails(
      [&] {
        seen_by(nn::Embedding(1, 3), signature, {{"soil", tensor({30})}});
      },
      {"'soil'"}));
}

TEST(Transforms, RefuseValuesThatTheyCannotTake) {
  const Signature signature{
      .inputs = {{.name = "q", .normalize = standard, .transform = "log"},
                 {.name = "soil", .classes = {"clay", "sand"}, .transform = "categories"},
                 {.name = "time", .units = "days since 2000-01-01", .transform = "time"}},
      .outputs = {{"y"}},
      .missing = Signature::Missing::mask};
  const nn::Module model = nn::Linear(7, 1).with_signature(signature);
  const auto samples = [](double q, double soil, double time = 1) {
    return TensorMap{{"q", tensor({1.0, q})},
                     {"soil", tensor({0.0, soil})},
                     {"time", tensor({0.0, time})},
                     {"y", tensor({0.0, 1.0})}};
  };
  EXPECT_TRUE(fails([&] { fit_signature(model, Dataset(samples(-2, 1))); },
                    {"sample 1", "-2", "'q'", "logarithm"}));
  fit_signature(model, Dataset(samples(2, 1)));
  const Predictor predictor(model);
  EXPECT_TRUE(fails([&] { predictor(samples(0, 1)); }, {"sample 1", "'q'", "above 0"}));
  EXPECT_TRUE(fails([&] { predictor(samples(1, 2)); }, {"sample 1", "'soil'", "categories 0, 1"}));
  EXPECT_TRUE(all(isfinite(predictor(samples(NAN, NAN, NAN))["y"])).item<bool>());
  EXPECT_TRUE(holds(predictor.in_range(samples(1.5, 1, 9000)), {1, 1}));
  EXPECT_TRUE(holds(predictor.in_range(samples(3, 1)), {1, 0}));
  EXPECT_TRUE(
      fails([] { (void)nn::Linear(2, 1).with_signature({{{.name = "a", .transform = "angle"}}}); },
            {"'a'", "period"}));
}

TEST(Transforms, TakeFloat32StatesWithNoiseAndTargetsThatDoNotCount) {
  const Signature::Field state{.name = "q", .normalize = standard, .transform = "log"};
  const nn::Module model = nn::Linear(1, 1).with_signature(
      {.inputs = {state}, .outputs = {state}, .rollout = Signature::Rollout{.time = "time"}});
  const Dataset series(
      TensorMap{{"q", 1 + rand({8})}, {"sample_weight", (arange(8) != 3).to(DType::float32)}});
  const History history = train(model, windows(model, series, 1), optim::Adam(model.parameters()),
                                {.objective = rollout_objective(model, 0.1)});
  EXPECT_TRUE(std::isfinite(history.epochs[0].train_loss));
}

Signature on_a_map() {
  const Signature::Axis y{"y"}, x{"x"};
  constexpr std::int64_t any = Signature::dynamic;
  return {.inputs = {{.name = "sun", .normalize = standard},
                     {.name = "u", .shape = {any, any}, .axes = {y, x}},
                     {.name = "lon",
                      .shape = {any},
                      .units = "degrees_east",
                      .axes = {x},
                      .transform = "angle"},
                     {.name = "lat", .shape = {any}, .axes = {y}}}};
}

TEST(Grids, RepeatEachFieldAlongTheAxesThatItLacks) {
  const Tensor u = reshape(arange(8), {2, 2, 2}).to(DType::float32);
  TensorMap inputs{{"sun", tensor({10.0, 30.0})},
                   {"u", u},
                   {"lon", tensor({0.0, 90.0, 0.0, 90.0}, {2, 2})},
                   {"lat", tensor({5.0, 6.0, 5.0, 6.0}, {2, 2})}};
  const Tensor seen = seen_by(nn::Conv2d(5, 1, 1), on_a_map(), inputs);
  EXPECT_TRUE(holds(seen[1], {1, 1, 1, 1, 4, 5, 6, 7, 0, 1, 0, 1, 1, 0, 1, 0, 5, 5, 6, 6}, 1e-6));

  const nn::Module model = nn::Conv2d(5, 1, 1).with_signature(on_a_map());
  EXPECT_TRUE(fails(
      [&] {
        model.call({inputs["sun"], u, inputs["lon"], ones({2, 1})});
      },
      {"'lat'", "one grid"}));
}

TEST(Grids, RefuseAFieldOfAnotherGrid) {
  const Signature signature{.inputs = {{.name = "t", .shape = {8}, .axes = {{"level"}}},
                                       {.name = "p", .shape = {9}, .axes = {{"interface"}}}}};
  EXPECT_TRUE(
      fails([&] { (void)nn::Conv1d(2, 1, 1).with_signature(signature); }, {"cannot be joined"}));
}

/// A profile, a scalar and a category give the profile's next values and a positive amount.
struct ShapedColumn {
  ShapedColumn() {
    manual_seed(1);
    const Tensor q = exp(randn({64, 4}, DType::float64) - 8),
                 sun = 300 * rand({64}, DType::float64);
    inputs = {{"q", q}, {"sun", sun}, {"land", round(rand({64}, DType::float64))}};
    data = inputs;
    data.set("next", q * exp(unsqueeze(sun, 1) / 3000));
    data.set("rain", square(sun) / 1e6);
    const Signature signature{
        .inputs = {{.name = "q", .shape = {4}, .normalize = standard, .transform = "log"},
                   {.name = "sun", .normalize = standard},
                   {.name = "land", .classes = {"sea", "land"}, .transform = "categories"}},
        .outputs = {{.name = "next",
                     .shape = {4},
                     .normalize = standard,
                     .transform = "log",
                     .increment_of = "q"},
                    {.name = "rain",
                     .normalize = standard,
                     .transform = Config{{"type", "power"}, {"exponent", 0.5}},
                     .lower = 0}}};
    const nn::Module network = nn::Sequential{nn::Conv1d(4, 2, 1), nn::Flatten(), nn::Linear(8, 5)};
    network.to(DType::float64);
    model = network.with_signature(signature);
    train(model, Dataset(data), optim::LBFGS(model.parameters()), {.epochs = 10, .batch_size = 64});
  }

  TensorMap inputs, data;
  nn::Module model;
};

TEST(Increments, AreLearntAndUndoneWithTheTransforms) {
  const ShapedColumn column;
  const Scratch scratch;
  save(column.model, scratch.path("model.safetensors"));
  const Predictor predictor(scratch.path("model.safetensors"));
  const TensorMap results = predictor(column.inputs);
  EXPECT_TRUE(near(results["next"] / column.data["next"], ones({64, 4}, DType::float64), 1e-4));
  EXPECT_TRUE(near(results["rain"], column.data["rain"], 1e-4));
  EXPECT_NEAR(predictor.signature()->outputs[0].shift[0], 0.05, 0.01);
  EXPECT_EQ(predictor.signature()->outputs[1].max[0], max(column.data["rain"]).item<double>());

  // The scalar acts through every level of the grid.
  const Tensor slopes = select(predictor.jacobian(column.inputs), 2, 4);
  EXPECT_TRUE(
      near(slice(slopes, 1, 0, 4) / results["next"] * 3000, ones({64, 4}, DType::float64), 1e-3));
}

#ifdef GLIA_WITH_ONNX
TEST(Transforms, GoIntoAnExport) {
  const Scratch scratch;
  const ShapedColumn column;
  export_onnx(column.model, scratch.path("column.onnx"));
  const Predictor exported(scratch.path("column.onnx"));
  EXPECT_TRUE(
      near(exported(column.inputs)["next"], Predictor(column.model)(column.inputs)["next"], 1e-9));
  TensorMap inputs = column.inputs;
  inputs.set("land", inputs["land"] + 2);
  EXPECT_TRUE(fails([&] { exported(inputs); }, {"'land'", "categories"}));

  Signature map = on_a_map();
  map.outputs = {map.inputs[1]};
  const nn::Module model = nn::Conv2d(5, 1, 1).with_signature(map);
  export_onnx(model, scratch.path("map.onnx"));
  inputs = {
      {"sun", randn({2})}, {"u", randn({2, 3, 5})}, {"lon", randn({2, 5})}, {"lat", randn({2, 3})}};
  EXPECT_TRUE(
      near(Predictor(scratch.path("map.onnx"))(inputs)["u"], Predictor(model)(inputs)["u"], 1e-6));
}
#endif

}  // namespace
}  // namespace glia::test
