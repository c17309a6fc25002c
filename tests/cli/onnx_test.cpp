#include "cli/command.hpp"
#include "support/agrees.hpp"
#include "support/exports.hpp"

#include <cmath>

namespace glia::test {
namespace {

#ifdef GLIA_WITH_ONNX
class OnnxCommand : public Command {
 protected:
  static std::string fixture(const std::string& name) {
    return std::filesystem::absolute("../onnx/fixtures/" + name);
  }

  Tensor predicted(const std::string& arguments) const {
    output_of("predict " + arguments + " -o out.npy");
    return read_array(scratch.path("out.npy"));
  }

  /// Fine-tunes a model towards these targets, and returns it.
  nn::Module tuned(const std::string& name, const std::string& data,
                   const std::string& freeze) const {
    scratch.write(
        "tune.toml",
        fmt::format(
            "[data]\n{}\n[model]\nfrom = '{}'\nfreeze = ['{}']\n[train]\nlr = 0.02\nepochs = 30",
            data, fixture(name + ".onnx"), freeze));
    output_of("train tune.toml --out " + name);
    const Tensor losses = metrics(name).numbers("train_loss");
    EXPECT_LT(losses[-1].item<double>(), 0.2 * losses[0].item<double>());
    return load_model(scratch.path(name + "/model.safetensors"));
  }

  const TensorMap pytorch = load_archive(fixture("pytorch.safetensors")).tensors;
};

TEST_F(OnnxCommand, AnExportHasTheNormalisationAndTheNames) {
  output_of("train job.toml");
  output_of("export " + model + " -o m.onnx");
  const Tensor x = rand({5, 2}) * 9;
  EXPECT_TRUE(reproduces(scratch.path("m.onnx"), {{"input", x}},
                         {{"output", Predictor(scratch.path(model))(x).to(DType::float32)}}));
  scratch.write("new.csv", "b,other,a\n1,0,2\n");
  EXPECT_TRUE(holds(table_from("predict m.onnx new.csv").numbers("pressure"), {1080}, 1e-3));
  EXPECT_TRUE(holds(
      Predictor(scratch.path("m.onnx")).in_range(tensor({1.0, 1.0, 1.0, 50.0}, {2, 2})), {1, 0}));
}

TEST_F(OnnxCommand, AnExportFillsGapsAndKeepsTheDigitsOfLargeOffsets) {
  scratch.write(
      "data.csv",
      "a,b,pressure\n10000.01,1,1\n10000.02,,2\n10000.03,5,3\n10000.04,3,4\n10000.05,2,5\n");
  output_of("train job.toml --set data.missing=mask");
  output_of("export " + model + " -o m.onnx --float64");
  const Tensor x = tensor({10000.012, 2.0, 10000.047, std::nan("")}, {2, 2}),
               expected = Predictor(scratch.path(model))(x);
  EXPECT_TRUE(reproduces(scratch.path("m.onnx"), {{"input", x}}, {{"output", expected}}));
  EXPECT_TRUE(agrees(Predictor(scratch.path("m.onnx"))(x), expected, 1e-6));
}

TEST_F(OnnxCommand, AnExportedClassifierGivesProbabilities) {
  output_of(
      "train job.toml --set train.loss=cross_entropy --set "
      "'model.layers=[{type=\"linear\",out=2}]'" +
      as_classifier);
  output_of("export " + model + " -o m.onnx");
  const Tensor x = rand({5, 2}) * 9, expected = Predictor(scratch.path(model))(x);
  EXPECT_TRUE(reproduces(scratch.path("m.onnx"), {{"input", x}}, {{"output", expected}}));
  EXPECT_TRUE(agrees(Predictor(scratch.path("m.onnx"))(x), expected, 1e-6));
  scratch.write("tune.toml",
                "[data]\nfile='data.csv'\ninputs=['a','b']\ntargets='kind'\n[model]\nfrom='m.onnx'"
                "\n[train]\nloss='cross_entropy'\nepochs=1");
  EXPECT_TRUE(refused("train tune.toml", "gives probabilities"));
}

TEST_F(OnnxCommand, AModelFromCppNeedsTheShapeOfASample) {
  const nn::Sequential network{nn::Conv1d(2, 3, 3), nn::Flatten()};
  save(network, scratch.path("plain.safetensors"));
  EXPECT_TRUE(refused("export plain.safetensors -o m.onnx", "--shape"));
  EXPECT_TRUE(refused("export plain.safetensors -o plain.safetensors --shape 2,9", "end in .onnx"));
  output_of("export plain.safetensors -o m.onnx --shape 2,9");
  const Tensor x = randn({3, 2, 9});
  EXPECT_TRUE(reproduces(scratch.path("m.onnx"), {{"input", x}}, {{"output", network(x)}}));
}

TEST_F(OnnxCommand, PredictsWithPyTorchsFiles) {
  for (const std::string name : {"unet", "lstm", "transformer"}) {
    write_npy(scratch.path("x.npy"), concat(std::vector(100, pytorch[name + "/input0"])));
    EXPECT_TRUE(agrees(predicted(fixture(name + ".onnx") + " x.npy"),
                       concat(std::vector(100, pytorch[name + "/output0"])), 1e-5));
  }
  EXPECT_TRUE(refused("predict " + fixture("unet.onnx") + " x.npy",
                      "x.npy has samples of shape [9], but the model has 'field'"));
  EXPECT_TRUE(has(output_of("inspect " + fixture("lstm.onnx")), "series"));

  const std::string closure = "predict " + fixture("closure.onnx");
  save(TensorMap{{"density", pytorch["closure/input1"]}, {"strain", pytorch["closure/input0"]}},
       scratch.path("both.safetensors"));
  write_npy(scratch.path("strain.npy"), pytorch["closure/input0"]);
  write_npy(scratch.path("density.npy"), pytorch["closure/input1"]);
  for (const char* files : {" both.safetensors", " strain.npy density.npy"}) {
    const Table table = table_from(closure + files);
    EXPECT_EQ(table.names(), (Names{"stress.0", "stress.1", "heat"}));
    EXPECT_TRUE(agrees(table.numbers("heat"), pytorch["closure/output1"], 1e-5));
  }
  EXPECT_TRUE(refused(closure + " both.safetensors -o out.npy", "'stress', 'heat'"));
}

TEST_F(OnnxCommand, FineTunesAUNetAndAnLstmInTheirOwnUnits) {
  for (const auto& [name, frozen] :
       {std::pair<std::string, std::string>("unet", "down.*"), {"lstm", "lstm.*_l0*"}}) {
    const Tensor x = pytorch[name + "/input0"], y = pytorch[name + "/output0"] + 1;
    write_npy(scratch.path("x.npy"), x);
    write_npy(scratch.path("y.npy"), y);
    const nn::Module before = load_model(fixture(name + ".onnx")),
                     after = tuned(name, "inputs = 'x.npy'\ntargets = 'y.npy'", frozen);
    EXPECT_NEAR(metrics(name).numbers("train_loss")[0].item<double>(), 1, 1e-4);
    before.freeze(frozen);
    for (const auto& [path, parameter] : before.named_parameters()) {
      EXPECT_NE(static_cast<bool>(near(after.parameter(path), parameter)), parameter.trainable())
          << path;
    }
    const Tensor result = predicted(name + "/model.safetensors x.npy").to(DType::float32);
    EXPECT_LT(mse_loss(result, y).item<double>(), 0.2);
    const Tensor shorter = slice(x, name == "unet" ? 2 : 1, 0, 4);
    EXPECT_TRUE(agrees(Predictor(after)(shorter), after(shorter), 1e-5));
    output_of(fmt::format("export {0}/model.safetensors -o {0}.onnx", name));
    EXPECT_TRUE(reproduces(scratch.path(name + ".onnx"), {{name == "unet" ? "field" : "series", x}},
                           {{"result", result}}));
  }
}

TEST_F(OnnxCommand, FineTunesAModelOfSeveralInputsAndOutputs) {
  save(TensorMap{{"strain", pytorch["closure/input0"]},
                 {"density", pytorch["closure/input1"]},
                 {"stress", 0.5 * pytorch["closure/output0"]},
                 {"heat", 0.5 * pytorch["closure/output1"]}},
       scratch.path("all.safetensors"));
  tuned("closure",
        "file = 'all.safetensors'\ninputs = ['strain', 'density']\ntargets = ['stress', 'heat']",
        "mix.bias");
  output_of("train tune.toml --out swapped --set 'data.inputs=[\"density\",\"strain\"]'");
  EXPECT_EQ(output_of("predict swapped all.safetensors"),
            output_of("predict closure all.safetensors"));
}
#else
TEST_F(Command, OnnxNamesTheOptionThatIsOff) {
  EXPECT_TRUE(refused("inspect " + std::filesystem::absolute("../onnx/fixtures/lstm.onnx").string(),
                      "GLIA_WITH_ONNX"));
}
#endif

}  // namespace
}  // namespace glia::test
