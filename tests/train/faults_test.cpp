// Training that would do nothing, something else than it was asked, or harm.
#include "support/expect.hpp"
#include "support/scratch.hpp"

#include <glia/glia.hpp>

#include <atomic>
#include <cmath>
#include <thread>

namespace glia::test {
namespace {

class Faults : public ::testing::TestWithParam<bool> {
 protected:
  Faults() { manual_seed(1); }

  History run(TrainOptions options, const Dataset& samples) const {
    options.compile = GetParam();
    return train(model, samples, adam, options);
  }
  History run(const TrainOptions& options) const { return run(options, data); }

  TensorMap state() const {
    TensorMap all = model.state().tensors;
    for (const auto& [name, values] : adam.state()) all.set("optimizer/" + name, values);
    all.set("random", default_generator().state());
    return all;
  }

  /// The run must fail in its second step, and leave all as it was after the first.
  void expect_undone(TrainOptions options, const Dataset& samples,
                     const std::vector<std::string>& parts) const {
    TensorMap before;
    options.callbacks = {keep_best(), {.on_step = [&](Progress&) { before = state(); }}};
    options.shuffle = false;
    EXPECT_TRUE(fails([&] { run(options, samples); }, parts));
    ASSERT_FALSE(before.empty());
    for (const auto& [name, values] : state()) EXPECT_TRUE(near(values, before[name])) << name;
  }

  Dataset with_input(std::int64_t sample, double value) const {
    return {update_slice(x, 0, sample, full({1, 3}, value)), y};
  }

  Tensor x = 1 + Generator(2).uniform({16, 3}), y = Generator(3).normal({16, 1});
  Dataset data{x, y};
  Parameter gain{ones({3})};
  nn::Sequential model{nn::Lambda([](const Tensor& v) { return sqrt(v); }),
                       nn::Linear(3, 40),
                       nn::BatchNorm(40),
                       nn::Dropout(0.2),
                       nn::Linear(40, 40),
                       nn::Linear(40, 1)};
  optim::Adam adam{model.parameters()};
};

INSTANTIATE_TEST_SUITE_P(CompiledOrEager, Faults, ::testing::Bool());

TEST_P(Faults, ALossThatIsNotFiniteIsUndoneAndExplained) {
  expect_undone({.batch_size = 4}, with_input(6, -1),
                {"loss is NaN at step 2", "sqrt in module '0'", "sample 6 "});
  expect_undone({.batch_size = 4, .clip_norm = 1, .accumulate = 2}, with_input(13, NAN),
                {"step 2", "'inputs' holds NaN", "sample 13 "});
  EXPECT_TRUE(fails(
      [&] {
        run({.batch_size = 4}, with_input(9, -1).streamed({2, 8}));
      },
      {"sqrt", "sample 9 "}));
  EXPECT_TRUE(fails([&] { run({.validation = with_input(5, -1)}); },
                    {"validation loss is NaN", "sqrt", "sample 5 "}));
}

TEST_P(Faults, AGradientThatIsNotFiniteIsUndoneAndExplained) {
  const auto length = [&](const Batch& batch) {
    return mean(sqrt(square(model(batch["inputs"])) * batch["targets"]));
  };
  const Dataset weighted(x, update_slice(ones({16, 1}), 0, 14, zeros({1, 1})));
  for (const std::int64_t accumulate : {1, 2}) {
    expect_undone({.batch_size = 8 / accumulate, .objective = length, .accumulate = accumulate},
                  weighted, {"a gradient is NaN", "step 2", "gradient of sqrt", "sample 14 "});
  }
  const optim::LBFGS lbfgs(model.parameters());
  EXPECT_TRUE(fails([&] { train(model, weighted, lbfgs, {.objective = length}); }, {"gradient"}));
  EXPECT_TRUE(min(isfinite(model.flat_parameters())).item<bool>());
}

TEST_P(Faults, AGradientThatOverflowsInAProductIsFound) {
  const nn::Linear wide(40, 40);
  const auto huge = [&](const Batch& batch) { return 1e25 * sum(wide(batch["x"])); };
  wide.set_flat_parameters(zeros({wide.parameter_count()}));
  Trainer trainer(wide, optim::SGD(wide.parameters()), {.objective = huge, .compile = GetParam()});
  EXPECT_TRUE(fails([&] { trainer.step({{"x", full({2, 40}, 1e25)}}); }, {"gradient", "undone"}));
  EXPECT_EQ(trainer.step({{"x", full({2, 40}, 1e-25)}}).loss, 0);
  EXPECT_EQ(trainer.optimizer().step_count(), 1);
}

TEST_P(Faults, AValueThatIsMaskedIsNotBlamed) {
  const Tensor gaps =
      update_slice(update_slice(y, 0, 4, full({1, 1}, NAN)), 0, 7, full({1, 1}, NAN));
  const Dataset masked(TensorMap{{"inputs", x}, {"targets", gaps}, {"mask", arange(16) != 4}});
  expect_undone({.batch_size = 4}, masked, {"'targets' holds NaN", "sample 7 "});
}

TEST_P(Faults, AnUpdateThatSpoilsTheWeightsIsAnError) {
  const optim::SGD wild(model.parameters(), {.lr = 1e300});
  EXPECT_TRUE(fails([&] { train(model, data, wild, {.compile = GetParam()}); }, {"after step 1"}));
}

TEST_P(Faults, AnOptimizerThatWouldDoNothingIsRefused) {
  const nn::Module copy = model.clone();
  const TrainOptions options{.compile = GetParam()};
  EXPECT_TRUE(fails([&] { train(copy, data, adam, options); }, {"nothing would be trained"}));
  const auto of_copy = [&](const Batch& batch) { return mean(copy(batch["inputs"] * gain)); };
  EXPECT_TRUE(fails([&] { run({.objective = of_copy}); }, {"nothing would be trained"}));
  train(copy, data, optim::SGD({gain}), {.objective = of_copy, .compile = GetParam()});
  model.freeze("*");
  EXPECT_TRUE(fails([&] { run({}); }, {"nothing would be trained"}));
}

TEST_P(Faults, AScheduleBelongsToItsCall) {
  std::vector<double> rates;
  const Callback note{.on_step = [&](Progress&) { rates.push_back(adam.lr()); }};
  adam.set_schedule(optim::Schedule::exponential(0.5));
  for (int call = 0; call < 2; ++call)
    run({.batch_size = 8, .schedule = optim::Schedule::cosine(2), .callbacks = {note}});
  EXPECT_TRUE(near(tensor(rates), tensor({5e-4, 0.0, 5e-4, 0.0}), 1e-12));
  EXPECT_DOUBLE_EQ(adam.lr(), 1e-3 / 16);
}

TEST_P(Faults, AChangeToWhatTheStepCapturedIsFollowedOrRefused) {
  double number = 1;
  Tensor values = ones({});
  const Buffer cell(ones({}));
  const auto objective = [&](const Batch& batch) {
    return number * values * cell * (1 + 0 * mean(model(batch["inputs"])));
  };
  const auto run_changing = [&](std::int64_t step, const std::function<void()>& change) {
    const Callback callback{.on_step = [&](Progress& progress) {
      if (progress.step == step) change();
    }};
    return run({.epochs = 2, .batch_size = 2, .objective = objective, .callbacks = {callback}});
  };
  EXPECT_EQ(run_changing(3, [&] { cell.assign(cell * 2); }).batch_losses.back(), 2);
  for (const std::int64_t step : {1, 8, 13}) {
    for (const bool is_number : {true, false}) {
      const auto change = [&] { is_number ? void(number += 1) : void(values = values + 1); };
      if (GetParam()) {
        EXPECT_TRUE(fails([&] { run_changing(step, change); }, {"Buffer"}));
      } else {
        const double loss = run_changing(step, change).batch_losses.back();
        EXPECT_EQ(loss, 2 * number * values.item<double>());
      }
    }
  }
  Trainer trainer(model, adam, {.objective = objective});
  trainer.step({{"inputs", x}});
  number += 1;
  EXPECT_TRUE(fails([&] { trainer.step({{"inputs", x}}); }, {"Buffer"}));
  number -= 1;
  const auto take = [&](int steps) {
    for (int step = 0; step < steps; ++step) trainer.step({{"inputs", x}});
  };
  take(70);
  number += 1;
  EXPECT_TRUE(fails([&] { take(32); }, {"Buffer"}));
}

TEST_P(Faults, TheReaderRestsWhileTheUsersCodeRuns) {
  std::atomic<int> inside = 0, clashes = 0;
  const auto use_library = [&] {
    clashes += ++inside > 1 ? 1 : 0;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    --inside;
  };
  const Dataset slow(400, [&](Dataset::Indices indices) {
    use_library();
    return Batch{{"inputs", ones({std::ssize(indices), 3})}};
  });
  const TensorFunction on_host = [&](const std::vector<Tensor>&) {
    use_library();
    return std::vector<Tensor>();
  };
  const auto objective = [&](const Batch& batch) {
    use_library();
    host_call(on_host, {}, {});
    return mean(batch["inputs"] * gain);
  };
  const Callback::Hook hook = [&](Progress&) { use_library(); };
  train(model, slow.streamed({2, 100}), optim::SGD({gain}),
        {.steps = 22,
         .batch_size = 10,
         .objective = objective,
         .validation = slow.subset({0}),
         .compile = GetParam(),
         .callbacks = {{hook, hook, hook}}});
  EXPECT_EQ(clashes, 0);
}

TEST(Streaming, NoiseFollowsFromTheSeedAndIsNeverRepeated) {
  const auto noise_of = [](std::uint64_t seed) {
    manual_seed(seed);
    const Dataset noisy =
        Dataset(zeros({24, 1}), zeros({24, 1})).streamed({2, 4}).map([](const Batch& batch) {
          return Batch{{"x", randn(batch["inputs"].shape())}};
        });
    const nn::Linear model(1, 1);
    const auto objective = [&](const Batch& batch) {
      return mean(batch["x"]) + 0 * mean(dropout(model(batch["x"]), 0.5));
    };
    return train(model, noisy, optim::SGD(model.parameters()),
                 {.epochs = 2, .batch_size = 2, .objective = objective, .shuffle = false})
        .batch_losses;
  };
  std::vector<double> noise = noise_of(1);
  EXPECT_EQ(noise_of(1), noise);
  EXPECT_NE(noise_of(2), noise);
  std::ranges::sort(noise);
  EXPECT_EQ(std::ranges::adjacent_find(noise), noise.end());
}

TEST(SaveBest, LeavesTheBetterModelOfTwoRuns) {
  const Scratch scratch;
  const std::string path = scratch.path("best");
  const Tensor x = Generator(1).normal({8, 1});
  const auto run = [&](float weight, const Dataset& data, const nn::Loss& loss = nn::Loss::mse()) {
    const nn::Linear model(1, 1);
    model.set_flat_parameters(tensor({weight, 0.0F}));
    train(model, data, optim::SGD(model.parameters(), {.lr = 0}),
          {.loss = loss, .callbacks = {save_best(path)}});
    return load_model(path).flat_parameters()[0].item<float>();
  };
  EXPECT_EQ(run(3, {x, x}), 3);
  EXPECT_EQ(run(5, {x, x}), 3);
  EXPECT_EQ(run(2, {x, x}), 2);
  EXPECT_TRUE(fails([&] { run(2, {x, 2 * x}); }, {path, "other data"}));
  EXPECT_TRUE(fails([&] { run(2, {x, x}, nn::Loss::l1()); }, {path, "another loss"}));

  const nn::Module wider = nn::mlp({1, 2, 1}, nn::Tanh());
  const auto refuses = [&](const std::string& best, const std::string& checkpoint,
                           const std::string& cause) {
    const optim::SGD sgd(wider.parameters());
    const TrainOptions options{.callbacks = {save_best(best)}, .checkpoint = {.path = checkpoint}};
    return fails([&] { train(wider, {x, x}, sgd, options); }, {cause}) && sgd.step_count() == 0;
  };
  EXPECT_TRUE(refuses(path, "", "another architecture"));
  EXPECT_TRUE(refuses(scratch.path("missing/best"), "", "there is no folder"));
  EXPECT_TRUE(refuses(scratch.path("one"), scratch.path("./one"), "the checkpoint too"));
}

TEST(SaveBest, ScoresAnEarlierModelByThisRunsObjective) {
  const Scratch scratch;
  const std::string path = scratch.path("best");
  const Tensor x = Generator(1).normal({8, 1});
  const auto run = [&](float weight, double factor) {
    const nn::Linear model(1, 1);
    model.set_flat_parameters(tensor({weight, 0.0F}));
    const auto objective = [&](const Batch& batch) {
      return factor * mse_loss(model(batch["inputs"]), batch["targets"]);
    };
    train(model, {x, x}, optim::SGD(model.parameters(), {.lr = 0}),
          {.objective = objective, .callbacks = {save_best(path)}});
    EXPECT_TRUE(holds(model.flat_parameters(), {weight, 0}));
    return load_model(path).flat_parameters()[0].item<float>();
  };
  EXPECT_EQ(run(3, 1e-3), 3);
  EXPECT_EQ(run(2, 1), 2);
  EXPECT_EQ(run(5, 1e-3), 2);
}

TEST(BestEpoch, IsFoundWithoutASecondLookAtOldEpochs) {
  const nn::Linear model(1, 1);
  History history;
  Progress progress{.model = model, .history = history};
  const Callback stopping = early_stopping(2);
  for (const double loss : {3, 2, 1, 5}) {
    // Old losses that were read again would now end the run.
    if (history.epochs.size() > 1) history.epochs[0].train_loss = 0;
    history.epochs.push_back({loss});
    history.compared = {history.epochs.size(), history.best_epoch()};
    stopping.on_epoch(progress);
  }
  EXPECT_FALSE(progress.stop);
  EXPECT_EQ(history.best_epoch(), 2);
}

}  // namespace
}  // namespace glia::test
