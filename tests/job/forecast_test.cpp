#include "job/jobs.hpp"

#include <cmath>

namespace glia::test {
namespace {

/// u' = `older` * the time before + `latest` * u + f, at each x.
nn::Module linear_stepper(double older, double latest, const std::string& forcing = "f") {
  const Signature::Axis x{"x"};
  const std::int64_t any = Signature::dynamic;
  const nn::Module network =
      nn::make_module({{"type", "conv1d"}, {"out", 1}, {"kernel_size", 1}, {"bias", false}},
                      {TensorType{{2, 3, 4}}});
  network.set_flat_parameters(tensor({older, latest, 1.0}).to(DType::float32));
  return network.with_signature(
      {.inputs = {{.name = "u", .shape = {2, any}, .units = "K", .axes = {{"history"}, x}},
                  forcing == "f"
                      ? Signature::Field{.name = "f", .shape = {any}, .axes = {x}}
                      : Signature::Field{.name = forcing, .units = "days since 2000-01-01"}},
       .outputs = {{.name = "u", .shape = {any}, .units = "K", .axes = {x}}},
       .rollout = {{"time", 6, "hours", 2}}});
}

TEST(Rollout, WindowsHoldEachStepsForcingsAndTargets) {
  const Tensor u = reshape(arange(9, DType::float32), {9, 1});
  const Dataset times(TensorMap{{"u", u}, {"f", 10 * u}, {"sample_weight", arange(9) + 100}});
  const Dataset data = windows(linear_stepper(0, 1), times, 2, {5, 0, 4});
  ASSERT_EQ(data.size(), 3);
  const Batch batch = data.batch(std::vector<std::int64_t>{2, 0});
  EXPECT_EQ(batch.size(), 7);
  EXPECT_TRUE(holds(batch["u"], {5, 6, 0, 1}));
  EXPECT_TRUE(holds(batch["f"], {60, 10}));
  EXPECT_TRUE(holds(batch["target.u"], {7, 2}));
  EXPECT_TRUE(holds(batch["step2.f"], {70, 20}));
  EXPECT_TRUE(holds(batch["step2.target.u"], {8, 3}));
  EXPECT_TRUE(holds(batch["step2.sample_weight"], {108, 103}));
  EXPECT_TRUE(fails(
      [&] {
        windows(linear_stepper(0, 1), times, 4, {5, 4});
      },
      {"6 times", "has 5"}));
  EXPECT_TRUE(fails([&] { windows(linear_stepper(0, 1), times, 1, {5}); }, {"add up to 5"}));
}

TEST(Rollout, ObjectiveIsDifferentiatedThroughAllSteps) {
  const nn::Module model = linear_stepper(0.5, 2);
  const Dataset times(
      TensorMap{{"u", tensor({1.0F, 2.0F, 3.0F, 4.0F}, {4, 1})}, {"f", ones({4, 1})}});
  const Batch batch = windows(model, times, 2).batch(std::vector<std::int64_t>{0});
  const Tensor loss = rollout_objective(model).terms(batch).begin()->second;
  // The steps give 5.5 and 13, where the data have 3 and 4.
  EXPECT_TRUE(holds(loss, {(2.5 * 2.5 + 9 * 9) / 2}, 1e-5));
  EXPECT_TRUE(holds(grad(loss, model.parameters())[0],
                    {2.5 * 1 + 9 * (2 + 2 * 1), 2.5 * 2 + 9 * (5.5 + 2 * 2), 2.5 + 9 * (1 + 2)},
                    1e-5));
}

TEST(Rollout, EnsembleMembersKeepTheirOwnTrajectories) {
  const Predictor ensemble(nn::make_ensemble({linear_stepper(0, 1), linear_stepper(0, 3)}));
  Forecast forecast(ensemble, {{"u", ones({1, 2, 1})}});
  const TensorMap calm{{"f", zeros({1, 1})}};
  forecast.step(calm);
  const TensorMap second = forecast.step(calm);
  // Feeding the mean back would give 4 and 2.
  EXPECT_TRUE(holds(second["u"], {5}));
  EXPECT_TRUE(holds(second["u_spread"], {4}));
  EXPECT_TRUE(fails([&] { forecast.step({{"u", ones({1, 2, 1})}}); }, {"'u'", "state"}));
}

#ifdef GLIA_WITH_HDF5

class ForecastFilesTest : public ::testing::Test {
 protected:
  /// Two members, whose values are 1, 2, 3 ... and ten times those.
  ForecastFilesTest() {
    const Tensor u =
        tensor({1.0F, 10.0F}, {2, 1, 1}) * tensor({1.0F, 2.0F, 3.0F}, {3, 1}) * ones({2});
    write_netcdf(scratch.path("state.nc"), {{"u", u, {"member", "time", "x"}, {{"units", "K"}}},
                                            time_axis({24, 30, 36}),
                                            {"member", tensor({7, 8}), {"member"}},
                                            {"x", tensor({0.5, 1.5}), {"x"}}});
    write_netcdf(scratch.path("forcing.nc"),
                 {{"f", unsqueeze(100 * arange(10, DType::float32), 1) * ones({2}), {"time", "x"}},
                  time_axis({0, 6, 12, 18, 24, 30, 36, 42, 48, 54})});
  }

  static LabelledArray time_axis(const std::vector<double>& hours) {
    return {"time", tensor(hours), {"time"}, {{"units", "hours since 2000-01-01"}}};
  }

  ForecastReport run(ForecastOptions options,
                     const Names& files = {"state.nc", "forcing.nc"}) const {
    Names paths = files;
    for (std::string& path : paths) path = scratch.path(path);
    if (!options.print) options.out = scratch.path(options.out.empty() ? "out.nc" : options.out);
    return forecast_files(Predictor(model), paths, options);
  }

  Tensor result(const std::string& name) const { return read_array(scratch.path("out.nc"), name); }

  Scratch scratch;
  nn::Module model = linear_stepper(1, 1);
};

TEST_F(ForecastFilesTest, FindsTheForcingsByTimeAndKeepsTheStatesLayout) {
  const ForecastReport report = run({{}, 3});
  EXPECT_EQ(report.start, "2000-01-02 06:00:00");
  EXPECT_EQ(report.trajectories, 2);
  EXPECT_TRUE(report.notes.empty());
  ASSERT_EQ(result("u").shape(), (Shape{2, 3, 2}));
  EXPECT_TRUE(holds(select(result("u"), 2, 1), {503, 1105, 2308, 530, 1150, 2380}));
  EXPECT_TRUE(holds(result("time"), {36, 42, 48}));
  EXPECT_TRUE(holds(result("member"), {7, 8}));
  EXPECT_TRUE(holds(result("x"), {0.5, 1.5}));

  for (const char* start : {"2000-01-02T12:00", "last"}) {
    run({{}, 1, start});
    EXPECT_TRUE(holds(select(result("u"), 2, 0), {605, 650}));
    EXPECT_TRUE(holds(result("time"), {42}));
  }
}

TEST_F(ForecastFilesTest, WritesArraysAndTables) {
  run({{.out = "out.npy"}, 2});
  EXPECT_TRUE(holds(select(read_array(scratch.path("out.npy")), 2, 0), {503, 530, 1105, 1150}));
  run({{.out = "out.h5"}, 2});
  EXPECT_TRUE(holds(read_array(scratch.path("out.h5"), "time"), {36, 42}));
  std::string text;
  run({{.print = [&](std::string_view rows) { text += rows; }}, 1});
  EXPECT_EQ(text,
            "time,member,u.0,u.1\n2000-01-02 12:00:00,7,503,503\n2000-01-02 12:00:00,8,530,530\n");
}

TEST_F(ForecastFilesTest, ContinuesTheTimeItself) {
  model = linear_stepper(0, 0, "time");
  run({{}, 4}, {"state.nc"});
  EXPECT_TRUE(holds(select(result("u")[0], 1, 0), {1.25, 1.5, 1.75, 2}));
}

TEST_F(ForecastFilesTest, SaysThatTheForcingOfASnapshotIsHeldFixed) {
  write_netcdf(scratch.path("forcing.nc"),
               {{"f", ones({2}), {"x"}},
                {"time", full({}, 30, DType::float64), {}, {{"units", "hours since 2000-01-01"}}}});
  EXPECT_TRUE(run({{}, 1}).notes.empty());
  EXPECT_TRUE(mentions(run({{}, 2}).notes.at(0), "'f' has one time, and is held fixed"));
  EXPECT_TRUE(fails(
      [&] {
        run({{}, 1, "last"});
      },
      {"'f' has no time 2000-01-02 12:00:00, but only"}));
}

TEST_F(ForecastFilesTest, PairsTimesWithoutDatesOnlyAtEqualLengths) {
  write_netcdf(scratch.path("forcing.nc"), {{"f", ones({4, 2}), {"time", "x"}}});
  EXPECT_TRUE(fails([&] { run({{}, 1}); }, {"forcing.nc: 'f' has no coordinates of 'time'"}));
  write_netcdf(scratch.path("forcing.nc"), {{"f", ones({3, 2}), {"time", "x"}}});
  EXPECT_NO_THROW(run({{}, 1}));
}

TEST_F(ForecastFilesTest, TakesItsOwnTimesFromAFinerForcing) {
  write_netcdf(scratch.path("forcing.nc"),
               {{"f", unsqueeze(100 * arange(5, DType::float32), 1) * ones({2}), {"time", "x"}},
                time_axis({27, 30, 33, 36, 39})});
  run({{}, 2});
  EXPECT_TRUE(holds(select(result("u")[0], 1, 0), {103, 405}));
  EXPECT_TRUE(fails([&] { run({{}, 3}); }, {"drives 2 steps"}));
}

TEST_F(ForecastFilesTest, ASeriesReplacesTheForcingOfASnapshot) {
  const nn::Module network =
      nn::make_module({{"type", "linear"}, {"out", 2}, {"bias", false}}, {TensorType{{1, 4}}});
  network.set_flat_parameters(ones({8}));
  const Signature::Field u{.name = "u", .shape = {2}, .axes = {{"x"}}};
  model = network.with_signature({.inputs = {u, {.name = "f", .shape = {2}, .axes = {{"x"}}}},
                                  .outputs = {u},
                                  .rollout = {{"time", 6, "hours", 1}}});
  write_netcdf(scratch.path("state.nc"),
               {{"u", zeros({2}), {"x"}},
                {"f", full({2}, 100), {"x"}},
                {"time", full({}, 6, DType::float64), {}, {{"units", "hours since 2000-01-01"}}}});
  EXPECT_TRUE(run({{.out = "out.npy"}, 2}).notes.empty());
  EXPECT_TRUE(holds(read_array(scratch.path("out.npy")), {200, 200, 800, 800}));
}

TEST_F(ForecastFilesTest, ReportsWhenItBlowsUp) {
  model = linear_stepper(0, 1e15);
  const ForecastReport report = run({{}, 4});
  EXPECT_EQ(report.not_finite, 2);
  EXPECT_TRUE(mentions(report.notes.at(0), "stop being finite, the first at step 3 (2000-01-03)"));
}

TEST_F(ForecastFilesTest, RefusesWhatItCannotForecastAndWritesNothing) {
  EXPECT_TRUE(fails(
      [&] {
        run({{}, 6});
      },
      {"forcing.nc: 'f' runs out", "2000-01-03 06:00:00", "5 steps"}));
  EXPECT_TRUE(fails([&] { run({{}, 1, "2000-01-02"}); }, {"history of 2"}));
  EXPECT_TRUE(fails([&] { run({{}, 1, "2000-02"}); }, {"no time 2000-02", "from 2000-01-02"}));
  EXPECT_TRUE(fails([&] { run({{}, 1}, {"state.nc"}); }, {"no array 'f'"}));
  EXPECT_TRUE(fails(
      [&] {
        run({{}, 1}, {"state.nc", "state.nc", "forcing.nc"});
      },
      {"separate runs"}));
  EXPECT_TRUE(fails([&] { run({{.out = "state.nc"}, 1}); }, {"also an input"}));
  write_netcdf(scratch.path("forcing.nc"),
               {{"f", ones({4, 2}), {"time", "x"}}, time_axis({26, 30, 34, 38})});
  EXPECT_TRUE(fails([&] { run({{}, 1}); }, {"forcing.nc: 'f'", "steps of 4 hours", "6 hours"}));
  write_netcdf(
      scratch.path("forcing.nc"),
      {{"f", tensor({1.0, 1.0, 1.0, 1.0 * NAN}, {2, 2}), {"time", "x"}}, time_axis({30, 36})});
  EXPECT_TRUE(fails(
      [&] {
        run({{}, 2});
      },
      {"'f'", "at time 2000-01-02 12:00:00, x index 1", "nan"}));
  EXPECT_THROW(result("u"), InputError);
}

#endif

}  // namespace
}  // namespace glia::test
