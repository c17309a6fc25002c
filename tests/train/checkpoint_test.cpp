#include "support/expect.hpp"
#include "support/limits.hpp"
#include "support/own_optimizers.hpp"
#include "support/scratch.hpp"

#include <glia/glia.hpp>

#include <csignal>

namespace glia::test {
namespace {

/// Ends a run without warning, as a kill would.
struct Crash {};

class Resume : public ::testing::Test {
 protected:
  /// A new process, with other initial weights each time, as there is no seed after the first.
  History run(std::int64_t width = 6) {
    model = nn::Sequential{nn::Linear(3, width), nn::BatchNorm(width), nn::Dropout(0.3),
                           nn::Linear(width, 1)};
    if (signature) model = model.with_signature(*signature);
    const optim::Optimizer optimizer = optim::make_optimizer(method, model.parameters());
    TrainOptions own = options;
    own.callbacks.push_back(keep_best());
    return train(model, data, optimizer, own);
  }

  void at_step(std::int64_t step, const std::function<void(Progress&)>& action) {
    options.callbacks = {{.on_step = [=](Progress& progress) {
      if (progress.step == step) action(progress);
    }}};
  }

  void start_afresh() {
    std::remove(path.c_str());
    options.callbacks.clear();
    manual_seed(1);
  }

  void expect_to_end_as(const std::function<void()>& first_part) {
    start_afresh();
    const History expected = run();
    const std::string checkpoint = contents(path);
    const nn::State weights = model.state();
    start_afresh();
    first_part();
    options.callbacks.clear();
    const History resumed = run();
    EXPECT_EQ(resumed.batch_losses, expected.batch_losses);
    ASSERT_EQ(resumed.epochs.size(), expected.epochs.size());
    EXPECT_TRUE(near(resumed.epochs[0].metrics["size"], expected.epochs[0].metrics["size"]));
    EXPECT_TRUE(contents(path) == checkpoint);
    for (const auto& [name, values] : model.state().tensors)
      EXPECT_TRUE(near(values, weights.tensors[name]));
  }

  Scratch scratch;
  const std::string path = scratch.path("checkpoint");
  Dataset data{Generator(1).normal({38, 3}), Generator(2).normal({38, 1})};
  Config method = "adam";
  TrainOptions options{.epochs = 3,
                       .batch_size = 5,
                       .validation = data.subset({1, 2, 3}),
                       .metrics =
                           [](const Tensor& output, const Tensor&) {
                             return TensorMap{{"size", mean(abs(output))}};
                           },
                       .schedule = optim::make_schedule("cosine", {4, 12}),
                       .accumulate = 2,
                       .checkpoint = {.path = path, .every_steps = 1, .resume = true}};
  std::optional<Signature> signature;
  nn::Module model;
};

TEST_F(Resume, AfterAnyStepEndsWithTheSameBits) {
  for (const bool streams : {false, true}) {
    if (streams) data = data.streamed({3, 15});
    for (const std::int64_t step : {1, 2, 4, 5, 7, 12}) {
      SCOPED_TRACE(step);
      expect_to_end_as([&] {
        at_step(step, [](Progress&) { throw Crash(); });
        EXPECT_THROW(run(), Crash);
        if (step == 1) manual_seed(1);
      });
    }
  }
}

TEST_F(Resume, KeepsTheAverageOfTheWeights) {
  options.average = {.decay = 0.8, .start = 2};
  for (const std::int64_t step : {2, 5, 7, 12}) {
    expect_to_end_as([&] {
      at_step(step, [](Progress&) { throw Crash(); });
      EXPECT_THROW(run(), Crash);
    });
  }
  expect_to_end_as([&] { run(); });
  options.average = {.decay = 0.9, .start = 2};
  EXPECT_TRUE(fails([&] { run(); }, {"average.decay was 0.8"}));
  options.average.reset();
  EXPECT_TRUE(fails([&] { run(); }, {"average"}));
}

TEST_F(Resume, ATrainerRemakesAnOptimizerOfOnesOwn) {
  register_own_optimizers();
  model = nn::Linear(3, 1);
  const std::vector<Parameter> all = model.parameters();
  const optim::Optimizer optimizer =
      optim::make_optimizer("own_factored", all, {{{all[1]}, {{"momentum", 0}}}});
  optimizer.set_schedule(optim::Schedule::exponential(0.5));
  const Batch batch = data.batch(std::vector<std::int64_t>{1, 2, 3});
  Trainer first(model, optimizer);
  first.step(batch);
  first.save(path);
  Trainer second(path);
  for (Trainer* each : {&first, &second}) each->step(batch);
  EXPECT_TRUE(near(second.model().flat_parameters(), model.flat_parameters()));
}

TEST_F(Resume, KeepsTheSignatureAndTheTermsOfAnOpenEpoch) {
  constexpr auto standard = Signature::Normalization::standard;
  signature = Signature{{{"x", {3}, standard}}, {{"y", {}, standard}}};
  options.objective = [&](const Batch& batch) {
    const Tensor error = model(batch["inputs"]) - batch["targets"];
    return TensorMap{
        {"square", mean(square(error))}, {"bias", square(mean(error))}, {"a/b", mean(abs(error))}};
  };
  for (const std::int64_t step : {3, 5, 8}) {
    expect_to_end_as([&] {
      at_step(step, [](Progress&) { throw Crash(); });
      EXPECT_THROW(run(), Crash);
    });
  }
  EXPECT_EQ(load_model(path).signature()->to_config(), model.signature()->to_config());
  signature->outputs[0].name = "z";
  EXPECT_TRUE(fails([&] { run(); }, {"signature.outputs.z was absent"}));
  signature.reset();
  EXPECT_TRUE(fails([&] { run(); }, {"signature was", "now absent"}));
}

TEST_F(Resume, KeepsWhatTheStepUsesOutsideTheModel) {
  for (const bool compiles : {true, false}) {
    const auto run_for = [&](std::int64_t epochs, bool has_noise = true) {
      manual_seed(1);
      const nn::Sequential student{nn::Linear(3, 4), nn::BatchNorm(4), nn::Linear(4, 1)};
      const Parameter nu(scalar(1));
      const Buffer strength(zeros({})), calls(zeros({}));
      const Generator noise(3);
      nn::Module teacher;
      const auto taught = compile([&](const Tensor& x) { return teacher(x); });
      const auto objective = [&](const Batch& batch) {
        calls.assign(calls + 1);
        const Tensor& x = batch["inputs"];
        const Tensor y = student(has_noise ? x + noise.normal({3}) : x);
        return mse_loss(nu * y, batch["targets"]) + strength * mse_loss(y, taught(x));
      };
      const auto follow = [&](Progress&) {
        teacher.set_flat_parameters((teacher.flat_parameters() + student.flat_parameters()) / 2);
        strength.assign(strength + 0.1);
      };
      const auto make_teacher = [&](Progress&) {
        teacher = student.clone();
        teacher.freeze();
      };
      std::vector<Parameter> trained = student.parameters();
      trained.push_back(nu);
      train(student, data, optim::Adam(trained, {.lr = 0.1}),
            {.epochs = epochs,
             .batch_size = 19,
             .objective = objective,
             .compile = compiles,
             .callbacks = {{.on_step = follow, .on_start = make_teacher}},
             .checkpoint = {.path = path, .resume = true}});
      EXPECT_TRUE(holds(calls, {2.0 * epochs}));
      return concat({student.flat_parameters(), teacher.flat_parameters(), stack({nu, strength})});
    };
    start_afresh();
    const Tensor expected = run_for(4);
    EXPECT_TRUE(near(run_for(4), expected));
    start_afresh();
    run_for(2);
    EXPECT_TRUE(fails([&] { run_for(4, false); }, {path, "outside the model", "int64"}));
    EXPECT_TRUE(near(run_for(4), expected));
  }
}

TEST_F(Resume, KeepsWhatACallbackHasSwitched) {
  const auto code = optim::Schedule::from_function([](double lr, std::int64_t) { return lr / 3; });
  const std::vector<std::function<void(Progress&)>> changes{
      [](Progress& progress) { progress.model.unfreeze(); },
      [](Progress& progress) { progress.model.freeze("1.*"); },
      [](Progress& progress) { progress.model.child("2").eval(); },
      [](Progress& progress) { progress.optimizer->set_schedule(std::nullopt); },
      [](Progress& progress) { progress.optimizer->set_schedule(optim::Schedule::cosine(5)); },
      [&](Progress& progress) { progress.optimizer->set_schedule(code); }};
  for (const auto& change : changes) {
    const auto run_for = [&](std::int64_t epochs, bool starts_frozen = true) {
      manual_seed(1);
      model = nn::Sequential{nn::Linear(3, 4), nn::BatchNorm(4, {.affine = false}),
                             nn::Dropout(0.3), nn::Linear(4, 1)};
      if (starts_frozen) model.freeze("0.*");
      options.epochs = epochs;
      return train(model, data, optim::Adam(model.parameters()), options).batch_losses;
    };
    start_afresh();
    at_step(2, change);
    const std::vector<double> expected = run_for(3);
    std::remove(path.c_str());
    run_for(2);
    if (&change == &changes.back()) {
      EXPECT_TRUE(fails([&] { run_for(3); }, {"schedule that is code", "on_start"}));
      options.callbacks.push_back({.on_start = change});
    }
    if (&change == changes.data()) {
      run_for(2, /*starts_frozen=*/false);
    } else {
      EXPECT_TRUE(fails([&] { run_for(3, /*starts_frozen=*/false); }, {"frozen parameters"}));
    }
    EXPECT_EQ(run_for(3), expected) << &change - changes.data();
  }
}

TEST_F(Resume, ARunThatEndedGoesOnAsALongerOne) {
  register_own_optimizers();
  for (const char* optimizer : {"adam", "lbfgs", "broyden", "muon", "own_factored"}) {
    method = Config{{"type", optimizer}, {"lr", 0.01}};
    for (const std::int64_t steps : {4, 6, 12}) {
      expect_to_end_as([&] {
        options.steps = steps;
        run();
        options.steps = 0;
      });
    }
  }
  options.epochs = 2;
  EXPECT_TRUE(fails([&] { run(); }, {"at step 12", "ends at step 8"}));
}

TEST_F(Resume, ASignalStopsAtOnceAndTheHandlerIsRestored) {
  options.checkpoint = {.path = path, .every_epochs = 9, .resume = true, .on_signal = true};
  const auto hosts = [](int) {};
  for (const auto& [signal, step] : {std::pair(SIGTERM, 3), {SIGUSR1, 4}, {SIGINT, 9}}) {
    const auto before = std::signal(signal, hosts);
    expect_to_end_as([&, signal = signal, step = step] {
      at_step(step, [=](Progress&) { std::raise(signal); });
      const History history = run();
      EXPECT_TRUE(history.interrupted);
      EXPECT_EQ(history.batch_losses.size(), step);
    });
    EXPECT_EQ(std::signal(signal, before), +hosts);
  }
}

TEST_F(Resume, CheckpointsComeWhenTheyAreDue) {
  const auto saved_steps = [&](const CheckpointOptions& checkpoint) {
    std::vector<std::int64_t> steps;
    std::int64_t step = 0;
    start_afresh();
    options.checkpoint = checkpoint;
    options.callbacks = {
        {.on_step = [&](Progress& progress) { progress.checkpoint = (step = progress.step) == 1; },
         .on_save = [&](Archive&) { steps.push_back(step); }}};
    run();
    return Shape(steps);
  };
  EXPECT_EQ(saved_steps({.path = path}), (Shape{1, 4, 8, 12}));
  EXPECT_EQ(saved_steps({.path = path, .every_epochs = 2, .every_steps = 5}),
            (Shape{1, 5, 8, 10, 12}));
  EXPECT_EQ(saved_steps({.path = path, .every_minutes = 1e-12}).size(), 12);
  EXPECT_TRUE(fails([&] { saved_steps({.resume = true}); }, {"needs a path"}));
  EXPECT_TRUE(fails([&] { saved_steps({.path = path + "/x"}); }, {"there is no folder"}));
}

TEST_F(Resume, EarlyStoppingStaysStopped) {
  options.epochs = 50;
  options.callbacks = {early_stopping(1, 1e9)};
  EXPECT_EQ(run().epochs.size(), 2);
  EXPECT_EQ(run().epochs.size(), 2);
}

TEST_F(Resume, AChangeIsNamed) {
  options.checkpoint.identity = {{"mesh", "coarse"}};
  run();
  EXPECT_TRUE(fails([&] { run(7); }, {path, "model.layers.0.out was 6, and is now 7"}));
  options.checkpoint.identity = {{"mesh", "fine"}};
  method = "sgd";
  data = data.subset({0, 1, 2});
  EXPECT_TRUE(fails([&] { run(); }, {"mesh was \"coarse\"", "training was 38", "\"adam\""}));
}

TEST_F(Resume, OtherSamplesAreRefusedButNotOtherRounding) {
  const Tensor x = Generator(1).normal({38, 3}), y = Generator(2).normal({38, 1});
  const auto mapped = [](const Dataset& plain) {
    return plain.map([](const Batch& batch) { return batch; });
  };
  for (const bool is_loaded : {false, true}) {
    const auto run_on = [&](const Dataset& samples) {
      data = is_loaded ? mapped(samples) : samples;
      run();
    };
    start_afresh();
    run_on({x, y});
    run_on({x * (1 + 2e-7), y});
    EXPECT_TRUE(fails(
        [&] {
          run_on({x, update_slice(y, 0, 20, zeros({1, 1}))});
        },
        {path, "training samples", "'targets'"}));
    EXPECT_TRUE(fails([&] { run_on({flip(x, {0}), y}); }, {"'inputs'"}));
  }
  data = mapped({x, y});
  options.validation = data.subset({1, 2, 4});
  EXPECT_TRUE(fails([&] { run(); }, {"validation samples"}));
}

TEST_F(Resume, AnotherScheduleIsRefusedButNotALongerRunsOwn) {
  const auto code = [](double rate) {
    return optim::Schedule::from_function(
        [=](double lr, std::int64_t t) { return lr / (1 + rate * t); });
  };
  run();
  options.epochs = 4;
  options.schedule = optim::make_schedule("cosine", {4, 16});
  EXPECT_EQ(run().epochs.size(), 4);
  for (const auto& other : {std::optional(optim::Schedule::cosine(99)), {code(1)}, {}}) {
    options.schedule = other;
    EXPECT_TRUE(fails([&] { run(); }, {"schedule"}));
  }
  start_afresh();
  options.schedule = code(1);
  run();
  run();
  options.schedule = code(2);
  EXPECT_TRUE(fails([&] { run(); }, {"schedule"}));
}

TEST_F(Resume, TheFileHasOneWriter) {
  const auto rival = [&] { train(model, data, optim::Adam(model.parameters()), options); };
  at_step(2, [&](Progress&) { EXPECT_TRUE(fails(rival, {"another run is using"})); });
  run();
  const std::string whole = contents(path);
  options.checkpoint.resume = false;
  EXPECT_TRUE(fails([&] { run(); }, {path, "exists already", "resume"}));
  EXPECT_TRUE(contents(path) == whole);

  // A run on a machine that the lock does not reach leaves its stamp.
  start_afresh();
  at_step(2, [&](Progress&) { scratch.write(scratch.list()[0], "another stamp"); });
  EXPECT_TRUE(fails([&] { run(); }, {path, "another run has taken it"}));
}

TEST_F(Resume, ALongHistoryFitsASmallBudget) {
  const Callback long_past{.on_start = [](Progress& progress) {
    if (progress.step > 0) return;
    auto& history = const_cast<History&>(progress.history);
    for (int step = 0; step < 200'000; ++step) history.batch_losses.push_back(step);
    for (int epoch = 0; epoch < 600; ++epoch) history.epochs.push_back({1.0 * epoch, 1e3 - epoch});
  }};
  const memory::Options usual = memory::options();
  memory::configure({.host_budget = 1 << 20});
  options.checkpoint.every_steps = 0;
  options.schedule.reset();
  options.steps = 2;
  options.callbacks = {long_past};
  const History before = run();
  options.steps = 200'002;
  options.epochs = 0;
  const History after = run();
  memory::configure(usual);
  EXPECT_EQ(after.batch_losses, before.batch_losses);
  EXPECT_EQ(after.epochs.at(599).val_loss, 401);
}

TEST_F(Resume, AnyDamageIsFound) {
  run();
  const std::string whole = contents(path);
  for (std::size_t at = 0; at < whole.size(); at += 37) {
    std::string flipped = whole;
    flipped[at] ^= static_cast<char>(1 << at % 8);
    for (const std::string& bytes : {flipped, whole.substr(0, at)}) {
      scratch.write("checkpoint", bytes);
      ASSERT_TRUE(fails([&] { run(); }, {path})) << at;
    }
  }
  scratch.write("checkpoint", whole.substr(0, whole.size() - 2) + "xx");
  EXPECT_TRUE(fails([&] { load_model(path); }, {path, "checksum"}));
}

TEST_F(Resume, AFullDiskLeavesThePreviousCheckpoint) {
  expect_to_end_as([&] {
    std::optional<FileSizeLimit> limit;
    at_step(6, [&](Progress&) { limit.emplace(1000); });
    EXPECT_TRUE(fails([&] { run(); }, {path, "File too large"}));
    EXPECT_EQ(scratch.list(), std::vector<std::string>{"checkpoint"});
  });
}

TEST_F(Resume, TensorBoardGetsFramedRecords) {
  options.callbacks = {log_tensorboard(scratch.path("log"))};
  run();
  ASSERT_EQ(scratch.list("log").size(), 1);
  const std::string bytes = contents(scratch.path("log/" + scratch.list("log")[0]));
  // The length of the first record, and its checksum as TensorBoard's own writer gives it.
  EXPECT_EQ(bytes.substr(0, 12), std::string("\x1a\0\0\0\0\0\0\0\x12\x9b\xd8\x2d", 12));
  std::size_t at = 0, records = 0;
  for (; at < bytes.size(); ++records) at += 16 + static_cast<std::uint8_t>(bytes[at]);
  EXPECT_EQ(at, bytes.size());
  EXPECT_EQ(records, 2 + 12 + 3 * 3);
}

}  // namespace
}  // namespace glia::test
