// The signature that a job gives its model: ports, losses, dynamic axes and normalisation.
#include "job/jobs.hpp"

namespace glia::test {
namespace {

/// Two ports on each side, of different dtypes and ranks.
constexpr const char* ports_job = R"([data]
file = "all.safetensors"
targets = ["drag", "lift", "regime"]
[validation]
fraction = 0.25
[model]
inputs = [["speed", "angle"], "shape"]
outputs = [["drag", "lift"], "regime"]
layers = [
  { type = "parallel", layers = [
    { type = "linear", out = 8 },
    { type = "sequential", layers = [{ type = "embedding", num_embeddings = 3, out = 4 }, "flatten"] },
  ] },
  "concat",
  { type = "branches", layers = [{ type = "linear", out = 2 }, { type = "linear", out = 3 }] },
]
[train]
loss = { lift = "huber", drag = "huber", regime = "cross_entropy" }
lr = 0.02
epochs = 150
)";

class JobSignature : public JobTest {
 protected:
  JobSignature() {
    save(TensorMap{{"shape", shape},
                   {"speed", speed},
                   {"angle", angle},
                   {"regime", 2 - shape},
                   {"drag", drag},
                   {"lift", 1e-6 * angle}},
         scratch.path("all.safetensors"));
  }

  const Tensor speed = 300 + 10 * Generator(1).normal({64}), angle = Generator(2).normal({64});
  const Tensor shape = Generator(3).integers(0, 3, {64});
  const Tensor drag = 2 * speed + 30 * shape.to(DType::float32);
};

TEST_F(JobSignature, PortsHaveTheirOwnDtypesLossesAndScores) {
  const JobResult result = run_job(describe({}, ports_job), {.out = scratch.path("run")});
  const Table metrics = read_table(scratch.path("run/metrics.csv"));
  EXPECT_EQ(metrics.names(), (Names{"epoch", "train_loss", "val_loss", "train_loss.output",
                                    "train_loss.regime", "val_loss.output", "val_loss.regime",
                                    "val_rmse.drag", "val_rmse.lift", "val_accuracy.regime"}));
  EXPECT_NEAR(score(result, "val_loss.output") + score(result, "val_loss.regime"),
              score(result, "val_loss"), 1e-7);
  EXPECT_EQ(score(result, "val_accuracy.regime"), 1);
  EXPECT_LT(score(result, "val_rmse.lift"), 1e-7);
  const TensorMap predicted =
      Predictor(scratch.path("run"))({{"angle", angle}, {"shape", shape}, {"speed", speed}});
  EXPECT_TRUE(near(predicted["drag"], drag.to(DType::float64), 0.01));

  EXPECT_EQ(run_job(read_job(scratch.path("run/job.toml"))).history.batch_losses,
            result.history.batch_losses);
  const JobResult tuned = run({"model={from='run'}", "data={file='all.safetensors'}"});
  EXPECT_EQ(tuned.job["train"]["loss"], result.job["train"]["loss"]);
}

TEST_F(JobSignature, SeveralOutputsResumeExactly) {
  const auto train_for = [&](int steps, const std::string& out) {
    run_job(describe({fmt::format("train.steps={}", steps)}, ports_job),
            {.out = scratch.path(out), .resume = true});
    return contents(scratch.path(out + "/metrics.csv"));
  };
  train_for(3, "cut");
  EXPECT_EQ(train_for(8, "cut"), train_for(8, "whole"));
  const Config changed =
      describe({"train.loss.regime={type='cross_entropy', label_smoothing=0.1}"}, ports_job);
  EXPECT_TRUE(fails([&] { run_job(changed, {.out = scratch.path("cut"), .resume = true}); },
                    {"label_smoothing"}));
}

TEST_F(JobSignature, PortsThatDoNotFitAreRefused) {
  const auto refused_ports = [&](const std::string& setting, const Names& parts) {
    return fails([&] { prepare({setting}, ports_job); }, parts);
  };
  EXPECT_TRUE(refused_ports("model.inputs=['speed', 'shape']",
                            {"--set model.inputs", "'angle' is in 0 ports"}));
  EXPECT_TRUE(refused_ports("model.inputs=[['speed', 'angel'], 'shape']", {"mean 'angle'"}));
  EXPECT_TRUE(refused_ports("model.inputs={a='speed'}", {"list them in its order"}));
  EXPECT_TRUE(refused_ports("model.outputs=['drag', 'lift', 'regime']", {"2 outputs, not 3"}));
  EXPECT_TRUE(
      refused_ports("train.loss.lift=binary_cross_entropy", {"'drag'", "'lift'", "one loss"}));
  EXPECT_TRUE(refused_ports("train.loss.lyft=l1", {"mean 'lift'"}));
}

TEST_F(JobSignature, ADynamicAxisTakesOtherSizes) {
  const Tensor x = randn({6, 2, 4, 4}), y = sum(x, 1);
  const std::string conv = "{type='conv2d', out=1, kernel_size=1}";
  write_npy(scratch.path("fine_x.npy"), randn({2, 2, 8, 6}));
  write_npy(scratch.path("fine_y.npy"), randn({2, 8, 6}));
  const std::string finer = fmt::format("validation={{inputs='{}', targets='{}'}}",
                                        scratch.path("fine_x.npy"), scratch.path("fine_y.npy"));
  EXPECT_TRUE(fails([&] { prepare(x, y, conv, {finer}); }, {"[2, 8, 6]", "[2, 4, 4]"}));
  for (const std::string axes : {"[-2, -1]", "{x=[2, 3], y=[1, 2]}"}) {
    const JobResult result = run_job(prepare(x, y, conv, {finer, "data.dynamic=" + axes}).job);
    EXPECT_GT(score(result, "val_rmse.y"), 0);
    EXPECT_EQ(Predictor(result.model)({{"x", randn({3, 2, 5, 7})}})["y"].shape(), (Shape{3, 5, 7}));
  }
  const auto with = [&](const std::string& layers, const std::string& axes) {
    return [=, this] { prepare(x, y, layers, {"data.dynamic=" + axes}); };
  };
  EXPECT_TRUE(fails(with(conv, "{x=[2, 3]}"), {"gives [1, -1, -1]", "'y'"}));
  EXPECT_TRUE(fails(with(conv, "'time'"), {"no axis \"time\""}));
  EXPECT_TRUE(
      fails(with("{type='mean', dim=1}, {type='linear', out=4}", "-1"), {"takes no other sizes"}));
}

TEST_F(JobSignature, TheAxesOfNormalisationAreAChoice) {
  const Tensor x = randn({20, 2, 3}) * tensor({1.0F, 1e-3F, 1e-6F});
  const std::string layers = "{type='conv1d', out=1, kernel_size=3}";
  const Prepared job = prepare(x, randn({20}), layers, {"data.normalize.x={per=[1, 2]}"});
  EXPECT_TRUE(
      holds(variance(all_of(job.training)["inputs"], 0, false, 0), std::vector(6, 1.0), 1e-5));
  const Prepared pooled =
      prepare(x, randn({20}), layers, {"data.normalize.x={method='minmax', per=[]}"});
  EXPECT_EQ(pooled.signature().inputs[0].shift, std::vector{min(x).item<double>()});
  EXPECT_TRUE(fails([&] { prepare(x, randn({20}), layers, {"data.normalize.x.per=3"}); },
                    {"'x'", "no axis 3"}));
}

TEST_F(JobSignature, ALastLayersBoundHoldsInTheDatasUnits) {
  const Tensor x = linspace(-3, 3, 64), y = softplus(2 * x);
  const JobResult result = run_job(
      prepare(x, y, "{type='linear', out=1}, 'softplus'", {"train.lr=0.05", "train.epochs=300"})
          .job);
  EXPECT_LT(Predictor(result.model)(x)[0].item<double>(), mean(y).item<double>() / 20);
  EXPECT_GE(min(Predictor(result.model)(100 * x)).item<double>(), 0);
}

TEST_F(JobSignature, AConstantTargetIsPredictedAsIt) {
  const JobResult result =
      run({"data.targets=['same', 'y']", "model.layers.2.out=2", "validation.fraction=0.25"});
  EXPECT_EQ(score(result, "val_rmse.same"), 0);
  EXPECT_TRUE(holds(Predictor(result.model)({{"a", tensor({5.0})}})["same"], {7}));
}

TEST_F(JobSignature, ALossOnLogitsRefusesProbabilities) {
  scratch.write("data.csv", "a,y\n1,0\n2,1\n");
  EXPECT_TRUE(
      refused({"model.layers=[{type='linear', out=2}, 'softmax']", "train.loss=cross_entropy"},
              {"gives probabilities"}));
  EXPECT_TRUE(refused({"model.layers=[{type='linear', out=1}, 'sigmoid']",
                       "train.loss=binary_cross_entropy_with_logits"},
                      {"gives probabilities"}));
}

TEST_F(JobSignature, WeightsFromElsewhereKeepTheirUnits) {
  scratch.write("data.csv", "a,y\n1,150\n2,200\n");
  save(TensorMap{{"0.weight", tensor({50.0F}, {1, 1})}, {"0.bias", tensor({100.0F})}},
       scratch.path("torch.safetensors"));
  EXPECT_EQ(score(run({"model={from='torch.safetensors', layers=[{type='linear', out=1}]}"}),
                  "train_loss"),
            0);
}

TEST_F(JobSignature, ATrainedModelSettlesItsFields) {
  run({"train.loss=l1"}, "first");
  const std::string from = "model={from='first'}";
  EXPECT_TRUE(
      refused({from, "data.normalize=minmax"}, {"--set data.normalize", "leave 'normalize' out"}));
  EXPECT_TRUE(refused({from, "model.inputs=['a', 'same']"}, {"leave 'inputs' out"}));
  EXPECT_TRUE(refused({from, "train.loss=binary_cross_entropy"}, {"another kind of loss"}));
  EXPECT_EQ(run({from}).job["train"]["loss"].type(), "l1");
  EXPECT_EQ(run({from, "train.loss=mse"}).model.signature()->outputs[0].loss.type(), "mse");
}

#ifdef GLIA_WITH_ONNX
TEST_F(JobSignature, AnImportedModelsIndicesAreLeftAlone) {
  const nn::Sequential network{nn::Parallel{nn::Linear(2, 2), nn::Embedding(3, 2)}, nn::Concat(1),
                               nn::Linear(4, 1)};
  const Tensor flow = stack({speed, angle}, 1);
  export_onnx(network, {{"flow", flow}, {"id", shape}}, scratch.path("net.onnx"),
              {{{"flow", {"batch"}}, {"id", {"batch"}}}});
  const Prepared job = prepare({}, R"(
      data = { file = "all.safetensors", inputs = ["shape", "speed", "angle"], targets = "drag", normalize = "standard" }
      model = { from = "net.onnx", inputs = { id = "shape", flow = ["speed", "angle"] } }
      train.steps = 1)");
  EXPECT_TRUE(near(all_of(job.training)["inputs_1"], shape));
  EXPECT_TRUE(holds(mean(all_of(job.training)["inputs"], 0), {0, 0}, 1e-6));
}
#endif

}  // namespace
}  // namespace glia::test
