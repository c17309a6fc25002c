#include "job/job_file.hpp"
#include "job/jobs.hpp"
#include "job/loss_plot.hpp"

#include <cmath>

namespace glia::test {
namespace {

std::string resolved_text(const Prepared& prepared) {
  return job::to_toml(run_job(prepared.job).job);
}

TEST_F(JobTest, NormalisesByTheTrainingRowsAlone) {
  const Prepared job = prepare({"validation={fraction=0.25, split='tail'}", "train.dtype=float64"});
  const double z = std::sqrt(1.5);
  EXPECT_TRUE(holds(all_of(job.training)["inputs"], {-z, 0, 0, 0, z, 0}, 1e-14));
  EXPECT_TRUE(holds(all_of(job.training)["targets"], {-z, z, 0}, 1e-14));
  EXPECT_TRUE(holds(all_of(job.options.validation)["inputs"], {98 * z, 0}, 1e-14));
  EXPECT_EQ(job.signature().inputs[0].max, std::vector{3.0});
}

TEST_F(JobTest, NormalisesEachVariableAsTold) {
  const Batch batch = all_of(prepare({"data.normalize={same='none', y='minmax'}"}).training);
  EXPECT_TRUE(holds(select(batch["inputs"], 1, 1), {7, 7, 7, 7}));
  EXPECT_TRUE(holds(batch["targets"], {0, 2.0 / 3, 1.0 / 3, 1}, 1e-7));
  EXPECT_NEAR(mean(select(batch["inputs"], 1, 0)).item<double>(), 0, 1e-7);
}

TEST_F(JobTest, ALargeOffsetCostsNoPrecision) {
  scratch.write("data.csv", "time,y\n1700000000.25,0.1\n1700000000.75,0.1\n");
  const Prepared job = prepare();
  const Batch batch = all_of(job.training);
  EXPECT_TRUE(holds(batch["inputs"], {-1, 1}));
  EXPECT_TRUE(holds(job.model(tensor({1700000000.25}, {1, 1})), {0.1}));
}

TEST_F(JobTest, FieldsAreNormalisedPerChannel) {
  const Tensor fields = randn({6, 2, 4, 4}) * tensor({1.0F, 100.0F}, {2, 1, 1});
  const Prepared job = prepare(fields, randn({6, 4, 4}), "{type='conv2d', out=1, kernel_size=1}");
  const Batch batch = all_of(job.training);
  EXPECT_TRUE(holds(variance(batch["inputs"], {0, 2, 3}, false, 0), {1, 1}, 1e-5));
  EXPECT_EQ(batch["targets"].shape(), (Shape{6, 1, 4, 4}));
  EXPECT_EQ(job.signature().outputs[0].scale.size(), 1);
}

TEST_F(JobTest, GreyImagesHaveOneChannel) {
  const Tensor images = randint(0, 256, {6, 5, 5}).to(DType::uint8);
  const Tensor labels = tensor({0, 1, 2, 0, 1, 2});
  const Tensor expected = standardize(images.to(DType::float32), {0, 1, 2}).values;
  const std::string head = "{type='flatten'}, {type='linear', out=3}";
  const Batch dense = all_of(prepare(images, labels, head, {"train.loss=cross_entropy"}).training);
  EXPECT_TRUE(near(dense["inputs"], expected, 1e-5));
  EXPECT_TRUE(near(dense["targets"], labels.to(DType::int64)));
  const Prepared convolved =
      prepare(images, labels, "{type='conv2d', out=2, kernel_size=3}, " + head,
              {"train.loss=cross_entropy"});
  EXPECT_TRUE(near(all_of(convolved.training)["inputs"], unsqueeze(expected, 1), 1e-5));
}

TEST_F(JobTest, SequencesAreNormalisedPerFeature) {
  const Prepared job =
      prepare(randn({6, 5, 2}), randn({6}),
              "{type='gru', out=4}, {type='select', dim=1, index=-1}, {type='linear', out=1}");
  EXPECT_EQ(job.signature().inputs[0].scale.size(), 2);
  EXPECT_EQ(run(job).epochs.size(), 1);
}

TEST_F(JobTest, TokensStayIntegers) {
  const Tensor tokens = randint(0, 5, {8, 3});
  const Prepared job =
      prepare(tokens, tokens, "{type='embedding', num_embeddings=5, out=8}, {type='linear', out=5}",
              {"train.loss={type='cross_entropy', dim=-1}", "validation.fraction=0.25",
               "train.epochs=40", "train.lr=0.1"});
  const Batch batch = all_of(job.training);
  EXPECT_TRUE(near(batch["inputs"], batch["targets"]));
  EXPECT_EQ(score(run_job(job.job), "val_accuracy"), 1);
}

TEST_F(JobTest, TakesVariablesFromSeveralFiles) {
  save(TensorMap{{"u", randn({4, 3})}, {"v", randn({4})}}, scratch.path("more.safetensors"));
  const Prepared job = prepare({}, R"([data]
      inputs = ["more.safetensors", { file = "data.csv", variable = "A" }]
      targets = { file = "data.csv", variable = "y" }
      [model]
      layers = [{ type = "linear", out = 1 }]
      [train]
      steps = 1)");
  EXPECT_EQ(names_in(job.signature().inputs), (Names{"u", "v", "a"}));
  EXPECT_EQ(job.signature().input_ports[0].shape, Shape{5});
}

TEST_F(JobTest, VariablesOfOneNameAreKeptApart) {
  write_npy(scratch.path("a.x.npy"), randn({4}));
  const std::string inputs =
      fmt::format("data.inputs=[{{file='{}'}}, 'a']", scratch.path("a.x.npy"));
  const Prepared job = prepare({inputs});
  EXPECT_EQ(names_in(job.signature().inputs), (Names{"a", "a_2"}));
  EXPECT_EQ(prepare({}, resolved_text(job)).signature().to_config(), job.signature().to_config());
  EXPECT_TRUE(refused({"data.inputs=['a', 'A']"}, {"'a' is listed twice"}));
}

TEST_F(JobTest, ValidationFileIsReadByName) {
  scratch.write("test.csv", "y,note,same,a\n25,fine,7,26.5\n");
  const Prepared job = prepare({}, std::string(table_job) + "[validation]\nfile = 'test.csv'");
  EXPECT_TRUE(holds(all_of(job.options.validation)["inputs"], {0, 0}));
  EXPECT_TRUE(holds(all_of(job.options.validation)["targets"], {0}));
}

TEST_F(JobTest, AClassThatLooksLikeANumberIsFoundByName) {
  scratch.write("data.csv", "a,y\n1,A\n2,B\n3,A\n4,1\n5,2\n");
  scratch.write("test.csv", "a,y\n1,1\n2,2\n");
  const Prepared job = prepare({"train.loss=cross_entropy", "model.layers.2.out=4"},
                               std::string(table_job) + "[validation]\nfile = 'test.csv'");
  EXPECT_EQ(job.signature().outputs[0].classes, (Names{"1", "2", "A", "B"}));
  EXPECT_TRUE(holds(all_of(job.options.validation)["targets"], {0, 1}));
}

TEST_F(JobTest, EveryLossOptimizerAndScheduleRuns) {
  const Names settings[] = {
      {"train.loss=l1", "train.optimizer={type='sgd', momentum=0.9}", "train.schedule=cosine"},
      {"train.loss={type='huber', delta=0.5}", "train.optimizer=adamw",
       "train.optimizer.weight_decay=0.1"},
      {"train.optimizer=rmsprop", "train.schedule={type='step', step_size=2, warmup_steps=2}"},
      {"train.optimizer=adagrad", "train.schedule={type='exponential', gamma=0.9}",
       "train.clip_norm=1"},
      {"train.optimizer=lbfgs", "train.batch=2", "train.accumulate=2", "train.early_stopping=9"},
      {"train.schedule={type='inverse_time', rate=0.1}", "train.shuffle=false"}};
  for (Names setting : settings) {
    setting.emplace_back("train.epochs=5");
    const History history = run(prepare(setting));
    EXPECT_LT(history.epochs.back().train_loss, history.epochs[0].train_loss) << setting[0];
  }
}

TEST_F(JobTest, GroupsGiveParametersOptionsOfTheirOwn) {
  const auto weights = [&](Names settings) {
    settings.emplace_back("train.epochs=3");
    return run(settings).model.flat_parameters();
  };
  const Tensor plain = weights({"train.optimizer={type='adamw', weight_decay=0.1}"});
  const Names muon{"train.optimizer=muon",
                   "train.groups=[{parameters=['0.*', '2.weight'], orthogonalize=false}]"};
  EXPECT_TRUE(near(weights(muon), plain, 1e-6));
  EXPECT_FALSE(near(weights({muon[0]}), plain, 1e-6));
  const std::string text = resolved_text(prepare(muon));
  EXPECT_EQ(resolved_text(prepare({}, text)), text);
  EXPECT_TRUE(refused({"train.groups=[{parameters='1.*', lr=1}]"}, {"no parameter matches"}));
  EXPECT_TRUE(refused({"train.groups=[{parameters='0.*', rate=1}]"}, {"unknown key 'rate'"}));
}

TEST_F(JobTest, ARunKeepsItsAveragedWeightsThroughAResume) {
  const Names two{"train.epochs=2", "train.lr=0.1", "train.average=1"};
  const Tensor expected = (run({"train.epochs=1", two[1]}).model.flat_parameters() +
                           run({two[0], two[1]}).model.flat_parameters()) /
                          2;
  EXPECT_TRUE(near(run(two, "out").model.flat_parameters(), expected, 1e-6));
  const JobResult again =
      run_job(describe(two), {.out = scratch.path("out"), .base = scratch.path(), .resume = true});
  EXPECT_TRUE(near(again.model.flat_parameters(), expected, 1e-6));
  EXPECT_TRUE(
      near(load_model(scratch.path("out/model.safetensors")).flat_parameters(), expected, 1e-6));
  EXPECT_TRUE(refused({"train.average={decay=2}"}, {"'decay' must be above 0 and at most 1"}));
}

TEST_F(JobTest, TheResolvedJobGivesTheSameRun) {
  scratch.write("data.csv", "\"a \"\"b\"\"\\\",größe,y\n1,5,2\n2,3,4\n4,4,1\n");
  const Prepared job = prepare({"model.layers.0.out=6", "validation.fraction=0.4", "train.seed=3"});
  const std::string text = resolved_text(job);
  const Prepared again = prepare({}, text);
  EXPECT_EQ(resolved_text(again), text);
  EXPECT_EQ(again.model.parameter("0.weight").shape(), (Shape{6, 2}));
  EXPECT_EQ(run(again).batch_losses, run(job).batch_losses);
}

TEST_F(JobTest, TheResolvedJobQuotesNamesThatAreKeys) {
  scratch.write("data.csv", "speed (m/s),u.x,\"\"\"é\"\"\",y\n1,5,2,1\n2,3,4,2\n");
  const Prepared job =
      prepare({R"-(data.normalize={'speed (m/s)'='none', 'u.x'='minmax', '"é"'='none'})-"});
  const Prepared again = prepare({}, resolved_text(job));
  EXPECT_TRUE(holds(all_of(again.training)["inputs"], {1, 1, 2, 2, 0, 4}));
}

TEST_F(JobTest, AMisspeltNameGetsItsLineAndTheNearestValidOne) {
  EXPECT_TRUE(refused_with("epochs", "epoch", {"job.toml:13", "'epoch'", "mean 'epochs'"}));
  EXPECT_TRUE(refused_with("[train]", "[trian]", {"job.toml:12", "mean 'train'"}));
  EXPECT_TRUE(refused_with("relu", "rellu", {"job.toml:8", "'rellu'", "mean 'relu'"}));
  EXPECT_TRUE(refused_with("out = 4", "outt = 4", {"job.toml:7", "mean 'out'"}));
  EXPECT_TRUE(refused_with("\"y\"", "\"samme\"", {"job.toml:3", "data.csv", "mean 'same'"}));
  EXPECT_TRUE(refused_with("data.csv", "date.csv", {"job.toml:2", "date.csv"}));
  EXPECT_TRUE(refused_with("= 1\n", "= \n", {"job.toml:13"}));
  EXPECT_TRUE(refused({"train.optimizer=adma"}, {"--set train.optimizer=adma", "mean 'adam'"}));
  EXPECT_TRUE(refused({"task=supervized"}, {"--set task=", "mean 'supervised'"}));
  EXPECT_TRUE(refused({"data.normalize=standart"}, {"mean 'standard'"}));
  EXPECT_TRUE(refused({"data.normalize.sam=none"}, {"mean 'same'"}));
  EXPECT_TRUE(refused({"validation={fraction=0.5, split='taill'}"}, {"mean 'tail'"}));
}

TEST_F(JobTest, RefusesImpossibleSettings) {
  EXPECT_TRUE(refused({"train.batch=0"}, {"'batch' must be at least 1"}));
  EXPECT_TRUE(refused({"train.epochs=many"}, {"epochs", "many"}));
  EXPECT_TRUE(refused({"train.lr=-1"}, {"'lr'", "-1"}));
  EXPECT_TRUE(refused({"train.lr=0.1", "train.optimizer={type='sgd', lr=1}"}, {"keep one"}));
  EXPECT_TRUE(refused({"train.early_stopping=0"}, {"patience"}));
  EXPECT_TRUE(refused({"validation.fraction=20"}, {"between 0 and 1"}));
  EXPECT_TRUE(refused({"validation={fraction=0.5, file='a'}"}, {"'file' cannot go with"}));
  EXPECT_TRUE(refused({"model.layers.2.out=2"}, {"job.toml:6", "gives [2]", "'y'", "[1]"}));
  EXPECT_TRUE(refused({"model.layers.3.out=2"}, {"no position in a list of 3"}));
  EXPECT_TRUE(refused({"model.freeze=*"}, {"no parameters to train"}));
  EXPECT_TRUE(refused({"model.freeze=7.*"}, {"7.*"}));
  EXPECT_TRUE(refused({"train=3"}, {"expected a table"}));
  EXPECT_TRUE(refused({"epochs"}, {"train.epochs=5"}));
  EXPECT_TRUE(refused({"version=2"}, {"version 2"}));
}

TEST_F(JobTest, RefusesWhatWouldFailInAStep) {
  EXPECT_TRUE(refused({"model.layers.1=batch_norm", "train.batch=1"},
                      {"--set train.batch=1", "module '1' (batch_norm)"}));
  const auto embed = [&](const std::string& layer, int index) {
    return [=, this] {
      prepare(tensor({0, 1, 2, index}, {2, 2}), ones({2}),
              layer + ", 'flatten', {type='linear', out=1}");
    };
  };
  const std::string embedding = "{type='embedding', num_embeddings=5, out=2}";
  EXPECT_NO_THROW(embed(embedding, 4)());
  EXPECT_TRUE(fails(embed(embedding, 5), {"x.npy: sample 1", "holds 5", "from 0 to 4"}));
  EXPECT_TRUE(fails(embed(embedding, -1), {"x.npy: sample 1", "holds -1"}));
  EXPECT_TRUE(
      fails(embed("{type='gpt2', vocab_size=7, n_positions=2, n_embd=2, n_layer=1, n_head=1}", 7),
            {"x.npy: sample 1", "holds 7", "from 0 to 6"}));
  scratch.write("data.csv", "a,y\n1,cat\n2,dog\n");
  EXPECT_TRUE(
      refused({"train.loss={type='cross_entropy', weight=[1, 2, 3]}", "model.layers.2.out=2"},
              {"--set train.loss", "2 classes"}));
}

TEST_F(JobTest, MixedPrecisionMovesTheLossALittleAndKeepsFloat32Weights) {
  const Prepared mixed = prepare({"train.precision=bfloat16"});
  const double change = std::abs(run(mixed).batch_losses[0] / run(prepare()).batch_losses[0] - 1);
  EXPECT_GT(change, 1e-6);
  EXPECT_LT(change, 1e-2);
  EXPECT_EQ(mixed.model.flat_parameters().dtype(), DType::float32);
  EXPECT_TRUE(refused({"train.precision=bfloat16", "train.dtype=float64"}, {"float32 weights"}));
  EXPECT_TRUE(refused({"train.precision=bfloat"}, {"mean 'bfloat16'"}));
}

TEST_F(JobTest, RefusesNestingBeyondTheLimits) {
  const auto key = [](int levels) {
    std::string text;
    while (levels-- > 0) text += "a.";
    return text + "a=1";
  };
  EXPECT_TRUE(fails([&] { prepare({}, key(300)); }, {"job.toml:1", "200 levels"}));
  EXPECT_TRUE(fails([&] { prepare({}, key(300'000)); }, {"job.toml", "20000 dots"}));
  EXPECT_TRUE(refused({key(300)}, {"200 levels"}));
  for (const std::string text : {"'\\'", R"("\"'")", "'''\"''''", R"("""a"b\"""")", "1 # '"}) {
    EXPECT_NO_THROW(parse_job("b = " + text));
    EXPECT_TRUE(fails([&] { parse_job("b = " + text + '\n' + key(300'000)); }, {"20000 dots"}))
        << text;
  }
}

TEST(JobText, DotsInNamesAndCommentsAreNoKeys) {
  std::string names;
  for (int i = 0; i < 25'000; ++i) names += fmt::format("\"u.{0}\", 'v.{0}', # w.{0}\n", i);
  EXPECT_EQ(parse_job("inputs = [" + names + "]")["inputs"].items().size(), 50'000);
}

TEST_F(JobTest, RefusesWrongBudgetsAndIntervals) {
  EXPECT_TRUE(refused({"checkpoint.every_epochs=0"}, {"every_epochs", "at least 1"}));
  EXPECT_TRUE(refused({"checkpoint.every_minutes=0"}, {"every_minutes", "above 0"}));
  EXPECT_TRUE(refused({"memory.host_budget=lots"}, {"host_budget=lots", "not a size"}));
  EXPECT_TRUE(refused({"memory.spill_dir=/no/such/folder"}, {"/no/such/folder"}));
  EXPECT_TRUE(refused({"data.stream={block=8,window=4}"}, {"'window' must be at least 8"}));
}

TEST_F(JobTest, RefusesDataThatDoNotFit) {
  const std::string layer = "{type='linear', out=3}";
  const auto classify = [&](const Tensor& x, const Tensor& y) {
    return [=, this] { prepare(x, y, layer, {"train.loss=cross_entropy"}); };
  };
  EXPECT_TRUE(
      fails(classify(ones({2, 2}), tensor({0, 3})), {"y.npy: sample 1", "holds 3", "[0, 2]"}));
  EXPECT_TRUE(
      fails(classify(ones({2, 2}), tensor({0.0, 1.5})), {"y.npy: sample 1", "1.5", "whole"}));
  EXPECT_TRUE(
      fails(classify(ones({3, 2}), tensor({0, 1})), {"y.npy has 2 samples", "x.npy has 3"}));
  EXPECT_TRUE(fails(classify(tensor({1.0F, 2.0F, NAN, 4.0F}, {2, 2}), tensor({0, 1})),
                    {"x.npy: sample 1", "nan"}));
  EXPECT_TRUE(fails(classify(ones({2, 4, 4}), tensor({0, 1})), {"flatten"}));

  scratch.write("data.csv", "a,y\n1,cat\n2,dog\n");
  EXPECT_TRUE(refused({}, {"'y' holds text", "cross_entropy"}));
  EXPECT_TRUE(refused({"train.loss=cross_entropy"}, {"1 outputs", "2 classes: 'cat', 'dog'"}));
  scratch.write("data.csv", "a,y,note\n1,2,fine\n");
  EXPECT_TRUE(refused({}, {"data.csv:2: column 3 ('note')", "lists them in 'inputs'"}));
  scratch.write("data.csv", "y\n1\n");
  EXPECT_TRUE(refused({}, {"job.toml:2", "only targets"}));
  scratch.write("data.csv", "a,y\n");
  EXPECT_TRUE(refused({}, {"no samples"}));
}

TEST(LossPlot, HasAxesAndALegendWhateverTheLosses) {
  const std::vector<double> cases[] = {{0}, {1, 1}, {1e30, 1e-30}, {0.5, 0.3, 0.31}, {2, 0}};
  for (const std::vector<double>& losses : cases) {
    const std::string svg = job::plot_losses({{"training", losses}, {"validation", losses}}, "mse");
    for (const char* part : {">epoch<", ">loss (mse)<", ">training<", ">validation<", ">2<"}) {
      EXPECT_NE(svg.find(part), std::string::npos) << part << " in " << svg;
    }
    EXPECT_EQ(svg.find("nan"), std::string::npos) << svg;
    EXPECT_EQ(svg.find("inf"), std::string::npos) << svg;
  }
}

}  // namespace
}  // namespace glia::test
