#include "support/expect.hpp"
#include "support/limits.hpp"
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

TEST_F(Resume, ARunThatEndedGoesOnAsALongerOne) {
  for (const char* optimizer : {"adam", "lbfgs"}) {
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
