// Jobs on a model's own output files: static fields, coordinates, parts and weights.
#ifdef GLIA_WITH_HDF5

#include "job/jobs.hpp"

#include <cmath>
#include <set>

namespace glia::test {
namespace {

/// Two files of three months each, on 2 x 4 places. 'y' is 100 * month + 10 * row + column.
class Gridded : public JobTest {
 protected:
  Gridded() {
    write_run("run-1.nc", 0, 2000);
    write_run("run-2.nc", 3, 1999);
    write_netcdf(scratch.path("static.nc"), {{"orog", transpose(orog), {"lon", "lat"}}, lat, lon});
  }

  static LabelledArray months(double first, std::int64_t count, int since,
                              const char* calendar = "360_day") {
    return {"time",
            30 * (arange(count).to(DType::float64) + first) + 360 * (2000 - since),
            {"time"},
            {{"units", fmt::format("days since {}-01-01", since)}, {"calendar", calendar}}};
  }

  void write_run(const std::string& name, double first, int since, double warming = 0) const {
    const Tensor y = 100 * (reshape(arange(3), {3, 1, 1}).to(DType::float32) + first) + orog;
    write_netcdf(scratch.path(name),
                 {{"T", warming - y, all}, {"y", y, all}, months(first, 3, since), lat, lon});
  }

  /// A job on files of one month each, whose time is no sample dimension.
  Prepared job_on_snapshots(const std::vector<int>& times, Names settings) const {
    for (std::size_t i = 0; i < times.size(); ++i) {
      const Tensor y = unsqueeze(orog + 100 * times[i], 0);
      write_netcdf(scratch.path(fmt::format("snapshot-{}.nc", i)),
                   {{"T", -y, all}, {"y", y, all}, months(times[i], 1, 2000), lat, lon});
    }
    settings.insert(settings.begin(), {"data.file=" + scratch.path("snapshot-*.nc"),
                                       "data.inputs='T'", "data.sample_dims=['lat', 'lon']"});
    return job(settings);
  }

  Prepared job(Names settings) const {
    settings.insert(settings.begin(), "data.normalize=none");
    return prepare(settings, R"([data]
      file = "run-*.nc"
      inputs = ["T", {file = "static.nc", variable = "orog"}, "lat", "time"]
      targets = "y"
      sample_dims = ["time", "lat", "lon"]
      [model]
      layers = [{type = "linear", out = 1}]
      [train]
      epochs = 1
      lr = 1e-7)");
  }

  std::string entry(const std::string& file, const std::string& variable,
                    const std::string& more = "") const {
    return fmt::format("{{file='{}', variable='{}'{}}}", scratch.path(file), variable, more);
  }

  static std::set<int> digits_of(const Dataset& part, int place) {
    std::set<int> digits;
    for (const double y : all_of(part)["targets"].to_vector<double>())
      digits.insert(static_cast<int>(y) / place % 10);
    return digits;
  }

  const Names all{"time", "lat", "lon"};
  const Tensor orog = tensor<float>({0, 1, 2, 3, 10, 11, 12, 13}, {2, 4});
  const LabelledArray lat{"lat", tensor({0.0, 60.0}), {"lat"}, {{"units", "degrees_north"}}};
  const LabelledArray lon{
      "lon", tensor({0.0, 90.0, 180.0, 270.0}), {"lon"}, {{"units", "degrees_east"}}};
};

TEST_F(Gridded, InputsAreRepeatedByTheNamesOfTheirDimensions) {
  write_netcdf(scratch.path("co2.nc"),
               {{"co2", arange(9).to(DType::float32) - 2, {"time"}}, months(-2, 9, 1990)});
  const std::string inputs = fmt::format("data.inputs=[{}, 'lat', 'time', {}]",
                                         entry("static.nc", "orog"), entry("co2.nc", "co2"));
  for (const char* stream : {"data.stream=false", "data.stream={block=5, window=10}"}) {
    const Batch batch = all_of(job({inputs, stream}).training);
    const Tensor y = flatten(batch["targets"]), month = floor((y + 0.5) / 100),
                 place = y - 100 * month;
    EXPECT_TRUE(near(batch["inputs"],
                     stack({place, 60 * floor((place + 0.5) / 10), 30 * month, month}, 1)));
  }
}

TEST_F(Gridded, PredictionsRepeatThemToo) {
  for (const Names& settings : {Names{"validation.file=" + scratch.path("run-2.nc")},
                                {"data.sample_dims=time", "model.layers.0.out=8"},
                                {"data.inputs=['lat', 'lon', 'time']"}}) {
    if (settings.size() == 2)
      write_netcdf(scratch.path("static.nc"), {{"orog", orog, {"lat", "lon"}}, lat, lon});
    const JobResult result = run_job(job(settings).job);
    const bool has_static = result.model.signature()->inputs.size() == 4;
    Names files{scratch.path("run-*.nc")};
    if (has_static) files.push_back(scratch.path("static.nc"));
    predict_files(Predictor(result.model), files, {.out = scratch.path("y.npy")});
    const Prepared whole = job(has_static && settings.size() == 1 ? Names() : settings);
    EXPECT_TRUE(near(flatten(read_array(scratch.path("y.npy"))).to(DType::float32),
                     flatten(result.model.without_signature()(all_of(whole.training)["inputs"])),
                     1e-4));
    EXPECT_EQ(run_job(result.job).history.batch_losses, result.history.batch_losses);
  }
}

TEST_F(Gridded, NothingIsRepeatedByMistake) {
  const auto with_static = [&](const std::vector<LabelledArray>& variables,
                               const std::string& more = "") {
    write_netcdf(scratch.path("other.nc"), variables);
    return job({"data.inputs=['T', " + entry("other.nc", "x", more) + "]"});
  };
  const LabelledArray misnamed{"x", orog, {"lat", "longitude"}};
  EXPECT_TRUE(fails([&] { with_static({misnamed}); }, {"other.nc", "'lon'", "'longitude'"}));
  EXPECT_EQ(with_static({misnamed}, ", sample_dims=['lat']").signature().inputs[1].shape, Shape{4});
  EXPECT_TRUE(fails(
      [&] {
        with_static({{"x", ones({3}), {"lat"}}});
      },
      {"3 positions along 'lat'", "has 2"}));
  EXPECT_TRUE(fails(
      [&] {
        with_static({{"x", ones({2}), {"lat"}}, {"lat", tensor({60.0, 0.0}), {"lat"}}});
      },
      {"60, 0", "0, 60"}));
  EXPECT_TRUE(fails([&] { with_static({{"x", ones({3}), {"time"}}}); }, {"no coordinates"}));
  EXPECT_TRUE(fails(
      [&] {
        with_static({{"x", ones({6}), {"time"}}, months(1, 6, 2000)});
      },
      {"'time' at 30"}));
  EXPECT_TRUE(fails(
      [&] {
        with_static({{"x", ones({6}), {"time"}}, months(0, 6, 2000, "noleap")});
      },
      {"'noleap'", "'360_day'"}));
  EXPECT_TRUE(
      fails([&] { job({"data.targets=" + entry("static.nc", "orog")}); }, {"no dimension 'time'"}));
  write_netcdf(scratch.path("bare.nc"), {{"y", ones({3, 2, 4}), all}});
  EXPECT_TRUE(fails(
      [&] {
        job({"data.file=" + scratch.path("bare.nc"), "data.inputs='lat'"});
      },
      {"'lat'", "without a coordinate"}));
}

TEST_F(Gridded, BadValuesAreGivenWithTheirPlace) {
  EXPECT_TRUE(fails(
      [&] {
        job({"data.transform.T=log", "data.where.time='2000-05'"});
      },
      {"run-2.nc", "'T'", "time 2000-05-01, lat 0, lon 0", "holds -400"}));
  EXPECT_TRUE(fails([&] { job({"data.bounds.y.upper=100"}); },
                    {"time 2000-06-01, lat 60, lon 270", "513"}));
  write_netcdf(scratch.path("static.nc"),
               {{"orog", where(orog == 12, NAN, orog), {"lat", "lon"}}, lat, lon});
  EXPECT_TRUE(fails([&] { job({"data.sample_dims=time"}); },
                    {"static.nc: 'orog'", "lat 60, lon 180", "nan"}));
}

TEST_F(Gridded, PartsByRangeAreLeftOutOfTheStatistics) {
  const Prepared parts =
      job({"data.where.lon=[-90, 0]", "validation.where.time=['2000-04', '2000-05']",
           "test.where.time=[2000-06-01, '']"});
  EXPECT_EQ(digits_of(parts.training, 100), (std::set{0, 1, 2}));
  EXPECT_EQ(digits_of(parts.training, 1), (std::set{0, 3}));
  EXPECT_EQ(digits_of(parts.options.validation, 100), (std::set{3, 4}));
  EXPECT_EQ(parts.signature().outputs[0].max, std::vector{213.0});
  EXPECT_TRUE(fails([&] { job({"validation.where.time='2009'"}); },
                    {"'time' from 2000-01-01 to 2000-06-01"}));
  EXPECT_TRUE(fails([&] { job({"validation.where.time=2000"}); }, {"has dates"}));
}

TEST_F(Gridded, AFractionKeepsTimesAndGroupsWhole) {
  for (const auto& [setting, place, held, trained] : {std::tuple("data.stream=false", 100, 2, 4),
                                                      {"data.stream=true", 100, 2, 4},
                                                      {"validation.split=tail", 100, 2, 4},
                                                      {"validation.group=lon", 1, 1, 3},
                                                      {"validation.group=file", 100, 3, 3}}) {
    const Prepared parts = job({"validation.fraction=0.4", setting});
    EXPECT_EQ(digits_of(parts.options.validation, place).size(), held) << setting;
    EXPECT_EQ(digits_of(parts.training, place).size(), trained) << setting;
  }
}

TEST_F(Gridded, ALaggedTargetIsSplitByTheTimesOfTheInputs) {
  const Prepared parts =
      job({"data.file=" + scratch.path("run-2.nc"), "data.inputs=" + entry("run-1.nc", "T"),
           "data.targets=" + entry("run-2.nc", "y", ", sample_dims=[0, 1, 2]"),
           "validation.fraction=0.5", "test.where.time='2000-01'"});
  EXPECT_EQ(parts.options.validation.size(), 8);
  EXPECT_FALSE(digits_of(parts.training, 100).contains(3));
}

TEST_F(Gridded, ValidationBorrowsNothingThatEachRunHasForItself) {
  for (const int run : {1, 2}) {
    write_run(fmt::format("other-{}.nc", run), 3 + 3 * run, 2000);
    write_netcdf(scratch.path(fmt::format("soil-{}.nc", run)),
                 {{"soil", orog + run, {"lat", "lon"}}});
  }
  EXPECT_TRUE(fails(
      [&] {
        job({"data.inputs=['T', " + entry("soil-*.nc", "soil") + "]",
             "validation.file=" + scratch.path("other-*.nc")});
      },
      {"other-1.nc", "'soil'"}));
}

TEST_F(Gridded, ASeriesIsNotRepeatedWholeBesideSnapshots) {
  write_netcdf(scratch.path("co2.nc"), {{"co2", ones({3}), {"time"}}, months(0, 3, 2000)});
  EXPECT_TRUE(fails(
      [&] {
        job_on_snapshots({0, 1, 2}, {"data.inputs=['T', " + entry("co2.nc", "co2") + "]"});
      },
      {"'co2' has 3 times", "add 'time' to sample_dims"}));
}

TEST_F(Gridded, SnapshotsOfOneTimeStayOnOneSide) {
  const Prepared parts =
      job_on_snapshots({0, 1, 0, 1}, {"validation={fraction=0.5, split='tail'}"});
  EXPECT_EQ(digits_of(parts.training, 100), std::set{0});
  EXPECT_EQ(digits_of(parts.options.validation, 100), std::set{1});
  EXPECT_EQ(job_on_snapshots({0, 0, 0, 0}, {"validation.fraction=0.3"}).options.validation.size(),
            8);
}

TEST_F(Gridded, TimesAreComparedToTheSecondOrElseKeptApart) {
  const auto write_hours = [&](const char* name, const Tensor& times, const char* units) {
    const Tensor y = 100 * reshape(arange(3, DType::float32), {3, 1, 1}) + orog;
    write_netcdf(scratch.path(name),
                 {{"T", -y, all}, {"y", y, all}, {"time", times, {"time"}, {{"units", units}}}});
  };
  const Names settings{"data.inputs='T'", "validation.fraction=0.5"};
  const Tensor hours = arange(3, DType::float32);
  write_hours("run-1.nc", 1 + hours / 24, "days since 2000-01-01");
  write_hours("run-2.nc", hours, "hours since 2000-01-02");
  const Prepared members = job(settings);
  EXPECT_EQ(members.options.validation.size(), 16);
  EXPECT_EQ(digits_of(members.training, 100).size(), 2);
  write_hours("run-2.nc", hours, "months since 2001-01-01");
  const Prepared apart = job(settings);
  EXPECT_EQ(apart.options.validation.size(), 24);
  EXPECT_TRUE(mentions(apart.log(), "no two files count as sharing a time"));
  write_run("member.nc", 9, 2000);
  EXPECT_EQ(
      job({"data.inputs='T'", "validation.file=" + scratch.path("member.nc")}).training.size(), 48);
}

TEST_F(Gridded, FineTuningKeepsTheSplit) {
  const Prepared first = job({"validation={fraction=0.3, group='lon'}", "train.seed=5"});
  run_job(first.job, {.out = scratch.path("first")});
  const auto tune = [&](const char* fraction) {
    return prepare(
        {fraction, "data.inputs=['T', " + entry("static.nc", "orog") + ", 'lat', 'time']"},
        "[data]\nfile='run-*.nc'\n[model]\nfrom='first'\n[train]\nepochs=1");
  };
  EXPECT_EQ(digits_of(tune("validation.fraction=0.3").options.validation, 1),
            digits_of(first.options.validation, 1));
  EXPECT_TRUE(fails([&] { tune("validation.fraction=0.5"); }, {"has learnt 12 of the 24"}));
}

TEST_F(Gridded, ARunThatSplitSingleSamplesResumesSo) {
  // Its checkpoint names no group, as those of earlier releases.
  const Config old = job({"validation={fraction=0.4, group=false}", "train.epochs=2"}).job;
  run_job(Config(old).set("train", Config(old["train"]).set("epochs", 1)),
          {.out = scratch.path("old")});
  const JobResult resumed = run_job(Config(old).set("validation", {{"fraction", 0.4}}),
                                    {.out = scratch.path("old"), .resume = true});
  EXPECT_EQ(resumed.history.epochs.back().val_loss, run_job(old).history.epochs.back().val_loss);
}

TEST_F(Gridded, ValidationFilesMayShareTimesButNotSamples) {
  const std::string own = "validation.file=" + scratch.path("member.nc");
  write_run("member.nc", 5, 1980, /*warming=*/1);
  EXPECT_EQ(job({own}).options.validation.size(), 24);
  write_run("member.nc", 5, 1980);
  EXPECT_TRUE(fails([&] { job({own}); }, {"member.nc", "repeats", "2000-06-01"}));
  EXPECT_EQ(job({own, "validation.where.time=['2000-07', '']"}).options.validation.size(), 16);
}

TEST_F(Gridded, ATimeThatOnlyCountsIsKeptWhole) {
  for (const bool has_dates : {false, true}) {
    const Names dims{"time_counter", "lat", "lon"};
    for (int month = 0; month < 3; ++month) {
      const Tensor y = unsqueeze(orog + 100 * month, 0);
      LabelledArray dates = months(month, 1, 2000);
      dates = {"time_centered", dates.values, {"time_counter"}, dates.attributes};
      write_netcdf(scratch.path(fmt::format("nemo-{}.nc", month)),
                   {{"T", -y, dims},
                    {"y", y, dims, {{"coordinates", has_dates ? "time_centered" : "lat"}}},
                    {"time_counter", zeros({1}), {"time_counter"}},
                    dates,
                    lat,
                    lon});
    }
    const auto held = [&](const char* setting) {
      return digits_of(job({"data.file=" + scratch.path("nemo-*.nc"), "data.inputs='T'",
                            "data.sample_dims=['time_counter', 'lat', 'lon']", setting})
                           .options.validation,
                       100);
    };
    EXPECT_EQ(held("validation.fraction=0.34").size(), 1);
    if (!has_dates) continue;
    EXPECT_EQ(held("validation.where.time_counter='2000-02'"), std::set{1});
  }
}

TEST_F(Gridded, ScenariosMayNotShareTheirHistory) {
  const auto with_warming = [&](const Tensor& warming, const char* where) {
    const Tensor y = 100 * reshape(arange(3), {3, 1, 1}).to(DType::float32) + orog;
    write_netcdf(scratch.path("scenario.nc"),
                 {{"T", warming - y, all}, {"y", y, all}, months(0, 3, 2000), lat, lon});
    return job({"validation.file=" + scratch.path("scenario.nc"), where}).options.validation.size();
  };
  const Tensor late = tensor<float>({0, 0, 1}, {3, 1, 1});
  EXPECT_TRUE(fails([&] { with_warming(late, "train.seed=0"); },
                    {"repeats", "2000-01-01", "2000-02-01", "`where`"}));
  EXPECT_EQ(with_warming(late, "validation.where.time='2000-03'"), 8);
  EXPECT_EQ(with_warming(tensor<float>({0, 0, 0, 1}), "train.seed=0"), 24);
}

TEST_F(Gridded, FineTuningOnAnotherSelectionKnowsWhatWasLearnt) {
  run_job(job({"data.inputs='T'", "data.where.lon=[0, 180]", "validation.where.lon=0"}).job,
          {.out = scratch.path("first")});
  const auto tune = [&](const char* part) {
    return prepare({part, "data.where.lat=60", "data.missing=drop"},
                   "[data]\nfile='run-*.nc'\n[model]\nfrom='first'\n[train]\nepochs=1");
  };
  EXPECT_TRUE(fails([&] { tune("validation.where.lon=[0, 90]"); }, {"has learnt 6 of the 12"}));
  EXPECT_EQ(tune("validation.where.lon=270").options.validation.size(), 6);
}

TEST_F(Gridded, ATargetIsAnInputOnlyOfAnAutoencoder) {
  EXPECT_TRUE(
      fails([&] { job({"data.inputs=['T', 'y']"}); }, {"'y' is both a target and an input"}));
  EXPECT_EQ(job({"data.inputs='y'"}).training.size(), 48);
}

TEST_F(Gridded, FlagsNameTheClassesOfATarget) {
  const Config flags{{"flag_values", Config::list().push_back(0).push_back(1)},
                     {"flag_meanings", "calm windy"}};
  write_netcdf(
      scratch.path("flags.nc"),
      {{"T", orog, {"lat", "lon"}}, {"y", (orog > 5).to(DType::int32), {"lat", "lon"}, flags}});
  const auto classes = [&](const char* width) {
    return job({"data.file=" + scratch.path("flags.nc"), "data.inputs='T'",
                "data.sample_dims=['lat', 'lon']", "train.loss=cross_entropy", width})
        .signature()
        .outputs[0]
        .classes;
  };
  EXPECT_EQ(classes("model.layers.0.out=2"), (Names{"calm", "windy"}));
  EXPECT_EQ(classes("model.layers.0.out=3"), Names());
}

TEST_F(Gridded, TheSameGridUnderOtherNamesIsPointedOut) {
  write_netcdf(scratch.path("static.nc"),
               {{"orog", orog, {"lat", "x"}}, lat, {"x", lon.values, {"x"}}});
  EXPECT_TRUE(fails([&] { job({}); }, {"static.nc", "rename 'x' to 'lon'"}));
}

TEST_F(Gridded, WeightsLineUpWithTheOutput) {
  const auto weights = [&](Names settings) {
    settings.insert(settings.begin(), {"data.weight=cos(lat)", "data.inputs='T'"});
    return job(settings).training.batch(std::vector<std::int64_t>{4})["sample_weight"];
  };
  EXPECT_TRUE(holds(weights({}), {0.5}));
  EXPECT_TRUE(holds(weights({"data.weight=" + entry("static.nc", "orog")}), {10}));
  const Tensor on_map =
      weights({"data.sample_dims=time", "model.layers=[{type='conv2d', out=1, kernel_size=1}]"});
  EXPECT_EQ(on_map.shape(), (Shape{1, 1, 2}));
  EXPECT_TRUE(holds(on_map, {1, 0.5}));
  EXPECT_TRUE(
      holds(weights({"data.sample_dims=time", "model.layers=['flatten', {type='linear', out=8}]"}),
            {1, 1, 1, 1, 0.5, 0.5, 0.5, 0.5}));
  EXPECT_TRUE(fails([&] { weights({"data.weight=cos(lon)"}); }, {"lon 180", "weight -1"}));
}

TEST_F(Gridded, StoredVariablesLieBesideEachOther) {
  const StoredVariable y(scratch.path("run-*.nc"), "y", {.sample_dims = all});
  const StoredVariable time = y.beside(scratch.path("run-*.nc"), "time");
  const Dataset data =
      open_dataset({{"targets", y}, {"orog", y.beside(scratch.path("static.nc"), "orog")}});
  EXPECT_TRUE(holds(data.batch(std::vector<std::int64_t>{47, 9})["orog"], {13, 1}));
  EXPECT_EQ(digits_of(date_split(data, time, "2000-03", "2000-04-01").validation, 100),
            (std::set{2, 3}));
  EXPECT_EQ(digits_of(group_split(data, time, 0.5).training, 100).size(), 3);
}

}  // namespace
}  // namespace glia::test

#endif
