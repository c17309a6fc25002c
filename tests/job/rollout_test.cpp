#include "job/jobs.hpp"

#include <cmath>

namespace glia::test {
namespace {

constexpr const char* rollout_job = R"(task = "rollout"
[data]
file = "series.csv"
state = "u"
forcings = "f"
[rollout]
steps = 2
[model]
layers = [{ type = "linear", out = 1 }]
[train]
epochs = 1
batch = 4
)";

class RolloutJobTest : public ::testing::Test {
 protected:
  /// u' = 0.8 u + f, on the days of January but the 11th.
  RolloutJobTest() {
    std::string text = "time,u,f\n";
    double u = 1;
    for (int day = 1; day <= 31; ++day) {
      const double f = 2 + std::sin(day * day);
      if (day != 11) text += fmt::format("2001-01-{:02},{},{}\n", day, u, f);
      u = 0.8 * u + f;
    }
    scratch.write("series.csv", text);
  }

  JobResult run(const Names& settings, JobOptions options = {}) const {
    options.base = scratch.path();
    if (!options.out.empty()) options.out = scratch.path(options.out);
    return run_job(read_job(scratch.write("job.toml", rollout_job), settings), options);
  }

  /// All windows of the training part and of the validation part.
  std::pair<Batch, Batch> parts(const Names& settings) const {
    std::pair<Batch, Batch> both;
    const auto all = [](const Dataset& data) {
      return data.size() > 0 ? data.batch(arange(data.size()).to_vector<std::int64_t>()) : Batch();
    };
    run(settings, {.callbacks = {{.on_start = [&](Progress& progress) {
                     both = {all(*progress.data), all(progress.options->validation)};
                     progress.stop = true;
                   }}}});
    return both;
  }

  ::testing::AssertionResult refused(const Names& settings, const Names& words) const {
    EXPECT_THROW(run(settings), InputError);
    return fails([&] { run(settings); }, words);
  }

  Scratch scratch;
};

TEST_F(RolloutJobTest, LearnsOneStepThatTakesRawFields) {
  const JobResult result =
      run({"train.epochs=60", "train.lr=0.1", "train.batch=13", "train.schedule=cosine"});
  const Signature signature = *result.model.signature();
  EXPECT_EQ(signature.rollout.value().step, 86400);
  EXPECT_EQ(signature.outputs[0].increment_of, "u");
  EXPECT_TRUE(
      holds(Predictor(result.model)({{"u", tensor({5.0})}, {"f", tensor({2.0})}})["u"], {6}, 2e-3));
  // Ten days give eight windows, and twenty give eighteen.
  EXPECT_EQ(parts({}).first["u"].size(0), 26);
}

TEST_F(RolloutJobTest, ResumesExactlyWhileTheRolloutGrows) {
  for (const std::string stream : {"false", "true"}) {
    const Names settings{"rollout.steps={1=1, 2=3}", "rollout.noise=0.05",
                         "rollout.history=2",        "train.epochs=3",
                         "validation.fraction=0.2",  "checkpoint.every_steps=5",
                         "data.stream=" + stream};
    const JobResult whole = run(settings);
    const auto interrupt = [](const Progress& progress) {
      if (progress.step == 6) throw Error("interrupted");
    };
    EXPECT_TRUE(
        fails([&] { run(settings, {.out = stream, .callbacks = {{.on_step = interrupt}}}); },
              {"interrupted"}));
    const JobResult resumed = run(settings, {.out = stream, .resume = true});
    EXPECT_EQ(resumed.history.batch_losses, whole.history.batch_losses);
    EXPECT_TRUE(near(resumed.model.flat_parameters(), whole.model.flat_parameters()));
    EXPECT_EQ(run_job(whole.job).history.batch_losses, whole.history.batch_losses);
    for (const char* change : {"rollout.noise=0.1", "train.loss=l1"}) {
      Names changed = settings;
      changed.emplace_back(change);
      EXPECT_TRUE(fails([&] { run(changed, {.out = stream, .resume = true}); }, {"has changed"}));
    }
  }
}

TEST_F(RolloutJobTest, ValidatesOnTheMostStepsWithoutNoise) {
  const auto epochs = [&](const char* steps, const char* other) {
    return run({steps, other, "train.lr=1e-30", "train.epochs=2", "validation.fraction=0.3"})
        .history.epochs;
  };
  const auto growing = epochs("rollout.steps={1=1, 2=4}", "rollout.noise=1");
  const auto fixed = epochs("rollout.steps=4", "rollout.noise=0");
  EXPECT_EQ(growing[0].val_loss, growing[1].val_loss);
  EXPECT_EQ(growing[0].val_loss, fixed[0].val_loss);
  EXPECT_EQ(epochs("rollout.steps=1", "rollout.validation_steps=4")[0].val_loss, fixed[0].val_loss);
  EXPECT_NE(growing[1].train_loss, fixed[1].train_loss);
}

TEST_F(RolloutJobTest, NoiseKeepsALogarithmsInputPositive) {
  const JobResult result = run({"data.transform={u='log'}", "rollout.noise=5"});
  EXPECT_TRUE(std::isfinite(result.history.epochs[0].train_loss));
}

TEST_F(RolloutJobTest, ALawHoldsThroughTheForecast) {
  scratch.write("series.csv", "time,u,v\n0,1,9\n1,3,7\n2,4,6\n3,8,2\n4,5,5\n");
  const JobResult result =
      run({"data={file='series.csv', state=['u', 'v']}", "model.layers=[{type='linear', out=2}]",
           "laws.mass='u + v = input.u + input.v'"});
  Forecast forecast(Predictor(result.model), {{"u", tensor({2.0})}, {"v", tensor({5.0})}});
  for (int step = 0; step < 3; ++step) {
    const TensorMap state = forecast.step();
    EXPECT_TRUE(holds(state["u"] + state["v"], {7}, 1e-6));
  }
}

TEST_F(RolloutJobTest, FineTunesOnlyOnTheSameStep) {
  const JobResult first = run({"rollout.history=2"}, {.out = "first"});
  const JobResult second = run({"model={from='first'}", "rollout.steps=3", "train.lr=1e-30"});
  EXPECT_EQ(second.model.signature()->inputs[0].scale, first.model.signature()->inputs[0].scale);
  EXPECT_EQ(second.model.signature()->rollout.value().history, 2);
  EXPECT_TRUE(refused({"model={from='first'}", "rollout.history=3"}, {"'history'"}));
  scratch.write("hourly.csv",
                "time,u,f\n2001-01-01T01,1,1\n2001-01-01T02,2,1\n2001-01-01T03,3,1\n");
  EXPECT_TRUE(refused({"model={from='first'}", "data.file=hourly.csv"},
                      {"hourly.csv", "steps of 1 hour,"}));
  const Config supervised =
      parse_job("[data]\nfile='series.csv'\n[model]\nfrom='first'\n[train]\nepochs=1");
  EXPECT_TRUE(
      fails([&] { run_job(supervised, {.base = scratch.path()}); }, {"task = \"rollout\""}));
}

TEST_F(RolloutJobTest, RefusesBadSettingsAndTimes) {
  EXPECT_TRUE(refused({"rollout.steps=20"}, {"21 times in a row", "at most 20"}));
  EXPECT_TRUE(refused({"validation.fraction=0.05"}, {"validation part", "at most 1"}));
  EXPECT_TRUE(refused({"validation={fraction=0.3, split='random'}"}, {"at random", "tail"}));
  EXPECT_TRUE(refused({"rollout.steps=0"}, {"at least 1"}));
  EXPECT_TRUE(refused({"rollout.steps={5=2}"}, {"epoch 1"}));
  EXPECT_TRUE(refused({"rollout.time=date"}, {"no column 'date'"}));
  scratch.write("series.csv", "time,u,f\n0,1,1\n1,2,1\n2,3,1\n2.5,4,1\n3.5,5,1\n");
  EXPECT_TRUE(refused({}, {"'u'", "uneven", "from 2 to 2.5"}));
  EXPECT_EQ(parts({"rollout.time=0"}).first["u"].size(0), 3);
}

TEST_F(RolloutJobTest, TheStateIsOneSeries) {
  scratch.write("today.csv", "time,u\n0,1\n1,2\n2,4\n");
  scratch.write("truth.csv", "time,u\n0,2\n1,3\n2,5\n");
  EXPECT_TRUE(refused(
      {"data={inputs={file='today.csv', variable='u'}, targets={file='truth.csv', variable='u'}}"},
      {"truth.csv: 'u' differs from", "today.csv"}));
}

TEST_F(RolloutJobTest, AFractionTakesTheLastTimesOfAllTrajectories) {
  scratch.write("series.csv",
                "t,u,f\n0,10,1\n1,11,2\n2,12,3\n3,13,4\n0,20,5\n1,21,6\n2,22,7\n3,23,8\n");
  const auto [training, validation] =
      parts({"rollout.time=t", "rollout.steps=1", "validation.fraction=0.5"});
  EXPECT_TRUE(holds(training["u"], {10, 20}));
  EXPECT_TRUE(holds(validation["u"], {12, 22}));
}

TEST_F(RolloutJobTest, AnotherMemberEndsATrajectoryThoughTheTimesGoOn) {
  scratch.write("series.csv",
                "member,time,u,f\n1,0,10,1\n1,1,11,2\n2,2,20,3\n2,3,21,4\n3,4,30,5\n3,5,31,6\n");
  EXPECT_TRUE(
      holds(parts({"rollout.steps=1", "data.sample_dims=member"}).first["u"], {10, 20, 30}));
  EXPECT_TRUE(
      holds(parts({"rollout.steps=1", "validation={fraction=0.34, group='member', split='tail'}"})
                .first["u"],
            {10, 20}));
  EXPECT_TRUE(refused({"data.sample_dims=run"}, {"no column 'run'"}));
}

TEST_F(RolloutJobTest, TakesArraysWithoutNames) {
  write_npy(scratch.path("u.npy"), reshape(arange(8, DType::float32), {2, 4, 1}));
  const Batch batch = parts({"data={state='u.npy', sample_dims=[0]}", "rollout.time=1"}).first;
  EXPECT_TRUE(holds(batch["u"], {0, 1, 4, 5}));
  EXPECT_TRUE(holds(batch["step2.target.u"], {2, 3, 6, 7}));
}

#ifdef GLIA_WITH_HDF5

class RolloutGridTest : public RolloutJobTest {
 protected:
  /// u is 100 times the member, plus the day. The second x is land.
  void write_days(const std::string& name, const std::vector<double>& days, double land = 0) const {
    const Tensor time = tensor(days), members = tensor({1.0, 2.0});
    const Tensor u =
        reshape(time, {-1, 1, 1}) + 100 * unsqueeze(members, 1) + tensor({0.0, land, 0.0});
    write_netcdf(scratch.path(name),
                 {{"u", u, {"time", "member", "x"}},
                  {"f", -time, {"time"}},
                  {"area", tensor({1.0, 0.0, 3.0}), {"x"}},
                  {"member", members, {"member"}},
                  {"time", time, {"time"}, {{"units", "days since 2000-01-01"}}}});
  }

  static Names on_grid(Names settings) {
    settings.insert(settings.begin(),
                    {"data.file=part*.nc", "data.sample_dims=member", "data.forcings=['f', 'area']",
                     "model.layers=[{type='conv1d', out=1, kernel_size=3, padding=1}]"});
    return settings;
  }

  static Tensor first_x(const Tensor& u) { return select(u, -1, 0); }
};

TEST_F(RolloutGridTest, WindowsCrossFilesButNoGapAndNoPart) {
  write_days("part1.nc", {0, 1, 3, 4});
  write_days("part2.nc", {5, 6, 7, 8, 9});
  for (const char* stream : {"data.stream=false", "data.stream={block=2, window=4}"}) {
    const auto [training, validation] = parts(on_grid({"validation.fraction=0.34", stream}));
    EXPECT_TRUE(holds(first_x(training["u"]), {103, 104, 203, 204}));
    EXPECT_TRUE(holds(training["step2.f"], {-4, -5, -4, -5}));
    EXPECT_TRUE(holds(first_x(training["step2.target.u"]), {105, 106, 205, 206}));
    EXPECT_TRUE(holds(training["area"][3], {1, 0, 3}));
    EXPECT_TRUE(holds(first_x(validation["u"]), {107, 207}));
  }
  const auto [training, validation] =
      parts(on_grid({"validation={fraction=0.5, group='member', split='tail'}"}));
  EXPECT_TRUE(holds(first_x(training["u"]), {103, 104, 105, 106, 107}));
  EXPECT_TRUE(holds(first_x(validation["u"]), {203, 204, 205, 206, 207}));
}

TEST_F(RolloutGridTest, AScalarMemberEndsATrajectoryButAYearDoesNot) {
  for (const std::string scalar : {"member", "year"}) {
    for (const int file : {0, 1}) {
      const Tensor time = arange(3, DType::float64) + 3 * file;
      write_netcdf(scratch.path(fmt::format("run{}.nc", file)),
                   {{"u", time, {"time"}, {{"coordinates", scalar}}},
                    {"f", -time, {"time"}},
                    {scalar, full({}, file, DType::float64), {}},
                    {"time", time, {"time"}}});
    }
    EXPECT_EQ(parts({"data.file=run?.nc"}).first["u"].size(0), scalar == "year" ? 4 : 2);
  }
}

TEST_F(RolloutGridTest, AForcingMayCoverMoreTimesThanOneFileOfTheState) {
  write_days("part1.nc", {2, 3, 4});
  write_days("long.nc", {0, 1, 2, 3, 4, 5});
  Names settings = on_grid({});
  settings.emplace_back("data.forcings=[{file='long.nc', variable='u', name='g'}]");
  EXPECT_TRUE(holds(first_x(parts(settings).first["g"]), {102, 202}));
}

TEST_F(RolloutGridTest, AWhollyMissingStateGivesNoForecast) {
  write_days("part1.nc", {0, 1, 2, 3, 4}, NAN);
  const JobResult result = run(on_grid({"data.missing=mask"}));
  write_netcdf(scratch.path("lost.nc"), {{"u", full({1, 3}, NAN, DType::float64), {"time", "x"}},
                                         {"f", ones({1}), {"time"}},
                                         {"area", ones({3}), {"x"}}});
  const ForecastReport report = forecast_files(Predictor(result.model), {scratch.path("lost.nc")},
                                               {{.out = scratch.path("out.npy")}, 1});
  EXPECT_TRUE(mentions(report.notes.at(0), "lack an input, and so are missing"));
}

TEST_F(RolloutGridTest, LandStaysMissingAndWeightsApply) {
  write_days("part1.nc", {0, 1, 2, 3, 4}, NAN);
  const JobResult result = run(on_grid({"data.missing=mask", "data.weight=area",
                                        "rollout.history=2", "train.epochs=2", "data.dynamic=x"}));
  EXPECT_TRUE(isfinite(sum(result.model.flat_parameters())).item<bool>());
  const ForecastReport report = forecast_files(Predictor(result.model), {scratch.path("part1.nc")},
                                               {{.out = scratch.path("out.nc")}, 3});
  EXPECT_EQ(report.not_finite, 0);
  const Tensor u = read_array(scratch.path("out.nc"), "u");
  EXPECT_TRUE(holds(sum(isnan(u).to(DType::float32), {0, 1}), {0, 6, 0}));
  EXPECT_EQ(parts(on_grid({"data.missing=mask", "data.weight=area"}))
                .first["step2.sample_weight"]
                .numel(),
            6 * 3);
}

#endif

}  // namespace
}  // namespace glia::test
