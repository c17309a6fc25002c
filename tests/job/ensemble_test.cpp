#include "jobs.hpp"

#include <gtest/gtest.h>

#include <csignal>
#include <filesystem>

namespace glia::test {
namespace {

class EnsembleTest : public JobTest {
 protected:
  EnsembleTest() {
    std::string rows = "a,b,y,z,kind\n";
    for (int i = 0; i < 20; ++i)
      rows += fmt::format("{},{},{},{},{}\n", i, 1e7 + i % 7, i * i, 5 - i, "uvw"[i % 3]);
    scratch.write("data.csv", rows);
  }

  Config job(Names settings = {}) const {
    settings.insert(settings.begin(),
                    {"data.inputs=['a','b']", "data.targets=['y','z']", "model.layers.2.out=2",
                     "validation.fraction=0.25", "train.epochs=2", "train.batch=5"});
    return describe(settings);
  }
  nn::Module trained(const Names& settings) const { return run_job(job(settings)).model; }
  JobResult members(int count, const std::string& out, JobOptions options = {}) const {
    options.out = scratch.path(out);
    return run_job(job({fmt::format("ensemble.members={}", count)}), options);
  }

  const TensorMap inputs{{"a", tensor(std::vector{1.0, 7.5, 12.0})},
                         {"b", tensor(std::vector{1e7 + 0.25, 1e7 + 3, 1e7 + 5.5})}};
};

TEST_F(EnsembleTest, GivesTheMeanAndTheSpreadOfItsMembersFromAFile) {
  const std::vector models{trained({"train.seed=1"}), trained({"data.normalize='minmax'"}),
                           trained({"model.layers.0.out=7", "train.dtype='float64'"})};
  save(nn::make_ensemble(models), scratch.path("all.safetensors"));
  const Predictor ensemble(scratch.path("all.safetensors"));
  EXPECT_EQ(names_in(ensemble.outputs()), (Names{"y", "z", "y_spread", "z_spread"}));
  EXPECT_EQ(ensemble.outputs()[3].statistic, Signature::Statistic::spread);
  EXPECT_EQ(ensemble.outputs()[3].target, "z");
  EXPECT_TRUE(ensemble.keeps_samples_apart({inputs["a"], inputs["b"]}));
  std::vector<Tensor> slopes;
  slopes.reserve(models.size());
  for (const nn::Module& model : models) slopes.push_back(Predictor(model).jacobian(inputs));
  EXPECT_TRUE(near(slice(ensemble.jacobian(inputs), 1, 0, 2), mean(stack(slopes), 0), 1e-6));
  for (const std::string name : {"y", "z"}) {
    std::vector<Tensor> each;
    each.reserve(models.size());
    for (const nn::Module& model : models) each.push_back(Predictor(model)(inputs)[name]);
    const Tensor all = stack(each), middle = mean(all, 0);
    EXPECT_TRUE(near(ensemble(inputs)[name], middle, 1e-9));
    EXPECT_TRUE(
        near(ensemble(inputs)[name + "_spread"], sqrt(mean(square(all - middle), 0)), 1e-9));
  }
}

TEST_F(EnsembleTest, MembersThatAgreeKeepTheirValuesAndFiniteSlopes) {
  const nn::Module model = trained({});
  const Predictor ensemble(nn::make_ensemble({model, model, model}));
  EXPECT_TRUE(near(ensemble(inputs)["y"], Predictor(model)(inputs)["y"]));
  EXPECT_TRUE(holds(ensemble(inputs)["y_spread"], {0, 0, 0}));
  EXPECT_TRUE(min(isfinite(ensemble.jacobian(inputs))).item<bool>());
}

TEST_F(EnsembleTest, AddsTheSpreadsOfItsMembers) {
  std::vector<nn::Module> models(4);
  for (int seed = 0; seed < 4; ++seed) models[seed] = trained({fmt::format("train.seed={}", seed)});
  const Predictor nested(nn::make_ensemble(
      {nn::make_ensemble({models[0], models[1]}), nn::make_ensemble({models[2], models[3]})}));
  const TensorMap flat = Predictor(nn::make_ensemble(models))(inputs);
  ASSERT_EQ(names_in(nested.outputs()), flat.names());
  for (const auto& [name, values] : flat) EXPECT_TRUE(near(nested(inputs)[name], values, 1e-9));
}

TEST_F(EnsembleTest, KeepsTheTransformsBoundsAndLawsOfItsMembers) {
  const Predictor ensemble(trained({"ensemble.members=2", "data.inputs=['a','b','kind']",
                                    "data.transform={b='log', kind='categories'}",
                                    "data.bounds.y={lower=0}", "laws.total='z + a = 5'"}));
  TensorMap given = inputs;
  given.set("kind", tensor(std::vector{0.0, 1.0, 2.0}));
  const TensorMap outputs = ensemble(given);
  EXPECT_TRUE(near(outputs["z"], 5 - given["a"], 1e-12));
  EXPECT_GE(min(outputs["y"]).item<double>(), 0);
  EXPECT_EQ(ensemble.signature()->inputs[2].classes, (Names{"u", "v", "w"}));
  given.set("kind", tensor(std::vector{0.0, 1.0, 3.0}));
  EXPECT_TRUE(holds(ensemble.in_range(given), {1, 1, 0}));
}

TEST_F(EnsembleTest, AveragesProbabilities) {
  const nn::Module model = trained({"data.targets='kind'", "train.loss='cross_entropy'",
                                    "model.layers.2.out=3", "ensemble.members=2"});
  const Predictor ensemble(model);
  EXPECT_EQ(ensemble.classes(), (Names{"u", "v", "w"}));
  EXPECT_EQ(names_in(ensemble.outputs()), Names{"probability"});
  const auto of = [&](const char* member) {
    return Predictor(model.child(member))(inputs)["probability"].to(DType::float64);
  };
  EXPECT_TRUE(near(ensemble(inputs)["probability"], (of("0") + of("1")) / 2, 1e-6));
}

TEST_F(EnsembleTest, IsInRangeWhereAllMembersAre) {
  const Predictor ensemble(
      nn::make_ensemble({trained({"validation.split='tail'", "validation.fraction=0.1"}),
                         trained({"validation.split='tail'", "validation.fraction=0.5"})}));
  EXPECT_TRUE(holds(ensemble.in_range(inputs), {1, 1, 0}));
}

TEST_F(EnsembleTest, RefusesOtherFieldsAndTraining) {
  const nn::Module model = trained({});
  EXPECT_TRUE(fails([&] { nn::make_ensemble({model}); }, {"2 members or more"}));
  EXPECT_TRUE(fails(
      [&] {
        nn::make_ensemble({model, trained({"data.targets=['z','y']"})});
      },
      {"differ in the outputs", "member 1"}));
  Signature in_feet = *model.signature();
  in_feet.inputs[0].units = "ft";
  EXPECT_TRUE(fails(
      [&] {
        nn::make_ensemble({model, model.with_signature(in_feet)});
      },
      {"units of 'a'", "ft"}));
  const nn::Module ensemble = nn::make_ensemble({model, model});
  ensemble.train();
  EXPECT_TRUE(fails([&] { ensemble.call({inputs["a"], inputs["b"]}); }, {"make_ensemble"}));
}

TEST_F(EnsembleTest, AJobLeavesOneModelOfMembersThatTheirOwnJobsRepeat) {
  const JobResult result = members(3, "run");
  EXPECT_EQ(scratch.list("run"),
            (Names{"job.toml", "loss.svg", "members", "metrics.csv", "model.safetensors"}));
  EXPECT_TRUE(result.scores_csv.starts_with("member,epoch,train_loss,val_loss,"));
  const nn::Module saved = load_model(scratch.path("run"));
  ASSERT_EQ(saved.children().size(), 3);
  // The normalisation follows the training samples.
  EXPECT_EQ(saved.child("0").signature()->inputs[0].shift,
            saved.child("2").signature()->inputs[0].shift);
  EXPECT_FALSE(near(saved.child("0").flat_parameters(), saved.child("2").flat_parameters(), 0.05));
  EXPECT_TRUE(
      near(run_job(read_job(scratch.path("run/members/2/job.toml"))).model.flat_parameters(),
           saved.child("2").flat_parameters()));
  EXPECT_TRUE(near(run_job(read_job(scratch.path("run/job.toml"))).model.flat_parameters(),
                   saved.flat_parameters()));
  EXPECT_TRUE(fails([&] { members(3, "run"); }, {"--resume"}));
  run_job(job(), {.out = scratch.path("single")});
  EXPECT_TRUE(fails([&] { members(3, "single", {.resume = true}); }, {"no ensemble's run"}));
}

TEST_F(EnsembleTest, GoesOnAfterASignalAndGrows) {
  int steps = 0;
  const Callback stop{.on_step = [&](Progress&) {
    if (++steps == 8) std::raise(SIGUSR1);
  }};
  EXPECT_TRUE(members(2, "cut", {.callbacks = {stop}, .on_signal = true}).history.interrupted);
  EXPECT_EQ(scratch.list("cut"), Names{"members"});
  members(3, "cut", {.resume = true, .callbacks = {stop}});
  EXPECT_EQ(steps, 18);
  members(3, "whole");
  EXPECT_EQ(contents(scratch.path("cut/model.safetensors")),
            contents(scratch.path("whole/model.safetensors")));
}

TEST_F(EnsembleTest, IsFineTunedMemberByMember) {
  const nn::Module before = members(2, "run").model;
  const JobResult tuned = run_job(describe({"train.lr=0"},
                                           "[data]\nfile = 'data.csv'\n[model]\nfrom = "
                                           "'run'\n[train]\nepochs = 1\n[ensemble]\nmembers = 2"));
  EXPECT_TRUE(near(tuned.model.flat_parameters(), before.flat_parameters()));
  EXPECT_EQ(tuned.job["model"]["from"], Config(scratch.path("run")));
  const Config more = Config(tuned.job).set("ensemble", {{"members", 3}});
  EXPECT_TRUE(fails([&] { run_job(more); }, {"has no member 2"}));
}

#ifdef GLIA_WITH_ONNX
TEST_F(EnsembleTest, IsNotTrainedAsAnExportEither) {
  export_onnx(members(2, "run").model, scratch.path("all.onnx"));
  const Config tuning =
      describe({}, "[data]\nfile = 'data.csv'\n[model]\nfrom = 'all.onnx'\n[train]\nepochs = 1");
  EXPECT_TRUE(fails([&] { run_job(tuning); }, {"cannot be trained as a whole"}));
}
#endif

TEST_F(EnsembleTest, ATaskThatDrawsItsDataHasOneSplit) {
  register_task(
      {"drawn", {}, [](const TaskContext&) {
         const Tensor x = randn({12, 2});
         const DataSplit parts = random_split(Dataset({{"inputs", x}, {"targets", x * x}}), 0.25);
         return TaskSetup{nn::Linear(2, 2), parts.training, {.validation = parts.validation}};
       }});
  std::vector<Tensor> held, weights;
  const Callback note{.on_start = [&](Progress& progress) {
    held.push_back(all_of(progress.options->validation)["inputs"]);
    weights.push_back(detach(progress.model.flat_parameters()));
  }};
  const JobResult result = run_job(
      parse_job("task = 'drawn'\ntrain.epochs = 1\nensemble.members = 2"), {.callbacks = {note}});
  EXPECT_TRUE(near(held.at(0), held.at(1)));
  EXPECT_FALSE(near(weights[0], weights[1], 0.05));
  EXPECT_EQ(names_in(Predictor(result.model).outputs()), (Names{"output", "output_spread"}));
}

}  // namespace
}  // namespace glia::test
