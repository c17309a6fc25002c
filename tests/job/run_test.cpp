// `run_job` and `make_trainer` as a program calls them, and tasks of its own.
#include "job/jobs.hpp"

#include <csignal>
#include <filesystem>

namespace glia::test {
namespace {

using JobRun = JobTest;

TEST_F(JobRun, AJobInCodeLeavesTheProcessAsItWas) {
  const Config job{
      {"data", {{"file", "data.csv"}, {"targets", "y"}}},
      {"model", {{"layers", Config::list({"dropout", {{"type", "linear"}, {"out", 1}}})}}},
      {"train", {{"epochs", 2}}},
      {"memory", {{"host_budget", "100MB"}}}};
  manual_seed(5);
  const Tensor expected = rand({3});
  manual_seed(5);
  ::testing::internal::CaptureStderr();
  const JobResult result = run_job(job, {.base = scratch.path()});
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
  EXPECT_TRUE(near(rand({3}), expected));
  EXPECT_EQ(memory::options().host_budget, 0);
  EXPECT_EQ(scratch.list(), Names{"data.csv"});
  EXPECT_FALSE(result.model.training());
  EXPECT_EQ(run_job(result.job).history.batch_losses, result.history.batch_losses);

  EXPECT_THROW(run_job(job), InputError);
  EXPECT_EQ(memory::options().host_budget, 0);
  EXPECT_TRUE(fails([&] { run_job(job, {.resume = true}); }, {"`out`"}));
}

TEST_F(JobRun, ASignalStopsItOnlyIfAsked) {
  void (*const hosts)(int) = [](int) {};
  const auto before = std::signal(SIGUSR1, hosts);
  const Callback interrupt{.on_step = [](Progress&) { std::raise(SIGUSR1); }};
  for (const bool on_signal : {false, true}) {
    const JobOptions options{.out = scratch.path(on_signal ? "on" : "off"),
                             .callbacks = {interrupt},
                             .on_signal = on_signal};
    EXPECT_EQ(run_job(describe({"train.epochs=3"}), options).history.interrupted, on_signal);
  }
  EXPECT_EQ(std::signal(SIGUSR1, before), hosts);
}

TEST_F(JobRun, TheResultIsTheModelOfTheBestEpoch) {
  scratch.write("odd.csv", "a,same,y\n100,7,-500\n");
  for (const std::string parallel : {"parallel={}", "parallel.micro_batches=2"}) {
    const JobResult result = run({"validation.file=odd.csv", "train.early_stopping=2",
                                  "train.epochs=50", "train.lr=0.05", parallel},
                                 parallel);
    EXPECT_EQ(result.history.epochs.size(), result.epoch + 2);
    const Tensor x = tensor({100.0, 7.0}, {1, 2}), y = Predictor(result.model)(x);
    EXPECT_TRUE(near(y, Predictor(scratch.path(parallel))(x)));
    EXPECT_TRUE(holds(y + 500, {score(result, "val_rmse.y")}, 1e-6));
  }
}

TEST_F(JobRun, ATaskOfOnesOwnGetsTheWholeRun) {
  register_task({"line", {"line"}, [](const TaskContext& context) {
                   const Config& section = context.job["line"];
                   const Tensor x = read_array(context.path(section["file"]), "a");
                   const nn::Linear model(1, 1);
                   TaskSetup setup{
                       model, Dataset(TensorMap{{"x", unsqueeze(x, 1).to(DType::float32) / 100}})};
                   setup.options.objective =
                       [=, slope = section.get<double>("slope")](const Batch& batch) {
                         return TensorMap{{"fit", mse_loss(model(batch["x"]), slope * batch["x"])},
                                          {"bias", sum(square(model.bias))}};
                       };
                   return setup;
                 }});
  const std::string text =
      "task = 'line'\nline = {file='data.csv', slope=3}\ntrain = {lr=0.1, steps=100}";
  Names log;
  run_job(describe({}, text), {.out = scratch.path("run")});
  const JobResult result =
      run_job(describe({"train.steps=200"}, text),
              {.out = scratch.path("run"), .resume = true, .log = [&](const std::string& line) {
                 log.push_back(line);
               }});
  EXPECT_TRUE(mentions(log.at(1), "after step 100 of 200"));
  EXPECT_TRUE(mentions(result.scores_csv, "train_loss.fit,train_loss.bias\n200,"));
  EXPECT_TRUE(holds(load_model(scratch.path("run")).flat_parameters(), {3, 0}, 1e-3));
  EXPECT_EQ(read_job(scratch.path("run/job.toml"))["task"], "line");
  EXPECT_TRUE(fails([&] { run_job(describe({"data.file=a"}, text)); }, {"'data'"}));
  EXPECT_TRUE(fails([&] { run_job(describe({"train.loss=l1"}, text)); }, {"objective of its own"}));
  const Config other = describe({"line.slope=2", "train.steps=300"}, text);
  EXPECT_TRUE(
      fails([&] { run_job(other, {.out = scratch.path("run"), .resume = true}); }, {"slope"}));
  EXPECT_TRUE(fails([] { register_task(find_task("supervised")); }, {"Glia's own"}));
}

TEST_F(JobRun, ATaskCannotIgnoreTheLossOrTheDtype) {
  register_task({"plain", {}, [](const TaskContext& /*context*/) {
                   return TaskSetup{nn::Linear(1, 1),
                                    Dataset(TensorMap{{"inputs", ones({1, 1})},
                                                      {"targets", full({1, 1}, 9.0)}})};
                 }});
  const auto first_loss = [](const std::string& line) {
    return run_job(parse_job("task = 'plain'\n[train]\nsteps = 1\n" + line))
        .history.batch_losses[0];
  };
  EXPECT_NEAR(first_loss("loss = 'l1'"), std::sqrt(first_loss("")), 1e-4);
  EXPECT_TRUE(fails([&] { first_loss("loss = 'l3'"); }, {"'l3'"}));
  EXPECT_TRUE(fails([&] { first_loss("dtype = 'float64'"); }, {"job:4", "float32 weights"}));
}

TEST_F(JobRun, ATaskKeepsTheSignatureThatEncodedItsBatches) {
  const JobTask supervised = find_task("supervised");
  const auto run_with = [&](bool keeps_signature) {
    register_task({"swapped", supervised.sections, [=](const TaskContext& context) {
                     TaskSetup setup = supervised.prepare(context);
                     setup.model = nn::Linear(2, 1).with_signature(
                         keeps_signature ? *setup.model.signature()
                                         : Signature{{{"a"}, {"same"}}, {{"y"}}});
                     return setup;
                   }});
    run({"task=swapped"});
  };
  EXPECT_NO_THROW(run_with(true));
  EXPECT_TRUE(fails([&] { run_with(false); }, {"'swapped'", "signature that encoded"}));
}

TEST_F(JobRun, ATaskMayBuildOnTheSupervisedOne) {
  const JobTask supervised = find_task("supervised");
  register_task({"doubled", supervised.sections, [=](const TaskContext& context) {
                   TaskSetup setup = supervised.prepare(context);
                   setup.options.objective =
                       [network = setup.model.without_signature()](const Batch& batch) {
                         return 2 * mse_loss(network(batch["inputs"]), batch["targets"]);
                       };
                   return setup;
                 }});
  const JobResult plain = run({"validation.fraction=0.25", "train.optimizer=sgd", "train.lr=0.2"});
  const JobResult doubled = run(
      {"validation.fraction=0.25", "train.optimizer=sgd", "train.lr=0.1", "task=doubled"}, "run");
  EXPECT_FLOAT_EQ(score(doubled, "val_loss"), 2 * score(plain, "val_loss"));
  EXPECT_FLOAT_EQ(score(doubled, "val_rmse.y"), score(plain, "val_rmse.y"));
  EXPECT_TRUE(refused({"task=doubled", "train.loss=l1"}, {"objective of its own"}));
  EXPECT_EQ(run_job(doubled.job).history.batch_losses, doubled.history.batch_losses);
}

TEST_F(JobRun, ACosineFallsWithEachStep) {
  const auto losses = [&](const std::string& schedule) {
    return run({"train.batch=1", "train.schedule=" + schedule}).history.batch_losses;
  };
  EXPECT_EQ(losses("cosine"), losses("{type='cosine', unit='step', t_max=4}"));
  EXPECT_NE(losses("cosine"), losses("constant"));
  for (const std::string schedule : {"'cosine'", "{type='exponential', gamma=0.5}"}) {
    Trainer trainer = make_trainer(
        "data = {inputs = 'x', targets = 'y'}\nmodel.layers = [{type = 'linear', out = 1}]\n"
        "train = {lr = 1, steps = 2, schedule = " +
        schedule + "}");
    trainer.step({{"x", randn({4})}, {"y", randn({4})}});
    EXPECT_DOUBLE_EQ(trainer.optimizer().lr(), 0.5);
  }
}

TEST_F(JobRun, AStreamedFileThatIsCutShortStopsTheRunAndItsModelStays) {
  write_npy(scratch.path("x.npy"), randn({400, 2}));
  write_npy(scratch.path("y.npy"), randn({400, 1}));
  const Config job = describe({}, R"(
      data = { inputs = "x.npy", targets = "y.npy", stream = { block = 8, window = 32 } }
      model.layers = [{ type = "linear", out = 1 }]
      train.epochs = 3)");
  Tensor weights;
  const Callback cut{.on_epoch = [&](Progress& progress) {
    weights = detach(progress.model.flat_parameters());
    std::filesystem::resize_file(scratch.path("x.npy"), 200);
  }};
  const std::string out = scratch.path("run");
  EXPECT_TRUE(fails([&] { run_job(job, {.out = out, .callbacks = {cut}}); }, {"x.npy"}));
  EXPECT_TRUE(near(load_model(out + "/model.safetensors").flat_parameters(), weights));
}

TEST_F(JobRun, ARunWhoseFolderIsTakenWritesNoMore) {
  const std::string out = scratch.path("run");
  std::string theirs;
  const Callback take_over{.on_step = [&](Progress& progress) {
    if (progress.step != 2) return;
    std::filesystem::remove_all(out);
    run({"train.seed=5"}, "run");
    theirs = contents(out + "/model.safetensors") + contents(out + "/checkpoint.safetensors");
  }};
  EXPECT_TRUE(
      fails([&] { run_job(describe({"train.epochs=3"}), {.out = out, .callbacks = {take_over}}); },
            {out, "another run has taken it"}));
  EXPECT_TRUE(contents(out + "/model.safetensors") + contents(out + "/checkpoint.safetensors") ==
              theirs);
  EXPECT_EQ(scratch.list("run").size(), 5);
}

TEST_F(JobRun, FineTuningHoldsOutTheSamplesThatItsModelNeverSaw) {
  const JobResult first = run({"validation.fraction=0.25", "train.seed=3"}, "first");
  for (const char* seed : {"train.seed=0", "train.seed=1", "train.seed=2"}) {
    const JobResult tuned =
        run({"validation.fraction=0.25", "model={from='first'}", "train.lr=0", seed});
    EXPECT_EQ(score(tuned, "val_loss"), score(first, "val_loss"));
  }
}

/// The fixtures were written by releases, and are never to be written again. All share their jobs.
void expect_checkpoints_to_resume(const std::string& fixtures) {
  const std::string jobs = "../cli/fixtures/format1/";
  const Scratch scratch;
  Names names{"table", "classifier", "pattern"};
#ifdef GLIA_WITH_HDF5
  names.emplace_back("columns");
#endif
#ifdef GLIA_WITH_ONNX
  names.emplace_back("closure");
#endif
  for (const std::string& name : names) {
    SCOPED_TRACE(name);
    std::filesystem::create_directory(scratch.path(name));
    std::filesystem::copy(fixtures + name + "/checkpoint.safetensors", scratch.path(name));
    // The second time, the checkpoint is one that this release wrote.
    for (const std::string length : {"train.steps=7", "train.epochs=4"})
      run_job(read_job(jobs + name + ".toml", {length}),
              {.out = scratch.path(name), .resume = true});
    const TensorMap resumed = read_arrays(scratch.path(name + "/metrics.csv"));
    const TensorMap expected = read_arrays(fixtures + name + "/metrics.csv");
    ASSERT_EQ(resumed.names(), expected.names());
    for (const auto& [column, values] : expected) {
      if (column == "val_rmse.zero") {
        EXPECT_EQ(resumed[column][-1].item<double>(), 0);  // A constant is now predicted as it.
      } else {
        EXPECT_TRUE(near(resumed[column] / max(values), values / max(values), 1e-6)) << column;
      }
    }
  }
}

TEST(ReleasedCheckpoints, ResumeToTheirMetrics) {
  expect_checkpoints_to_resume("../cli/fixtures/format1/");
  expect_checkpoints_to_resume("../cli/fixtures/format2/");
}

TEST(ReleasedCheckpoints, KeepACosineThatFallsOnceInEachEpoch) {
  const auto resumed_losses = [](const Config& schedule) {
    const std::string run = "../cli/fixtures/format1/classifier";
    const Scratch scratch;
    Archive checkpoint = load_archive(run + "/checkpoint.safetensors");
    Config recorded = config_from_json(*checkpoint.find_text("glia.checkpoint"), run);
    Config identity = recorded["identity"], train = identity["train"];
    recorded.set("identity", identity.set("train", train.set("schedule", schedule)));
    checkpoint.set_text("glia.checkpoint", to_json(recorded));
    save(checkpoint, scratch.path("checkpoint.safetensors"));
    History history;
    for (const std::string length : {"train.steps=7", "train.epochs=4"}) {
      Config job = read_job(run + ".toml", {length});
      job.set("train", Config(job["train"]).set("schedule", schedule));
      history = run_job(job, {.out = scratch.path(), .resume = true}).history;
    }
    return history.batch_losses;
  };
  EXPECT_EQ(resumed_losses("cosine"), resumed_losses({{"type", "cosine"}, {"unit", "epoch"}}));
  EXPECT_NE(resumed_losses("cosine"), resumed_losses({{"type", "cosine"}, {"unit", "step"}}));
}

constexpr const char* drag_description = R"(
    data.inputs = [{ name = "velocity", shape = [3], units = "m/s" }, "pressure"]
    data.targets = "drag"
    model.layers = [{ type = "linear", out = 4 }, "dropout", { type = "linear", out = 1 }]
    train = { optimizer = "sgd", lr = 0.125, loss = "l1", seed = 3 })";

TEST_F(JobRun, ATrainerHasItsOwnGeneratorAndFitsItsFirstBatch) {
  const Batch batch{
      {"velocity", randn({8, 3})}, {"pressure", 1e5 + randn({8})}, {"drag", randn({8})}};
  manual_seed(5);
  const Tensor expected = rand({3});
  manual_seed(5);
  Trainer trainer = make_trainer(drag_description), twin = make_trainer(drag_description);
  EXPECT_EQ(trainer.step(batch).loss, twin.step(batch).loss);
  EXPECT_TRUE(near(rand({3}), expected));
  EXPECT_NEAR(trainer.model().signature()->inputs[1].shift.at(0), 1e5, 3);
  EXPECT_EQ(trainer.model().signature()->inputs[0].units, "m/s");

  save(trainer.model(), scratch.path("drag.safetensors"));
  const std::string from = fmt::format("model.from = '{}'\n", scratch.path("drag.safetensors"));
  Trainer slower = make_trainer(from + "train.lr = 0.5");
  EXPECT_EQ(slower.optimizer().type(), "sgd");
  EXPECT_EQ(slower.optimizer().lr(), 0.5);
  EXPECT_EQ(slower.evaluate(batch).loss, trainer.evaluate(batch).loss);
  EXPECT_TRUE(fails([&] { make_trainer(from + "data.inputs = 'u'"); },
                    {"description:2", "leave 'inputs' out"}));
}

TEST_F(JobRun, ADescriptionMayHaveSeveralPortsAndDynamicAxes) {
  Trainer trainer = make_trainer(R"(
      data.inputs = [{ name = "series", shape = [-1, 2] }, "depth"]
      data.targets = [{ name = "flux", shape = [-1] }, "regime"]
      model.layers = [{ type = "parallel", layers = [{ type = "linear", out = 1 }, { type = "linear", out = 3 }] }]
      train.loss.regime = "cross_entropy")");
  for (const std::int64_t length : {5, 9}) {
    const Batch batch{{"series", randn({4, length, 2})},
                      {"depth", randn({4})},
                      {"flux", randn({4, length})},
                      {"regime", randint(0, 3, {4})}};
    EXPECT_EQ(trainer.step(batch).terms.size(), 2);
  }
}

}  // namespace
}  // namespace glia::test
