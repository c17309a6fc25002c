#include "jobs.hpp"

#include <glia/sweep.hpp>

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <set>

namespace glia::test {
namespace {

class SweepTest : public JobTest {
 protected:
  SweepTest() { write_data(1); }
  ~SweepTest() override {
    for (const std::string& name : slurm_names) unsetenv(("SLURM_ARRAY_TASK_" + name).c_str());
  }

  void write_data(int factor) const {
    std::string rows = "a,b,y\n";
    for (int i = 0; i < 12; ++i)
      rows += fmt::format("{},{},{}\n", i, i % 5, factor * (2 * i + i % 5));
    scratch.write("data.csv", rows);
  }
  Config job(const std::string& section, const Names& settings = {}) const {
    std::string text = table_job;
    text.replace(text.find("epochs = 1"), text.npos, "epochs = 3\nbatch = 5\n");
    return describe(settings, text + "[validation]\nfraction = 0.25\n[sweep]\n" + section);
  }
  SweepResult sweep(const std::string& section, const Names& settings = {},
                    const std::string& out = "sweep") {
    const Callback count{.on_step = [this](Progress& progress) {
      if (++steps == signal_step) std::raise(SIGUSR1);
      if (on_step) on_step(progress);
    }};
    return run_sweep(job(section, settings), {.out = scratch.path(out),
                                              .callbacks = {count},
                                              .on_signal = true,
                                              .follows_slurm_array = true});
  }
  ::testing::AssertionResult is_refused(const std::string& section, const Names& parts,
                                        const Names& settings = {}) {
    ::testing::AssertionResult result = fails([&] { sweep(section, settings); }, parts);
    EXPECT_EQ(steps, 0);
    return result;
  }
  void enter_array(const std::vector<int>& values) const {
    for (std::size_t i = 0; i < values.size(); ++i)
      setenv(("SLURM_ARRAY_TASK_" + slurm_names[i]).c_str(), std::to_string(values[i]).c_str(), 1);
  }
  static double loss_of(const Trial& trial) { return trial.scores.at(1).second; }

  const Names slurm_names{"ID", "MIN", "MAX", "COUNT"};
  int steps = 0, signal_step = 0;
  std::function<void(Progress&)> on_step;
};

TEST_F(SweepTest, RanksAGridWithWhatDivergesLast) {
  const SweepResult result =
      sweep("values = {train.lr = [1e30, 0.001, 0.1]}", {"train.optimizer=sgd"});
  ASSERT_EQ(result.trials.size(), 3);
  EXPECT_EQ(result.trials[0].settings["train.lr"], Config(0.1));
  EXPECT_LT(loss_of(result.trials[0]), loss_of(result.trials[1]));
  EXPECT_EQ(result.trials[2].state, Trial::State::failed);
  EXPECT_TRUE(mentions(contents(scratch.path("sweep/sweep.csv")), ",failed,1e+30,"));
  const JobResult alone = run_job(job("", {"train.optimizer=sgd", "train.lr=0.1"}));
  EXPECT_EQ(loss_of(result.trials[0]), score(alone, "val_loss"));
  EXPECT_TRUE(near(load_model(scratch.path("sweep/best")).flat_parameters(),
                   alone.model.flat_parameters()));
}

TEST_F(SweepTest, ReadsTheDataOnceAndSplitsThemAlikeForAllSeeds) {
  std::vector<Tensor> held;
  on_step = [&](Progress& progress) {
    std::filesystem::remove(scratch.path("data.csv"));
    held.push_back(all_of(progress.options->validation)["targets"]);
  };
  const SweepResult result = sweep("values = {train.seed = [1, 2]}");
  ASSERT_EQ(result.trials[1].state, Trial::State::finished) << result.trials[1].error;
  EXPECT_TRUE(near(held.front(), held.back()));
  EXPECT_NE(loss_of(result.trials[0]), loss_of(result.trials[1]));
}

TEST_F(SweepTest, DrawsWithinRangesAndKeepsItsTrialsWhenItGrows) {
  const std::string section =
      "trials = 2\n[sweep.values]\n'train.lr' = {log_uniform = [1e-4, 1e-2]}\n"
      "'train.clip_norm' = {uniform = [1, 2]}\n'model.layers.0.out' = {integers = [2, 3]}";
  sweep(section);
  const SweepResult grown = sweep(section, {"sweep.trials=4"});
  EXPECT_EQ(steps, 4 * 6);
  for (const Trial& trial : grown.trials) {
    EXPECT_NEAR(std::log10(trial.settings.get<double>("train.lr")), -3, 1);
    EXPECT_NEAR(trial.settings.get<double>("train.clip_norm"), 1.5, 0.5);
    const auto width = trial.settings.get<std::int64_t>("model.layers.0.out");
    EXPECT_NEAR(width, 2.5, 0.5);
    EXPECT_EQ(load_model(trial.folder).parameter("0.bias").numel(), width);
  }
}

TEST_F(SweepTest, GoesOnAfterASignalButNotWithAnotherJob) {
  const std::string section = "values = {train.lr = [0.01, 0.1]}";
  signal_step = 9;
  const SweepResult cut = sweep(section);
  EXPECT_TRUE(cut.interrupted);
  EXPECT_EQ(cut.trials[1].state, Trial::State::pending);
  EXPECT_FALSE(sweep(section).interrupted);
  EXPECT_EQ(steps, 12);
  sweep(section, {}, "whole");
  EXPECT_EQ(contents(scratch.path("sweep/sweep.csv")), contents(scratch.path("whole/sweep.csv")));
  steps = 0;
  EXPECT_TRUE(is_refused(section, {"train.batch was 5"}, {"train.batch=4"}));
  write_data(2);
  EXPECT_TRUE(is_refused(section, {"checksum"}));
  EXPECT_TRUE(is_refused("values = {train.clip_norm = [1]}", {"checksum"}));
}

TEST_F(SweepTest, TasksOfAnArrayShareTheTrials) {
  const std::string section = "values = {train.seed = [1, 2, 3]}";
  for (const std::vector<int>& ids : {std::vector{6, 4, 5}, {0, 4, 1}}) {
    const auto [least, most] = std::ranges::minmax(ids);
    std::int64_t pending = 3;
    for (const int id : ids) {
      enter_array({id, least, most, 3});
      const SweepResult result = sweep(section, {}, std::to_string(most));
      EXPECT_EQ(std::ranges::count(result.trials, Trial::State::pending, &Trial::state), --pending);
    }
  }
  EXPECT_EQ(steps, 2 * 3 * 6);
}

TEST_F(SweepTest, RefusesMistakesBeforeTheFirstTrial) {
  EXPECT_TRUE(is_refused("values = {train.lrr = [1]}", {"job.toml:", "'lr'"}));
  EXPECT_TRUE(is_refused("values = {train.optimizer = ['sgd', 'adma']}", {"'adam'"}));
  EXPECT_TRUE(is_refused("values = {model.layers.1.type = ['relu', 'tnah']}", {"'tanh'"}));
  EXPECT_TRUE(is_refused("values = {train.lr = {uniform = [0, 1]}}", {"'trials'"}));
  EXPECT_TRUE(
      is_refused("trials = 1\nvalues = {train.batch = {integers = [0, 999]}}", {"'batch'"}));
  EXPECT_TRUE(is_refused("values = {train.lr = [1]}", {"would be ignored"}, {"train.lr=2"}));
  EXPECT_TRUE(is_refused("values = {validation.seed = [1, 2]}", {"different samples"}));
  EXPECT_TRUE(is_refused("values = {train.loss = ['mse', 'l1']}", {"rank_by"}));
  EXPECT_TRUE(is_refused("values = {model.layers.0.out = [2, 3]}\npopulation.every_epochs = 1",
                         {"mid-run"}));
  EXPECT_FALSE(std::filesystem::exists(scratch.path("sweep")));
}

TEST_F(SweepTest, RanksOtherLossesByAMetric) {
  const std::string section = "values = {train.loss = ['mse', 'l1']}";
  EXPECT_TRUE(fails([&] { sweep(section, {"sweep.rank_by=val_rmse.x"}); }, {"'val_rmse.y'"}));
  EXPECT_EQ(steps, 2);
  const SweepResult result = sweep(section, {"sweep.rank_by=val_rmse.y", "sweep.maximize=true"});
  EXPECT_EQ(result.trials[0].scores.back().first, "val_rmse.y");
  EXPECT_GT(result.trials[0].scores.back().second, result.trials[1].scores.back().second);
}

TEST_F(SweepTest, AWeakMemberTakesOverTheWeightsAndTheOptimizerOfAStrongOne) {
  const std::string section =
      "values = {train.lr = [0.0, 0.1]}\npopulation = {every_epochs = 1, replace = 0.5}";
  const Names settings{"train.shuffle=false", "train.schedule=cosine"};
  std::vector<TensorMap> states;
  std::vector<double> rates;
  on_step = [&](Progress& progress) {
    states.push_back(progress.optimizer->state());
    rates.push_back(states.back()["lr"].item<double>());
    EXPECT_EQ(states.back()["step"].item<std::int64_t>(), progress.step);
  };
  const SweepResult result = sweep(section, settings);
  ASSERT_EQ(steps, 12) << result.table;
  // Both start their second round from member 1, and so have its moments after one more step.
  EXPECT_TRUE(near(states[4]["0.exp_avg"], states[6]["0.exp_avg"]));
  EXPECT_FALSE(near(states[0]["0.exp_avg"], states[2]["0.exp_avg"]));
  EXPECT_TRUE(mentions(contents(scratch.path("sweep/lineage.csv")),
                       fmt::format("\n2,0,1,{},", to_string(Config(rates[4])))));
  EXPECT_EQ(result.trials[0].epoch, 3);
  // The strong member's pauses change nothing.
  const JobResult alone =
      run_job(job("", {settings[0], settings[1], "train.lr=0.1", "train.run_seed=1"}));
  EXPECT_TRUE(
      mentions(contents(scratch.path("sweep/lineage.csv")),
               fmt::format("\n2,1,1,0.1,{}\n", alone.history.epochs[1].val_loss.value_or(0))));
}

TEST_F(SweepTest, APopulationPerturbsItsSettingsAlikeAfterASignal) {
  const std::string section =
      "trials = 2\npopulation.every_epochs = 2\n[sweep.values]\n"
      "train.lr = {log_uniform = [1e-6, 1.0]}\ntrain.optimizer.weight_decay = {uniform = [0, 0.1]}";
  std::set<double> rates, decays;
  on_step = [&](Progress& progress) {
    rates.insert(progress.optimizer->lr());
    decays.insert(progress.optimizer->config().get<double>("weight_decay"));
  };
  const SweepResult whole = sweep(section, {"train.optimizer.type=adamw"}, "whole");
  EXPECT_EQ(whole.trials[1].state, Trial::State::finished) << whole.trials[1].error;
  EXPECT_EQ(rates.size(), 3);
  EXPECT_EQ(decays.size(), 3);
  EXPECT_NEAR(std::abs(std::log(whole.trials[0].settings.get<double>("train.lr") /
                                whole.trials[1].settings.get<double>("train.lr"))),
              std::log(1.2), 1e-4);
  signal_step = steps + 9;
  EXPECT_TRUE(sweep(section, {"train.optimizer.type=adamw"}).interrupted);
  sweep(section, {"train.optimizer.type=adamw"});
  EXPECT_EQ(steps, 24);
  for (const std::string file : {"lineage.csv", "best/model.safetensors"})
    EXPECT_EQ(contents(scratch.path("sweep/" + file)), contents(scratch.path("whole/" + file)));
}

}  // namespace
}  // namespace glia::test
