#include "evaluation/breakdown.hpp"
#include "jobs.hpp"

#include <cmath>
#include <numbers>

namespace glia::test {
namespace {

/// Its models give back their inputs, so the files say what is predicted.
class EvaluationTest : public JobTest {
 protected:
  static Predictor echo(Signature signature) {
    return Predictor(nn::Identity().with_signature(std::move(signature)));
  }

  Config evaluate_table(const std::string& text, const EvaluationOptions& options = {},
                        Signature signature = {{{"x"}}, {{"y"}}}) const {
    return evaluate_files(echo(std::move(signature)), {scratch.write("t.csv", text)}, options);
  }

  static std::vector<double> level_means() { return {1e9, 2e9, 3e9}; }

  /// Profiles on a grid, whose mean changes far more with the level than with anything else.
  void write_grid() {
    const Generator generator(1);
    const Tensor noise = generator.normal({4, 3, 2, 5}, DType::float64);
    const Tensor means = reshape(tensor(level_means()), {3, 1, 1});
    truth = means + noise;
    // In steps that a float32 network keeps.
    guess = means + floor(64 * noise + 32 * generator.normal(noise.shape(), DType::float64)) / 64;
    const Names all{"time", "level", "lat", "lon"};
    write_netcdf(
        grid,
        {{"x", guess, all},
         {"y", truth, all, {{"units", "K"}}},
         {"time", tensor({0.0, 1.0, 366.0, 367.0}), {"time"}, {{"units", "days since 2000-01-01"}}},
         {"level", tensor({200.0, 500.0, 850.0}), {"level"}, {{"units", "hPa"}}},
         {"lat", tensor({0.0, 60.0}), {"lat"}, {{"units", "degrees_north"}}},
         {"lon", arange(5).to(DType::float64), {"lon"}}});
  }

  static Predictor echo_of_grid(const Shape& shape, const Names& sample_dims) {
    const Signature::Field x{.name = "x",
                             .shape = shape,
                             .normalize = Signature::Normalization::standard,
                             .sample_dims = sample_dims,
                             .per = Axes{0},
                             .shift = level_means(),
                             .scale = {1, 1, 1}};
    Signature::Field y = x;
    y.name = "y";
    return echo({{x}, {y}});
  }

  const std::string grid = scratch.path("grid.nc");
  Tensor truth, guess;
};

/// R² is of the means over the axes `samples`.
void expect_scores(const Config& scores, const Tensor& guess, const Tensor& truth, Tensor weight,
                   const Axes& samples) {
  weight = broadcast_to(weight, truth.shape());
  const auto average = [&](const Tensor& x) {
    return (sum(weight * x) / sum(weight)).item<double>();
  };
  const Tensor error = guess - truth;
  const Tensor means = sum(weight * truth, samples, true) / sum(weight, samples, true);
  const double mse = average(square(error)), variance = average(square(truth - means));
  EXPECT_EQ(scores.get<std::int64_t>("count"), truth.numel());
  EXPECT_NEAR(scores.get<double>("rmse"), std::sqrt(mse), 1e-12);
  EXPECT_NEAR(scores.get<double>("mae"), average(abs(error)), 1e-12);
  EXPECT_NEAR(scores.get<double>("bias"), average(error), 1e-12);
  EXPECT_NEAR(scores.get<double>("baseline_rmse"), std::sqrt(variance), 1e-6);
  EXPECT_NEAR(scores.get<double>("r2"), 1 - mse / variance, 1e-5);
}

TEST_F(EvaluationTest, ScoresATableWithoutWhatIsMissing) {
  const Config result = evaluate_table("x,y\n2,1\n2,3\n9,5\n7,\n,100\n");
  const Config& y = result["variables"]["y"];
  expect_scores(y, tensor({2.0, 2.0, 9.0}), tensor({1.0, 3.0, 5.0}), tensor({1.0}), {0});
  EXPECT_EQ(y.get<int>("missing"), 1);
  EXPECT_EQ(result["data"].get<int>("dropped"), 1);
  EXPECT_EQ(result["data"].get<int>("samples"), 4);
  EXPECT_TRUE(mentions(format_evaluation(result), "without 1 that lack an input"));
}

TEST_F(EvaluationTest, GroupsAndWeighsByColumns) {
  const std::string table = "x,y,w,site\n2,1,3,b\n2,3,1,a\n9,5,2,b\n4,4,5,a\n";
  const Config y = evaluate_table(table, {.by = {"site"}, .weight = "w"})["variables"]["y"];
  const std::vector<Config>& rows = y["by"]["site"].items();
  ASSERT_EQ(rows.size(), 2);
  EXPECT_EQ(rows[1]["at"], Config("b"));
  expect_scores(rows[1], tensor({2.0, 9.0}), tensor({1.0, 5.0}), tensor({3.0, 2.0}), {0});
  const Config chosen = evaluate_table(table, {.weight = "w", .where = {"site=b"}});
  EXPECT_EQ(chosen["variables"]["y"]["r2"], rows[1]["r2"]);
  EXPECT_TRUE(fails([&] { evaluate_table(table, {.by = {"sight"}}); }, {"t.csv", "'sight'"}));
  EXPECT_TRUE(fails([&] { evaluate_table(table, {.where = {"w=7..9"}}); }, {"'w'"}));
  EXPECT_TRUE(fails([&] { evaluate_table(table, {.where = {"w"}}); }, {"NAME="}));
  EXPECT_TRUE(fails([&] { evaluate_table(table, {.steps = 2}); }, {"rollout"}));
}

TEST_F(EvaluationTest, GivesNullForAFigureThatIsNotDefined) {
  const Config result = evaluate_table("x,y\n1,0.1\n2,0.1\n3,0.1\n");
  EXPECT_EQ(result["variables"]["y"].get<double>("baseline_rmse"), 0);
  EXPECT_TRUE(mentions(to_json(result), R"("r2":null)"));
}

TEST_F(EvaluationTest, DoesNotPassOverPredictionsThatAreNaN) {
  const nn::Module root = nn::Lambda([](const Tensor& x) { return sqrt(x); });
  const Config result = evaluate_files(Predictor(root.with_signature({{{"x"}}, {{"y"}}})),
                                       {scratch.write("t.csv", "x,y\n4,2\n-1,1\n")});
  EXPECT_EQ(result["variables"]["y"]["rmse"], Config());
  EXPECT_TRUE(mentions(format_evaluation(result), "NaN or infinite"));
}

TEST_F(EvaluationTest, LeavesOutWhatALawCannotGiveWithoutAnInput) {
  const Signature signature{.inputs = {{"x"}},
                            .outputs = {{"y"}},
                            .missing = Signature::Missing::mask,
                            .laws = {{"twice", "y = 2 * x"}}};
  const Config y = evaluate_table("x,y\n1,2\n,5\n3,6\n", {}, signature)["variables"]["y"];
  EXPECT_EQ(y.get<int>("unpredicted"), 1);
  EXPECT_NEAR(y.get<double>("rmse"), 0, 1e-12);
}

TEST_F(EvaluationTest, LeavesOutWhatALawCannotGiveWithoutAForcing) {
  Signature signature{.inputs = {{"u"}, {"f"}},
                      .outputs = {{"u"}, {"y"}},
                      .missing = Signature::Missing::mask,
                      .laws = {{"twice", "y = 2 * f"}}};
  signature.rollout = {.time = "t", .step = 1};
  const std::string table = "t,u,f,y\n0,1,3,6\n1,1,,6\n2,1,3,6\n3,1,3,6\n";
  const Config y = evaluate_table(table, {.steps = 2}, signature)["variables"]["y"];
  EXPECT_EQ(y.get<int>("unpredicted"), 2);
  EXPECT_NEAR(y.get<double>("rmse"), 0, 1e-6);
}

TEST_F(EvaluationTest, LeavesOutASampleThatLacksAWholeInput) {
  const Signature signature{
      .inputs = {{"x", {2}}}, .outputs = {{"y", {2}}}, .missing = Signature::Missing::mask};
  const Names files{scratch.path("x.npy"), scratch.path("y.npy")};
  write_npy(files[0], reshape(tensor({NAN, NAN, NAN, 1.0F, 1.0F, 1.0F}), {3, 2}));
  write_npy(files[1], ones({3, 2}));
  const Config result = evaluate_files(echo(signature), files);
  EXPECT_EQ(result["data"].get<int>("dropped"), 1);
  EXPECT_EQ(result["variables"]["y"].get<int>("count"), 4);
}

TEST_F(EvaluationTest, LeavesGapsInACoordinateBlank) {
  const std::vector<double> places{21, 23, 25, 331, 333, 335};
  const evaluation::Dimension axis{{"lon"}, [&](auto& /*place*/) { return tensor(places); }, true};
  evaluation::ScoreMap map{{axis}, {axis}};
  map.choose_edges(256, {});
  EXPECT_EQ(map.across.edges, (std::vector<double>{20, 22, 24, 26, 330, 332, 334, 336}));
  EXPECT_EQ(evaluation::covered_steps({0, 1, 5, 12}, false), (std::vector<double>{1, 1, 1}));
  EXPECT_EQ(evaluation::covered_steps({0, 10, 30, 80}, true), (std::vector<double>{10, 20, 50}));

  const std::string path = scratch.path("report.html");
  evaluate_table("x,y,at\n1,2,1\n1,2,2\n1,2,50\n1,2,51\n", {.by = {"at"}, .report = path});
  const std::string html = contents(path);
  const std::size_t start = html.find("<path d=", html.find("Error by at"));
  const std::string line = html.substr(start, html.find("fill", start) - start);
  EXPECT_EQ(std::ranges::count(line, 'M'), 2);
}

TEST_F(EvaluationTest, SpeaksOnlyOfTheScoredPart) {
  scratch.write("data.csv", "a,y\n1,1\n2,\n3,2\n4,5\n5,3\n6,4\n");
  run({"data.missing=drop", "validation.where={a=[5,6]}"}, "run");
  const Config result = evaluate_files(scratch.path("run"));
  EXPECT_FALSE(result["data"].contains("dropped"));
  EXPECT_FALSE(mentions(format_evaluation(result), "dropped"));
  EXPECT_TRUE(fails([&] { evaluate_files(scratch.path("run"), {}, {.where = {"a=1..3"}}); },
                    {"no sample in the validation part"}));
}

#ifdef GLIA_WITH_HDF5
TEST_F(EvaluationTest, TakesTheMeanOfEachLevelAlongAnyDimension) {
  write_grid();
  const Tensor weight = unsqueeze(tensor({1.0, 0.5}), 1);
  const EvaluationOptions options{.by = {"level", "lat", "time"}, .weight = "cos(lat)"};
  for (const bool are_columns : {true, false}) {
    const Predictor model =
        are_columns ? echo_of_grid({3}, {"lon", "time", "lat"}) : echo_of_grid({3, 2, 5}, {"time"});
    const Axes samples = are_columns ? Axes{0, 2, 3} : Axes{0};
    const Config y = evaluate_files(model, {grid}, options)["variables"]["y"];
    const auto expect_row = [&](const char* name, std::int64_t axis, const Tensor& own_weight) {
      expect_scores(y["by"][name].items()[1], slice(guess, axis, 1, 2), slice(truth, axis, 1, 2),
                    own_weight, samples);
    };
    expect_scores(y, guess, truth, weight, samples);
    expect_row("level", 1, weight);
    expect_row("lat", 2, tensor({0.5}));
    if (are_columns) expect_row("time", 0, weight);
    EXPECT_EQ(y["by"]["time"].items()[1]["r2"] == Config(), !are_columns);
    EXPECT_EQ(y["by"]["time"].items()[2]["at"], Config("2001-01-01"));
    EXPECT_EQ(y["units"], Config("K"));
    expect_scores(evaluate_files(model, {grid}, {.where = {"time=2001"}})["variables"]["y"],
                  slice(guess, 0, 2, 4), slice(truth, 0, 2, 4), tensor({1.0}), samples);
  }
}

TEST_F(EvaluationTest, ScoresEachTileAtItsOwnCoordinates) {
  Names files;
  for (const double south : {0.0, 20.0}) {
    const Names all{"time", "lat"};
    files.push_back(scratch.path(fmt::format("tile{}.nc", files.size())));
    write_netcdf(files.back(),
                 {{"x", full({3, 2}, south), all},
                  {"y", zeros({3, 2}), all},
                  {"lat", tensor({south, south + 10}), {"lat"}, {{"units", "degrees_north"}}}});
  }
  const Config result = evaluate_files(echo({{{"x", {2}}}, {{"y", {2}}}}), files,
                                       {.by = {"lat"}, .report = scratch.path("report.html")});
  const std::vector<Config>& rows = result["variables"]["y"]["by"]["lat"].items();
  ASSERT_EQ(rows.size(), 4);
  EXPECT_EQ(rows[1].get<double>("bias"), 0);
  EXPECT_EQ(rows[3]["at"], Config(30));
  EXPECT_EQ(rows[3].get<double>("bias"), 20);
}

TEST_F(EvaluationTest, ReportsProfilesAndMapsOfColumns) {
  write_grid();
  const std::string path = scratch.path("report.html");
  evaluate_files(echo_of_grid({3}, {"time", "lat", "lon"}), {grid}, {.report = path});
  const std::string html = contents(path);
  for (const char* part : {"against target, 120 values", "Error by level", "level (hPa)", ">Bias<",
                           "lat (degrees_north)", "data:image/png;base64,iVBORw0KGgo"})
    EXPECT_TRUE(mentions(html, part));
}
#endif

TEST_F(EvaluationTest, KeepsNamesAsTextAndOtherFilesAsTheyAre) {
  const std::string path = scratch.path("report.html"), name = "<b>&\"\x1b";
  const std::string table = "x,\"<b>&\"\"\x1b\",site\n1,2,<i>\n2,4,<i>\n3,3,</svg><u>\n";
  const auto report_to = [&](const std::string& report) {
    return evaluate_table(table, {.by = {"site"}, .report = report}, {{{"x"}}, {{name}}});
  };
  report_to(path);
  const Config result = report_to(path);
  const std::string html = contents(path);
  for (const char* markup : {"<b>", "<td class=\"name\"><i>", "<u>", "\x1b", "<script"})
    EXPECT_FALSE(mentions(html, markup));
  EXPECT_TRUE(mentions(html, "&#60;b&#62;&#38;&#34;\\x1b"));
  EXPECT_FALSE(mentions(format_evaluation(result), "\x1b"));
  EXPECT_EQ(config_from_json(to_json(result), "json"), result);
  EXPECT_TRUE(fails([&] { report_to(scratch.path("t.csv")); }, {"t.csv is not a report"}));
  EXPECT_EQ(contents(scratch.path("t.csv")), table);
}

TEST_F(EvaluationTest, ScoresASpreadAsANormalDistribution) {
  Signature signature{{{"x"}, {"s"}}, {{"y"}, {"y_spread"}}};
  signature.is_built_in = true;
  signature.outputs[1].statistic = Signature::Statistic::spread;
  signature.outputs[1].target = "y";
  const Config y = evaluate_table("x,s,y\n0,2,0\n0,1,1\n5,0,2\n", {}, signature)["variables"]["y"];
  EXPECT_NEAR(y.get<double>("spread"), std::sqrt(5.0 / 3), 1e-15);
  // By quadrature, the scores of a standard normal distribution at 0 and at 1.
  EXPECT_NEAR(y.get<double>("crps"), (2 * 0.233694977 + 0.602441358 + 3) / 3, 1e-8);
  for (const Config& interval : y["intervals"].items()) {
    const bool has_one_deviation =
        interval.get<double>("level") > std::erf(1 / std::numbers::sqrt2);
    EXPECT_DOUBLE_EQ(interval.get<double>("coverage"), has_one_deviation ? 2.0 / 3 : 1.0 / 3);
  }
}

TEST_F(EvaluationTest, ScoresQuantiles) {
  Signature signature{{{"x"}, {"high"}, {"low"}}, {{"y"}}};
  signature.is_built_in = true;
  for (const double level : {0.9, 0.1}) {
    signature.outputs.push_back({.name = fmt::format("y_{}", level),
                                 .loss = {{"type", "quantile"}, {"level", level}},
                                 .statistic = Signature::Statistic::quantile,
                                 .target = "y"});
  }
  const Config y = evaluate_table("x,low,high,y\n1,0,2,1\n1,0,2,5\n1,0,2,-1\n1,0,2,0\n", {},
                                  signature)["variables"]["y"];
  const Config& low = y["quantiles"].items()[0];
  EXPECT_EQ(low.get<double>("below"), 0.5);
  EXPECT_DOUBLE_EQ(low.get<double>("pinball"), (0.1 + 0.5 + 0.9) / 4);
  EXPECT_DOUBLE_EQ(y.get<double>("pinball"), (1.5 + 0.1 + 2.7 + 0.3 + 0.2) / 8);
  EXPECT_EQ(y["quantile_intervals"].items()[0].get<double>("coverage"), 0.5);
}

TEST_F(EvaluationTest, ScoresNoSpreadBesideQuantiles) {
  Signature signature{{{"x"}, {"high"}, {"s"}}, {{"y"}}};
  signature.is_built_in = true;
  signature.outputs.push_back({.name = "y_q90",
                               .loss = {{"type", "quantile"}, {"level", 0.9}},
                               .statistic = Signature::Statistic::quantile,
                               .target = "y"});
  signature.outputs.push_back(
      {.name = "y_spread", .statistic = Signature::Statistic::spread, .target = "y"});
  const Config y = evaluate_table("x,high,s,y\n1,2,1,1\n", {}, signature)["variables"]["y"];
  EXPECT_TRUE(y.contains("pinball"));
  EXPECT_FALSE(y.contains("crps") || y.contains("intervals"));
}

TEST_F(EvaluationTest, CountsConfusedClasses) {
  const Signature signature{{{"a"}, {"b"}, {"c"}},
                            {{.name = "y",
                              .kind = Signature::Kind::label,
                              .classes = {"rain", "snow", "sun"},
                              .loss = "cross_entropy"}}};
  const std::string table = "a,b,c,y\n1,0,0,rain\n1,0,0,rain\n0,0,1,rain\n1,0,0,sun\n0,1,0,\n";
  const Config y = evaluate_table(table, {}, signature)["variables"]["y"];
  EXPECT_EQ(to_json(y["confusion"]), "[[2.0,0.0,1.0],[0.0,0.0,0.0],[1.0,0.0,0.0]]");
  EXPECT_EQ(y.get<double>("accuracy"), 0.5);
  EXPECT_EQ(y.get<double>("baseline_accuracy"), 0.75);
  EXPECT_EQ(y.get<int>("missing"), 1);
  EXPECT_DOUBLE_EQ(y["classes"].items()[0].get<double>("recall"), 2.0 / 3);
  EXPECT_EQ(y["classes"].items()[1]["precision"], Config());
}

TEST_F(EvaluationTest, FindsTheSamplesThatARunHeldOut) {
  std::string table = "a,y\n";
  for (int i = 0; i < 40; ++i) table += fmt::format("{},{}\n", i, i * i % 17);
  scratch.write("data.csv", table);
  const JobResult trained = run({"validation.fraction=0.25", "train.seed=3"}, "run");
  const Config result = evaluate_files(scratch.path("run"), {}, {.report = scratch.path("r.html")});
  EXPECT_EQ(result["data"]["part"], Config("validation"));
  EXPECT_EQ(result["data"].get<int>("samples"), 10);
  EXPECT_NEAR(result["variables"]["y"].get<double>("rmse"), score(trained, "val_rmse.y"), 1e-5);
  EXPECT_TRUE(mentions(contents(scratch.path("r.html")), ">validation</text>"));
  const auto text_of = [&](const Names& files, const EvaluationOptions& options) {
    return format_evaluation(evaluate_files(scratch.path("run"), files, options));
  };
  EXPECT_TRUE(mentions(text_of({scratch.path("data.csv")}, {}), "trained on"));
  EXPECT_TRUE(mentions(text_of({}, {.part = "training"}), "trained on"));
  EXPECT_TRUE(fails([&] { text_of({}, {.part = "test"}); }, {"test"}));

  run({}, "whole");
  EXPECT_TRUE(fails([&] { evaluate_files(scratch.path("whole")); }, {"held out no"}));
  scratch.write("data.csv", table + "40,1\n");
  EXPECT_TRUE(fails([&] { text_of({}, {}); }, {"changed"}));
}

TEST_F(EvaluationTest, UsesAndNamesTheWeightsOfAPart) {
  scratch.write("data.csv", "a,w,y\n1,1,10\n2,2,30\n3,1,20\n");
  scratch.write("held.csv", "a,v,y\n1,9,15\n4,1,90\n");
  Names settings{"data.inputs=['a']", "validation.file='held.csv'", "validation.weight='v'"};
  for (const char* folder : {"plain", "weighted"}) {
    const JobResult trained = run(settings, folder);
    const Config result = evaluate_files(scratch.path(folder));
    EXPECT_EQ(result["weight"], Config("v"));
    EXPECT_NEAR(result["variables"]["y"].get<double>("rmse"), score(trained, "val_rmse.y"), 1e-3);
    settings.emplace_back("data.weight='w'");
  }
}

TEST_F(EvaluationTest, ScoresValuesThatTrainingCouldNotTake) {
  const Signature positive{{{"x"}}, {{.name = "y", .transform = "log"}}};
  const Config zero = evaluate_table("x,y\n0,0\n0,1\n", {}, positive);
  EXPECT_NEAR(zero["variables"]["y"].get<double>("bias"), 0.5, 1e-12);

  scratch.write("data.csv", "a,y\n0,1\n1,2\n2,4\n");
  run({"model.layers=[{type='embedding',num_embeddings=3,out=2},'flatten','linear']"}, "run");
  const Config gap =
      evaluate_files(scratch.path("run"), {scratch.write("t.csv", "a,y\n1,2\n,3\n")});
  EXPECT_EQ(gap["data"].get<int>("dropped"), 1);
}

TEST_F(EvaluationTest, ScoresForecastsByLeadBesidePersistence) {
  Signature signature{{{"u"}}, {{"u"}}};
  signature.rollout = {.time = "t", .step = 1};
  const nn::Module stepper = nn::Lambda([](const Tensor& u) { return u + 3; });
  const Config result =
      evaluate_files(Predictor(stepper.with_signature(signature)),
                     {scratch.write("t.csv", "t,u\n0,0\n1,2\n2,4\n3,6\n4,8\n")}, {.steps = 3});
  EXPECT_EQ(result["data"].get<int>("samples"), 2);
  const std::vector<Config>& leads = result["variables"]["u"]["by"]["lead"].items();
  ASSERT_EQ(leads.size(), 3);
  for (int step = 1; step <= 3; ++step) {
    EXPECT_EQ(leads[step - 1]["at"], Config(step));
    EXPECT_EQ(leads[step - 1].get<double>("bias"), step);
    EXPECT_EQ(leads[step - 1].get<double>("baseline_rmse"), 2 * step);
    EXPECT_EQ(leads[step - 1].get<double>("skill"), 0.75);
  }
}

TEST_F(EvaluationTest, TellsArraysApartByTheirFilesNames) {
  Signature signature{{{"x_train"}}, {{"y_train"}}};
  signature.inputs[0].is_named = signature.outputs[0].is_named = false;
  const auto bias_of = [&](const std::string& x, const std::string& y, bool is_swapped) {
    Names files{scratch.path(x), scratch.path(y)};
    write_npy(files[0], tensor({3.0, 4.0}));
    write_npy(files[1], tensor({1.0, 2.0}));
    if (is_swapped) std::swap(files[0], files[1]);
    return evaluate_files(echo(signature), files)["variables"]["y_train"].get<double>("bias");
  };
  EXPECT_EQ(bias_of("x_test.npy", "y_test.npy", true), 2);
  EXPECT_EQ(bias_of("first.npy", "second.npy", false), 2);
}

}  // namespace
}  // namespace glia::test
