// Bounds, laws and the losses of each target.
#include <glia/glia.hpp>

#include "support/expect.hpp"

#include <cmath>

namespace glia::test {
namespace {

using Fields = std::vector<Signature::Field>;
using Laws = std::vector<Signature::Law>;

/// Its network gives the input "raw" as it is, so that a test chooses what the constraints get.
nn::Module passing_on(const Fields& outputs, const Laws& laws, Fields given = {}) {
  std::int64_t width = 0;
  for (const Signature::Field& field : outputs) width += field.shape.numel();
  given.insert(given.begin(), {"raw", {width}});
  Signature signature{.inputs = given, .outputs = outputs, .laws = laws};
  signature.input_ports.emplace_back();
  for (const Signature::Field& field : given) signature.input_ports[0].fields.push_back(field.name);
  return nn::Lambda([width](const Tensor& x) { return slice(x, 1, 0, width); })
      .with_signature(signature);
}

Tensor row(const std::vector<double>& values) { return tensor(values, {1, std::ssize(values)}); }

TEST(Laws, MoveOnlyTheFreeOutputsAndKeepTheBounds) {
  const Predictor column(passing_on({{"dq", {2}}, {.name = "rain", .lower = 0}},
                                    {{"water", "sum(dq * dp) / 10 + rain = evaporation"}},
                                    {{"dp", {2}}, {"evaporation"}}));
  // The slopes are 1 and 2, and the residuals 5 and -5.
  EXPECT_TRUE(holds(column(row({1, 3, -7, 10, 20, 2})), {0, 1, 0}, 1e-14));
  EXPECT_TRUE(holds(column(row({1, 3, 1, 10, 20, 13})), {2, 5, 1}, 1e-14));
  EXPECT_TRUE(std::isnan(column(row({1, 3, 1, 10, 20, NAN}))[0][0].item<double>()));
}

TEST(Laws, HoldTogetherAndPassGradients) {
  const nn::Module model = passing_on({{"a", {3}}, {"b", {3}}},
                                      {{"first", "sum(a * w) = 2 * total"},
                                       {"second", "mean((a - b) * w) = -total"},
                                       {"twice", "sum(w * a) / 2 - total = 0"}},
                                      {{"w", {3}}, {"total"}});
  const Tensor x = 1 + rand({5, 10}, DType::float64), y = Predictor(model)(x);
  const Tensor a = slice(y, 1, 0, 3), b = slice(y, 1, 3, 6), w = slice(x, 1, 6, 9);
  EXPECT_TRUE(near(sum(a * w, 1), 2 * select(x, 1, 9), 1e-13));
  EXPECT_TRUE(near(mean((b - a) * w, 1), select(x, 1, 9), 1e-13));
  const Tensor change = randn({5, 10}, DType::float64);
  EXPECT_TRUE(near(
      squeeze(matmul(Predictor(model).jacobian(x), unsqueeze(change, 2)), 2),
      (Predictor(model)(x + 1e-2 * change) - Predictor(model)(x - 1e-2 * change)) / 2e-2, 5e-3));
}

TEST(Laws, RescaleOutputsThatAllHaveBounds) {
  const Predictor tracer(passing_on({{.name = "q", .shape = {3}, .lower = 0}},
                                    {{"mass", "sum(q) = total"}}, {{"total"}}));
  EXPECT_TRUE(holds(tracer(row({-1, 1, 3, 2})), {0, 0.5, 1.5}, 1e-14));
  EXPECT_TRUE(holds(tracer(row({-1, 1, 3, 6})), {0, 1.5, 4.5}, 1e-14));
  EXPECT_TRUE(holds(tracer(row({-1, -1, -1, 6})), {2, 2, 2}, 1e-14));
  EXPECT_TRUE(fails([&] { tracer(row({1, 1, 1, -1})); }, {"'mass'", "bounds"}));

  const Signature::Field share{.name = "ice", .shape = {2}, .lower = 0, .upper = 1};
  Signature::Field other = share;
  other.name = "sea ice";
  const Predictor cover(passing_on({share, other}, {{"cover", "ice + `sea ice` = 1"}}));
  EXPECT_TRUE(holds(cover(row({2, 0.5, 0.25, 0})), {0.8, 2.0 / 3, 0.2, 1.0 / 3}, 1e-14));
}

TEST(Laws, AreRefusedWithTheCause) {
  const auto refused = [](const std::string& equation, const std::string& cause) {
    return fails(
        [&] {
          passing_on({{"dq", {2}}, {"rain"}}, {{"water", equation}}, {{"dp", {3}}, {"e"}});
        },
        {"'water'", cause});
  };
  EXPECT_TRUE(refused("rain * rain = e", "not linear"));
  EXPECT_TRUE(refused("e / rain = 1", "not linear"));
  EXPECT_TRUE(refused("rain + dq = e", "needs a sum"));
  EXPECT_TRUE(refused("dq + rain = e", "sum(...) missing"));
  EXPECT_TRUE(refused("sum(dq * dp) = e", "'dp'"));
  EXPECT_TRUE(refused("sum(dq - e) = 0", "differ in their axes"));
  EXPECT_TRUE(refused("rian = e", "'rain'"));
  EXPECT_TRUE(refused("rain e", "expected '='"));
  EXPECT_TRUE(refused("rain = e / (1 + e)", "divides by a sum"));
  EXPECT_TRUE(refused("e = 1", "none of the model's targets"));
  EXPECT_TRUE(
      fails([] { passing_on({{.name = "y", .lower = 1, .upper = 0}}, {}); }, {"no value of 'y'"}));
}

TEST(Laws, AreHeldAgainstTheTrainingData) {
  const Tensor a = 1 + rand({50});
  const auto fit = [&](const Laws& laws, std::optional<double> upper = {}) {
    fit_signature(passing_on({{.name = "a", .upper = upper}, {"b"}}, laws, {{"e"}}),
                  Dataset(TensorMap{{"raw", rand({50, 2})}, {"e", 3 * a}, {"a", a}, {"b", 2 * a}}));
  };
  fit({{"sum", "a + b = e"}}, 2);
  EXPECT_TRUE(fails([&] { fit({{"sum", "a - b = e"}}); }, {"contradict the law 'sum'"}));
  EXPECT_TRUE(fails(
      [&] {
        fit({{"sum", "a + b = e"}, {"more", "a + b = 1.01 * e"}});
      },
      {"sample 0", "'more'"}));
  EXPECT_TRUE(fails(
      [&] {
        fit({{"sum", "1.495 * b - a / 100 = e"}});
      },
      {"term with 'a'", "-1 times"}));
  EXPECT_TRUE(fails([&] { fit({}, 1); }, {"upper bound of 'a'"}));
}

TEST(TargetLosses, HaveWeightsAndPenalties) {
  const nn::Module model = passing_on({{.name = "a", .shape = {2}, .loss = "relative_l2"},
                                       {.name = "b", .loss = "l1", .weight = 10},
                                       {.name = "c", .lower = 0}},
                                      {{"balance", "b + c = 1", 4}});
  Batch batch{
      {"raw", row({3, 3, 5, -2})}, {"a", row({3, 4})}, {"b", tensor({3.0})}, {"c", tensor({0.0})}};
  TensorMap predictions;
  const TensorMap terms = loss_terms(model, batch, &predictions);
  // A prediction beyond a bound is right where the target is on that bound.
  EXPECT_TRUE(holds(terms["output"], {(0.2 + 0.2 + 20 + 0) / 4}, 1e-6));
  EXPECT_TRUE(holds(terms["balance"], {4 * 16.0 / 2}, 1e-6));
  EXPECT_TRUE(holds(predictions["c"], {0}));
  batch.set("c", tensor({1.0}));
  batch.set("mask", row({1, 0, 1, 1}) > 0);
  EXPECT_TRUE(holds(loss_terms(model, batch)["output"], {(0 + 20 + 9) / 3.0}, 1e-6));
}

TEST(TargetLosses, LearnSpreadsAndQuantiles) {
  manual_seed(2);
  const Tensor x = round(rand({2000})), y = 100 + 10 * x + (1 + 2 * x) * randn({2000});
  constexpr auto standard = Signature::Normalization::standard;
  const Signature signature{
      .inputs = {{"x", {}, standard}},
      .outputs = {
          {.name = "a", .normalize = standard, .loss = "gaussian_nll"},
          {.name = "b", .normalize = standard, .loss = "crps"},
          {.name = "c",
           .normalize = standard,
           .loss = Config{{"type", "quantiles"}, {"levels", Config::list({0.975, 0.16})}}}}};
  const nn::Module model = nn::Linear(1, 7).with_signature(signature);
  train(model, Dataset(TensorMap{{"x", x}, {"a", y}, {"b", y}, {"c", y}}),
        optim::Adam(model.parameters(), {.lr = 0.05}),
        {.epochs = 300, .batch_size = 2000, .schedule = optim::Schedule::cosine(300)});
  const TensorMap results = Predictor(model)({{"x", tensor({0.0, 1.0})}});
  const Tensor middle = tensor(std::vector{100.0, 110.0}),
               deviation = tensor(std::vector{1.0, 3.0});
  for (const auto& [name, z] :
       {std::pair("a", 0.0), {"b", 0}, {"c", 0}, {"c_q16", -1}, {"c_q97.5", 1.96}})
    EXPECT_TRUE(holds((results[name] - middle) / deviation - z, {0, 0}, 0.2)) << name;
  for (const char* name : {"a_spread", "b_spread"})
    EXPECT_TRUE(holds(results[name] / deviation, {1, 1}, 0.04)) << name;
  const TensorMap far = Predictor(model)({{"x", tensor({-50.0})}});
  EXPECT_TRUE(logical_and(far["c_q16"] <= far["c"], far["c"] <= far["c_q97.5"]).item<bool>());
  EXPECT_TRUE(fails(
      [&] {
        Trainer(model, {.loss = nn::Loss::mse()}).step({{"x", x}, {"a", y}, {"b", y}, {"c", y}});
      },
      {"spread"}));
}

TEST(TargetLosses, HaveTheirKnownValues) {
  const Tensor zero = zeros({1}), one = ones({1});
  EXPECT_TRUE(holds(crps_loss(zero, zero, 2 * one), {2 * 0.23369497725510913}, 1e-6));
  EXPECT_TRUE(holds(crps_loss(zero, one, one), {0.6024413576276163}, 1e-6));
  EXPECT_TRUE(holds(crps_loss(zero, -one, zero), {1}));
  EXPECT_TRUE(holds(gaussian_nll_loss(zero, one, 4 * one), {std::log(2) + 0.125}, 1e-6));
  EXPECT_TRUE(
      holds(quantile_loss(zeros({2}, DType::float64), tensor({1.0, -3.0}), 0.9), {0.6}, 1e-6));
  EXPECT_TRUE(
      holds(nn::Loss::quantiles({0.9})(row({1, 2}), zero.to(DType::float64)), {0.35}, 1e-12));
  EXPECT_TRUE(fails([&] { relative_l2_loss(one, zero); }, {"0 throughout"}));
}

}  // namespace
}  // namespace glia::test
