#include <glia/glia.hpp>

#include "support/expect.hpp"
#include "support/scratch.hpp"

#include <cmath>

namespace glia::test {
namespace {

using enum Signature::Normalization;

nn::Module fitted(const nn::Module& network, const Signature& signature, const TensorMap& data) {
  nn::Module model = network.with_signature(signature);
  fit_signature(model, Dataset(data));
  return model;
}

/// A model from "x" to "y" that ends in this layer.
nn::Module ending_in(const nn::Module& last, const Tensor& y,
                     Signature::Normalization method = standard) {
  const Signature signature{.inputs = {{"x", {}, standard}}, .outputs = {{"y", {}, method}}};
  return fitted(nn::Sequential{nn::Linear(1, 1), last}, signature,
                {{"x", randn(y.shape())}, {"y", y}});
}

TEST(Fitting, MeasuresEachColumnWhateverItsOffset) {
  const Tensor steps = tensor({0.0, 10.0, 20.0, 30.0}).to(DType::float64);
  const TensorMap inputs{{"time", steps + 1.7e9}, {"speed", steps}}, targets{{"drag", -steps}};
  Signature signature = Signature::of(inputs, targets, standard);
  signature.inputs[1].normalize = minmax;
  const auto found = fitted(nn::Linear(2, 1), signature,
                            {{"drag", -steps}, {"speed", steps}, {"time", inputs["time"]}})
                         .signature();
  EXPECT_EQ(found->inputs[0].shift, std::vector{1.7e9 + 15});
  EXPECT_DOUBLE_EQ(found->inputs[0].scale[0], std::sqrt(125));
  EXPECT_EQ(found->inputs[1].scale, std::vector{30.0});
  EXPECT_EQ(found->outputs[0].min, std::vector{-30.0});
}

TEST(Fitting, TheModuleWorksInTheUnitsOfTheData) {
  const Tensor x = tensor({100.0, 200.0, 300.0});
  const nn::Module model = fitted(nn::Identity(), Signature::of({{"x", x}}, {{"y", x}}, standard),
                                  {{"x", x}, {"y", 2 * x}});
  EXPECT_TRUE(holds(model(tensor({300.0})), {600}, 1e-6));
  EXPECT_TRUE(holds(model.clone()(tensor({300.0})), {600}, 1e-6));
  EXPECT_TRUE(holds(model.without_signature()(tensor({300.0})), {300}));

  fit_signature(model, Dataset(TensorMap{{"x", 10 * x}, {"y", x}}));
  EXPECT_TRUE(holds(model(tensor({300.0})), {600}, 1e-6));
  EXPECT_EQ(model.signature()->inputs[0].max, std::vector{3000.0});
}

TEST(Fitting, ACompiledCallFollowsTheFit) {
  const Tensor x = tensor({1.0, 3.0});
  const nn::Module model =
      nn::Identity().with_signature(Signature::of({{"x", x}}, {{"y", x}}, standard));
  const auto call = compile([&](const Tensor& input) { return model(input); });
  EXPECT_TRUE(holds(call(x), {1, 3}));
  fit_signature(model, Dataset(TensorMap{{"x", x}, {"y", 2 * x}}));
  EXPECT_TRUE(holds(call(x), {2, 6}));
}

TEST(Fitting, AConstantGetsAScaleOnlyFromTraining) {
  const Tensor x = tensor({1.f, 3.f});
  const nn::Module model =
      nn::Linear(1, 1).with_signature(Signature::of({{"x", x}}, {{"y", x}}, standard));
  fit_signature(model, Dataset(TensorMap{{"x", ones({2})}, {"y", full({2}, 5)}}));
  const Dataset varying(TensorMap{{"x", x}, {"y", 2 * x}});
  fit_signature(model, varying);
  EXPECT_TRUE(holds(model(x), {5, 5}));
  EXPECT_TRUE(holds(Predictor(model).in_range(x), {1, 0}));
  train(model, varying, optim::Adam(model.parameters(), {.lr = 0.05}), {.epochs = 300});
  EXPECT_TRUE(holds(model(x), {2, 6}, 1e-3));
}

TEST(Fitting, RefusesToChangeWhatATrainedNetworkPredicts) {
  const Tensor x = tensor({100.f, 300.f}, {2, 1});
  const nn::Linear network(1, 1);
  optim::SGD(network.parameters(), {.lr = 1e-6}).minimize([&] { return mse_loss(network(x), x); });
  const Dataset data(TensorMap{{"x", x}, {"y", x}});
  const Signature normalized = Signature::of({{"x", x}}, {{"y", x}}, standard);
  EXPECT_TRUE(fails([&] { fit_signature(network.with_signature(normalized), data); },
                    {"trained without this normalisation", "clone()"}));
  EXPECT_NO_THROW(fit_signature(network.clone().with_signature(normalized), data));
  const nn::Module named = network.with_signature(Signature::of({{"x", x}}, {{"y", x}}));
  fit_signature(named, data);
  EXPECT_TRUE(test::near(named(x), network(x)));
}

TEST(Fitting, AnIndexThatTrainingNeverHadIsOutOfRange) {
  const auto samples = [](const std::vector<std::int64_t>& ids) {
    return TensorMap{{"id", tensor(ids)}, {"y", ones({std::ssize(ids)})}};
  };
  const nn::Module model =
      nn::Embedding(6, 1).with_signature(Signature::of({{"id", arange(2)}}, {{"y", ones({2})}}));
  fit_signature(model, Dataset(samples({0, 2, 4})));
  const Predictor predictor(model);
  EXPECT_TRUE(holds(predictor.in_range(arange(6)), {1, 0, 1, 0, 1, 0}));
  train(model, Dataset(samples({3})), optim::SGD(model.parameters(), {.lr = 0.1}), {.epochs = 1});
  EXPECT_TRUE(holds(predictor.in_range(arange(6)), {1, 0, 1, 1, 1, 0}));
  EXPECT_EQ(Signature::from_config(model.signature()->to_config()).inputs[0].unseen,
            (std::vector<std::int64_t>{1, 5}));
}

TEST(Fitting, TheBoundsOfTheLastLayerHoldInTheUnitsOfTheData) {
  const Tensor y = tensor({0.05, 0.5, 0.95}), far = tensor({-1e4, 1e4});
  const nn::Module squares = nn::Lambda([](const Tensor& x) { return x * x; });
  const nn::Module scaled = nn::Sequential{nn::Softplus(), nn::ScaleShift(1, {.shift = false})};
  const nn::Module solved = nn::Lambda([](const Tensor& x) {
    return softplus(fixed_point([&](const Tensor& z) { return x + sin(z) / 2; }, x));
  });
  const nn::Module branched = nn::Lambda([](const Tensor& x) {
    return cond(
        sum(x) > 0, [&] { return softplus(x); }, [&] { return relu(x); });
  });
  for (const nn::Module& last :
       std::vector<nn::Module>{nn::Softplus(), nn::ReLU(), squares, scaled, solved, branched}) {
    EXPECT_EQ(ending_in(last, 1e-6 * y).signature()->outputs[0].shift, std::vector{0.0});
    EXPECT_LT(ending_in(last, 1e-6 * y).signature()->outputs[0].scale[0], 1e-6);
  }
  const auto ends = [&](const nn::Module& model) {
    return stack({min(model(far)), max(model(far))});
  };
  EXPECT_TRUE(holds(ends(ending_in(nn::Sigmoid(), y)), {0, 1}, 1e-6));
  EXPECT_TRUE(holds(ends(ending_in(nn::Tanh(), y)), {-1, 1}, 1e-6));
  EXPECT_TRUE(holds(ends(ending_in(nn::Sigmoid(), 100 * y, minmax)), {5, 95}, 1e-6));
  EXPECT_TRUE(fails([&] { ending_in(nn::Sigmoid(), 100 * y); }, {"0 to 1", "'y'", "5 to 95"}));
  EXPECT_TRUE(fails([&] { ending_in(nn::Softplus(), -y); }, {"last layer", "'y'"}));
}

TEST(Fitting, TargetsBeyondTheReachOfTheLastLayerAreRefused) {
  const Tensor y = tensor({-1.0, 0.0, 1.0});
  EXPECT_TRUE(fails([&] { ending_in(nn::Tanh(), 30 * y); }, {"-1 to 1", "-30 to 30"}));
  EXPECT_EQ(ending_in(nn::Tanh(), 30 * y, minmax).signature()->outputs[0].scale, std::vector{60.0});
  const nn::Sequential stretched{nn::Tanh(), nn::ScaleShift(1, {.shift = false})};
  EXPECT_EQ(ending_in(stretched, 100 + 30 * y).signature()->outputs[0].shift, std::vector{100.0});
  const nn::Module model = ending_in(nn::Sigmoid(), 10 + 5 * y, minmax);
  EXPECT_TRUE(
      fails([&] { fit_signature(model, Dataset(y, 30 + 5 * y)); }, {"5 to 15", "25 to 35"}));
}

TEST(Fitting, TheLossCountsErrorsAgainstTheSpread) {
  const Tensor y = 1e-6 * tensor({1.0, 3.0});
  const Batch batch{{"x", tensor({0.0, 1.0})}, {"y", y}};
  const auto expect_loss = [&](const nn::Module& model) {
    const Tensor errors = flatten(Predictor(model)(batch["x"])) - y;
    const auto expected = mean(square(errors / 1e-6)).item<double>();
    EXPECT_NEAR(Trainer(model).evaluate(batch).loss / expected, 1, 1e-4);
  };
  for (const nn::Module& last :
       std::vector<nn::Module>{nn::Identity(), nn::Softplus(), nn::Sigmoid()}) {
    const nn::Module model = ending_in(last, y);
    expect_loss(model);
#ifdef GLIA_WITH_ONNX
    const Scratch folder;
    export_onnx(model, folder.path("model.onnx"));
    expect_loss(load_model(folder.path("model.onnx")));
#endif
  }
}

TEST(Fitting, APositionWithoutAnyTargetIsPredictedAsMissing) {
  const Tensor x = tensor({0.0, 1.0}), whole = tensor({1.0, 7.0, 2.0, 8.0}, {2, 2});
  Signature signature = Signature::of({{"x", x}}, {{"y", whole}}, standard);
  signature.missing = Signature::Missing::mask;
  const nn::Module model =
      fitted(nn::Linear(1, 2), signature, {{"x", x}, {"y", where(whole < 5, whole, NAN)}});
  EXPECT_TRUE(holds(isnan(model(x)), {0, 1, 0, 1}));
  EXPECT_TRUE(holds(isnan(Predictor(model)(x)), {0, 1, 0, 1}));
  fit_signature(model, Dataset(x, whole));
  EXPECT_TRUE(holds(isnan(model(x)), {0, 1, 0, 1}));
  Trainer(model).step({{"x", x}, {"y", whole}});
  EXPECT_TRUE(holds(isnan(model(x)), {0, 0, 0, 0}));
}

TEST(Fitting, SkipsMaskedTargetsAndKeepsAGivenTransform) {
  const Tensor x = tensor({1.0, 2.0, 3.0, 4.0}), y = tensor({1.0, -99999.0, 3.0, 1e9});
  Signature signature = Signature::of({{"x", x}}, {{"y", y}}, standard);
  signature.inputs[0].shift = {105};
  signature.inputs[0].scale = {3};
  const auto found =
      fitted(nn::Linear(1, 1), signature,
             {{"x", x}, {"y", y}, {"mask", y > 0}, {"sample_weight", tensor({1.0, 1.0, 1.0, 0.0})}})
          .signature();
  EXPECT_EQ(found->outputs[0].shift, std::vector{2.0});
  EXPECT_EQ(found->inputs[0].shift, std::vector{105.0});
}

TEST(Fitting, WholeNumbersAreRealsForALayerThatTakesThose) {
  const Tensor year = tensor({1990, 2010}), count = tensor({0, 34});
  const nn::Module model =
      fitted(nn::Linear(1, 1), Signature::of({{"year", year}}, {{"count", count}}, standard),
             {{"year", year}, {"count", count}});
  EXPECT_EQ(model.signature()->inputs[0].shift, std::vector{2000.0});
  EXPECT_EQ(model.signature()->outputs[0].shift, std::vector{17.0});
}

TEST(Fitting, ACallKeepsTheNetworksShapeAndTheTargetsPrecision) {
  const Tensor x = tensor({0.0F, 30.0F}), time = x.to(DType::float64) + 1.7e9;
  const nn::Module network = nn::Sequential{nn::Flatten(0), nn::Identity()};
  const nn::Module model = fitted(network, Signature::of({{"x", x}}, {{"time", time}}, standard),
                                  {{"x", x}, {"time", time}});
  EXPECT_TRUE(near(model(x) - 1.7e9, x.to(DType::float64), 1e-6));
}

TEST(Fitting, OnePortHasTheFieldsInTheirOrder) {
  const Signature signature{.inputs = {{"a"}, {"b"}}, .input_ports = {{{"b", "a"}}}};
  EXPECT_TRUE(fails([&] { (void)nn::Linear(2, 1).with_signature(signature); }, {"'b', 'a'"}));
}

TEST(Fitting, AnAxisWhoseScaleChangesGetsItsOwnStatistics) {
  const Tensor noise = randn({64, 3}, DType::float64),
               humidity = noise * tensor({1e-2, 1e-5, 1e-8});
  const Signature::Field profile{.shape = {3}, .normalize = standard, .axes = {{"level"}}};
  Signature signature{.inputs = {profile, profile}, .outputs = {profile}};
  signature.inputs[0].name = "q";
  signature.inputs[1].name = "t";
  signature.outputs[0].name = "dq";
  const TensorMap data{{"q", humidity}, {"t", 280 + noise}, {"dq", humidity}};
  auto found = fitted(nn::Conv1d(2, 1, 1), signature, data).signature();
  ASSERT_EQ(found->inputs[0].scale.size(), 3);
  EXPECT_NEAR(found->inputs[0].scale[2], 1e-8, 5e-9);
  EXPECT_EQ(found->inputs[1].scale.size(), 1);
  EXPECT_EQ(found->outputs[0].scale.size(), 3);

  signature.inputs[0].per = Axes();
  signature.inputs[1].per = Axes{0};
  found = fitted(nn::Conv1d(2, 1, 1), signature, data).signature();
  EXPECT_EQ(found->inputs[0].scale.size(), 1);
  EXPECT_EQ(found->inputs[1].scale.size(), 3);
}

TEST(Fitting, ConstantsStayConstant) {
  const Tensor x = tensor(std::vector{0.3, 0.1 + 0.2}, {2});
  const Tensor y = tensor({0.0, 1e-8, 0.0, 3e-8}, {2, 2});
  const nn::Module model = fitted(nn::Linear(1, 2), Signature::of({{"x", x}}, {{"y", y}}, standard),
                                  {{"x", x}, {"y", y}});
  const Tensor predicted = model(x.to(DType::float32));
  EXPECT_TRUE(near(predicted, model(x).to(DType::float32)));
  EXPECT_TRUE(holds(select(predicted, 1, 0), {0, 0}));
}

TEST(Fitting, IndicesAreLeftAlone) {
  const Tensor ids = tensor({0, 5, 9}), y = randn({3, 2});
  const nn::Embedding table(10, 2);
  Signature signature = Signature::of({{"id", ids}}, {{"y", y}}, standard);
  signature.outputs[0].normalize = none;
  const nn::Module model = fitted(table, signature, {{"id", ids}, {"y", y}});
  EXPECT_TRUE(near(flatten(model(ids)), flatten(table(ids))));
  EXPECT_TRUE(fails(
      [&] {
        fitted(table, signature, {{"id", ids + 1}, {"y", y}});
      },
      {"sample 2", "'id'", "0 to 9"}));
}

TEST(Fitting, DynamicAxesArePooled) {
  const Signature::Field field{"u", {2, Signature::dynamic}, standard};
  const Tensor u = tensor({1.0, 3.0, 10.0, 30.0}, {1, 2, 2});
  const nn::Module model =
      fitted(nn::Conv1d(2, 2, 1), {{field}, {field}}, {{"u", u}, {"target.u", u}});
  EXPECT_EQ(model.signature()->inputs[0].shift, (std::vector{2.0, 20.0}));
  EXPECT_EQ(model(ones({4, 2, 7})).shape(), Shape({4, 2, 7}));
}

TEST(Fitting, GapsAreSkippedOrRefused) {
  const Tensor whole = tensor({1.0, 2.0, 3.0}), gappy = tensor({1.0, std::nan(""), 3.0});
  const Signature signature = Signature::of({{"x", whole}}, {{"y", whole}}, standard);
  const auto fit = [&](const TensorMap& data) { return fitted(nn::Linear(1, 1), signature, data); };
  EXPECT_EQ(fit({{"x", whole}, {"y", gappy}}).signature()->outputs[0].scale, std::vector{1.0});
  EXPECT_TRUE(fails([&] { fit({{"x", gappy}, {"y", whole}}); }, {"sample 1", "'x'"}));
  EXPECT_TRUE(fails([&] { fit({{"x", whole}}); }, {"no value", "'y'"}));
  EXPECT_TRUE(fails([&] { fit({{"X", whole}, {"y", whole}}); }, {"'x'", "'X'"}));
}

TEST(Fitting, ALossOnLogitsIsRefusedAfterProbabilities) {
  const auto sign = [](const nn::Module& last, std::int64_t width, const char* loss) {
    return nn::Sequential{nn::Linear(2, width), last}.with_signature(
        {.inputs = {{"x", {2}}}, .outputs = {{.name = "y", .loss = loss}}});
  };
  EXPECT_TRUE(fails([&] { sign(nn::Softmax(), 3, "cross_entropy"); }, {"logits", "softmax"}));
  EXPECT_TRUE(
      fails([&] { sign(nn::Sigmoid(), 1, "binary_cross_entropy_with_logits"); }, {"logits"}));
  const nn::Lambda by_hand([](const Tensor& x) { return exp(x) / sum(exp(x), {1}, true); });
  EXPECT_TRUE(fails([&] { sign(by_hand, 3, "cross_entropy"); }, {"logits"}));
  EXPECT_NO_THROW(sign(nn::LogSoftmax(), 3, "cross_entropy"));
}

}  // namespace
}  // namespace glia::test
