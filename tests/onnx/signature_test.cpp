// Models that go to ONNX by their ports, and come back with their signatures.
#include <glia/glia.hpp>

#include "support/expect.hpp"
#include "support/exports.hpp"
#include "support/scratch.hpp"

#include <onnx/onnx_pb.h>

#include <cmath>

namespace glia::test {
namespace {

constexpr auto standard = Signature::Normalization::standard;

class OnnxSignature : public ::testing::Test {
 protected:
  static nn::Module fitted(const nn::Module& network, const TensorMap& inputs,
                           const TensorMap& outputs) {
    const nn::Module model = network.with_signature(Signature::of(inputs, outputs, standard));
    TensorMap all = inputs;
    for (const auto& [name, values] : outputs) all.set(name, values);
    fit_signature(model, Dataset(all));
    return model;
  }

  /// "x float32 [batch, 3] -> y float32 [batch]"
  std::string interface() const {
    const Config graph = load_model(path).config()["graph"];
    std::string text;
    for (const char* side : {"inputs", "outputs"}) {
      std::string separator = text.empty() ? "" : " -> ";
      for (const Config& each : graph[side].items()) {
        text += std::exchange(separator, ", ") + each.get<std::string>("name") + ' ' +
                each.get<std::string>("dtype") + ' ' + to_string(each["shape"]);
      }
    }
    std::erase(text, '"');
    return text;
  }

  /// The file, and the export of the file, predict as the model does, under the same names.
  void expect_same(const nn::Module& model, const TensorMap& inputs) const {
    const TensorMap expected = Predictor(model)(inputs);
    export_onnx(load_model(path), scratch.path("again.onnx"));
    for (const std::string& file : {path, scratch.path("again.onnx")}) {
      const TensorMap found = Predictor(file)(inputs);
      ASSERT_EQ(found.names(), expected.names());
      for (const auto& [name, values] : expected) EXPECT_TRUE(near(found[name], values, 1e-5));
    }
  }

  Scratch scratch;
  std::string path = scratch.path("model.onnx");
};

TEST_F(OnnxSignature, ColumnsAreOneInputUnlessAskedApart) {
  const TensorMap inputs{{"speed", randn({9}) * 4 + 50}, {"angle", randn({9})}};
  const nn::Module model =
      fitted(nn::mlp({2, 4, 1}, nn::Tanh()), inputs, {{"drag", randn({9}) + 600}});
  export_onnx(model, path);
  EXPECT_EQ(interface(), "input float32 [batch, 2] -> output float32 [batch, 1]");
  const Tensor joined = stack({inputs["speed"], inputs["angle"]}, 1);
  EXPECT_TRUE(reproduces(path, {{"input", joined}}, {{"output", model(joined)}}));
  expect_same(model, inputs);
  EXPECT_TRUE(
      holds(Predictor(path).in_range(concat({slice(joined, 0, 0, 1), zeros({1, 2})})), {1, 0}));

  export_onnx(model, path, {.float64 = true, .by_field = true});
  EXPECT_EQ(interface(), "speed float64 [batch], angle float64 [batch] -> drag float64 [batch]");
  expect_same(model, inputs);
  EXPECT_TRUE(fails([&] { export_onnx(model, path, {.shape = {3}}); }, {"samples of shape [2]"}));
}

TEST_F(OnnxSignature, ArraysKeepTheNamesAndShapesThatCameIn) {
  const TensorMap inputs{{"prof", randn({9, 2, 12}) + 3}, {"sfc", randn({9, 3})}};
  const nn::Module model = fitted(nn::Linear(27, 4), inputs, {{"flux", randn({9, 4})}});
  export_onnx(model, path);
  EXPECT_EQ(interface(),
            "prof float32 [batch, 2, 12], sfc float32 [batch, 3] -> output float32 [batch, 4]");
  expect_same(model, inputs);

  const std::string closure =
      "strain float32 [batch, 2, 3], density float32 [batch] -> "
      "stress float32 [batch, 2], heat float32 [batch]";
  for (const char* file : {"fixtures/closure.onnx", "../cli/fixtures/format1/closure"}) {
    export_onnx(load_model(file), path);
    EXPECT_EQ(interface(), closure);
    expect_same(load_model(file), {{"strain", randn({5, 2, 3})}, {"density", randn({5})}});
  }
}

TEST_F(OnnxSignature, PortsAreWideEnoughForTheStoredScale) {
  const Tensor seconds = linspace(0, 60, 7, DType::float64);
  const nn::Module model = fitted(nn::Identity(), {{"time", seconds + 1.7e9}}, {{"age", seconds}});
  export_onnx(model, path);
  EXPECT_EQ(interface(), "input float64 [batch, 1] -> output float32 [batch, 1]");
  EXPECT_TRUE(reproduces(path, {{"input", full({1, 1}, 1.7e9 + 20, DType::float64)}},
                         {{"output", full({1, 1}, 20)}}));
  expect_same(model, {{"time", seconds + 1.7e9}});

  export_onnx(fitted(nn::Identity(), {{"age", seconds}}, {{"time", seconds + 1.7e9}}), path);
  EXPECT_EQ(interface(), "input float32 [batch, 1] -> output float64 [batch, 1]");
  export_onnx(fitted(nn::Identity(), {{"mass", seconds * 1e40}}, {{"area", seconds * 1e-44}}),
              path);
  EXPECT_EQ(interface(), "input float64 [batch, 1] -> output float64 [batch, 1]");
}

TEST_F(OnnxSignature, PortsAreWideEnoughForWhatATransformHides) {
  const Tensor steps = linspace(0, 60, 7, DType::float64);
  const auto interface_for = [&](const Tensor& x, const Tensor& y, const std::string& increment_of,
                                 const Config& transform) {
    Signature signature = Signature::of({{"x", x}}, {{"y", y}}, standard);
    signature.outputs[0].increment_of = increment_of;
    signature.inputs[0].transform = transform;
    const nn::Module model = nn::Identity().with_signature(signature);
    fit_signature(model, Dataset(TensorMap{{"x", x}, {"y", y}}));
    export_onnx(model, path);
    return interface();
  };
  EXPECT_EQ(interface_for(steps + 1.7e9, 1.1 * steps + 1.7e9, "x", {}),
            "input float64 [batch, 1] -> output float64 [batch, 1]");
  EXPECT_EQ(interface_for(exp(-2 * steps), steps, "", "log"),
            "input float64 [batch, 1] -> output float32 [batch, 1]");
  EXPECT_EQ(interface_for(steps + 1, 2 * steps, "x", "log"),
            "input float32 [batch, 1] -> output float32 [batch, 1]");
}

/// Takes inputs of two dtypes and three ranks, of which two share a dynamic axis.
struct Tracker : nn::Layer<Tracker> {
  Tracker() : Layer("tracker") {}

  std::vector<Tensor> forward_many(const std::vector<Tensor>& in) const override {
    const Tensor mixed = kinds(in[0]) * in[1] + reshape(in[2], {-1, 1, 1});
    return {mixed, argmax(sum(mixed, 1), 1)};
  }
  void members(nn::Members& members) override { members.add("kinds", kinds); }

  nn::Embedding kinds{5, 3};
};

TEST_F(OnnxSignature, SeveralInputsAndOutputsKeepTheirDtypesAndDynamicAxes) {
  constexpr std::int64_t any = Signature::dynamic;
  const auto samples = [](std::int64_t rows, std::int64_t steps) {
    return TensorMap{{"kind", randint(0, 5, {rows, steps})},
                     {"track", randn({rows, steps, 3})},
                     {"mass", randn({rows})}};
  };
  Signature signature{.inputs = {{.name = "kind", .shape = {any}, .kind = Signature::Kind::index},
                                 {.name = "track", .shape = {any, 3}},
                                 {.name = "mass", .shift = {2}, .scale = {4}}},
                      .outputs = {{.name = "track", .shape = {any, 3}},
                                  {.name = "axis", .kind = Signature::Kind::index}}};
  for (const std::string axis : {"axis_1", "time"}) {
    const nn::Module model = Tracker().with_signature(signature);
    path = scratch.path(axis + ".onnx");
    export_onnx(model, path);
    std::string expected =
        "kind int64 [batch, *], track float32 [batch, *, 3], mass float32 [batch] -> "
        "track_out float32 [batch, *, 3], axis int64 [batch]";
    for (std::size_t at; (at = expected.find('*')) != std::string::npos;)
      expected.replace(at, 1, axis);
    EXPECT_EQ(interface(), expected);
    const TensorMap inputs = samples(3, 7);
    const std::vector<Tensor> y = model.call({inputs["kind"], inputs["track"], inputs["mass"]});
    EXPECT_TRUE(reproduces(path, inputs, {{"track_out", y[0]}, {"axis", flatten(y[1])}}));
    expect_same(model, samples(1, 40));
    signature.inputs[0].axes = {{"time"}};
    signature.inputs[1].axes = {{"time"}, {"xyz"}};
  }
}

TEST_F(OnnxSignature, AClassifierGivesProbabilitiesOnce) {
  const nn::Module model = load_model("../cli/fixtures/format1/classifier");
  export_onnx(model, path);
  const Tensor x = randn({4, 2}) * 10 + 20, expected = softmax(model(x), 1);
  EXPECT_TRUE(reproduces(path, {{"input", x}}, {{"output", expected}}));
  expect_same(model, {{"speed", select(x, 1, 0)}, {"angle", select(x, 1, 1)}});
  for (const std::string& file :
       {path, std::string("../cli/fixtures/format1/classifier/exported.onnx")}) {
    EXPECT_EQ(Predictor(file).classes(), (std::vector<std::string>{"calm", "gusty", "rough"}));
    EXPECT_TRUE(near(Predictor(file)(x).to(DType::float32), expected, 1e-6));
  }
}

TEST_F(OnnxSignature, AnExportedClassifierSaysWhatToFineTune) {
  export_onnx(load_model("../cli/fixtures/format1/classifier"), path);
  const Batch batch{{"inputs", randn({4, 2})}, {"targets", zeros({4}, DType::int64)}};
  EXPECT_TRUE(fails([&] { Trainer(path).step(batch); }, {"that it was exported from"}));
}

TEST_F(OnnxSignature, AnExportOfFormat1KeepsItsNames) {
  const TensorMap inputs{{"T", randn({4, 3}) * 3 + 250}, {"ps", randn({4}) + 1e5}};
  EXPECT_TRUE(near(Predictor("../cli/fixtures/format1/columns/exported.onnx")(inputs)["heating"],
                   Predictor("../cli/fixtures/format1/columns")(inputs)["heating"], 1e-9));
}

TEST_F(OnnxSignature, GapsAndConstantsAreDealtWithInTheGraph) {
  const Signature signature{
      .inputs = {{.name = "x", .shape = {2}, .per = Axes(0), .shift = {5, 7}, .scale = {2, 0}}},
      .outputs = {{.name = "y", .shape = {2}, .per = Axes(0), .shift = {1, 3}, .scale = {2, 0}}},
      .missing = Signature::Missing::mask};
  const nn::Module model = nn::Linear(2, 2).with_signature(signature);
  export_onnx(model, path);
  const Tensor x = tensor({NAN, 9.0F, 4.0F, NAN}, {2, 2});
  EXPECT_TRUE(reproduces(path, {{"input", x}}, {{"output", model(x)}}));
  expect_same(model, {{"x", x}});
}

TEST_F(OnnxSignature, ExamplesAreMatchedByNameAndTheFileKeepsTheSignature) {
  const TensorMap inputs{{"t", randn({9}) + 280}, {"p", randn({9}) * 9 + 1000}};
  const nn::Module model = fitted(nn::Linear(2, 1), inputs, {{"rain", randn({9})}});
  export_onnx(model, {{"p", inputs["p"]}, {"t", inputs["t"]}}, path,
              {{{"p", {"batch"}}, {"t", {"batch"}}}});
  EXPECT_EQ(interface(), "p float32 [batch], t float32 [batch] -> output float32 [batch, 1]");
  expect_same(model, inputs);
  export_onnx(model, {{"x", zeros({3, 2})}}, path);
  expect_same(model, inputs);
  EXPECT_TRUE(fails(
      [&] {
        export_onnx(model, {{"p", inputs["p"]}, {"q", inputs["t"]}}, path);
      },
      {"out of order"}));
}

TEST_F(OnnxSignature, AModelWithoutOneNeedsTheShapeOfASample) {
  export_onnx(nn::Linear(3, 2), path, {.float64 = true});
  EXPECT_EQ(interface(), "input float64 [batch, 3] -> output float64 [batch, 2]");
  EXPECT_EQ(load_model(path).signature(), nullptr);
  const nn::Embedding embedding(5, 2);
  EXPECT_TRUE(fails([&] { export_onnx(embedding, path); }, {"model.onnx", "--shape"}));
  export_onnx(embedding, path, {.shape = {4}});
  EXPECT_EQ(interface(), "input int64 [batch, 4] -> output float32 [batch, 4, 2]");
}

TEST_F(OnnxSignature, AnImportedModelKeepsItsDynamicAxesOrItsFixedBatch) {
  const nn::Module unet = load_model("fixtures/unet.onnx");
  export_onnx(unet, path);
  const Tensor x = randn({3, 2, 8, 12});
  EXPECT_TRUE(near(load_model(path)(x), unet(x), 1e-5));
  EXPECT_EQ(load_model(path).config()["graph"]["inputs"].items()[0]["shape"].items()[2],
            unet.config()["graph"]["inputs"].items()[0]["shape"].items()[2]);
  export_onnx(load_model("fixtures/lstm.onnx"), path, {.shape = {5, 3}});
  EXPECT_NE(interface().find("float32 [batch, 5, 3] ->"), std::string::npos);

  export_onnx(nn::Softmax(0), {{"x", zeros({4, 2})}}, path);
  export_onnx(load_model(path), path);
  EXPECT_EQ(interface(), "x float32 [4, 2] -> output float32 [4, 2]");

  const nn::Module fixed = load_model("fixtures/version1.safetensors");
  export_onnx(fixed, path);
  EXPECT_NE(contents(path).find("strain"), std::string::npos);
  expect_same(fixed, {{"strain", randn({7, 2, 3})}, {"density", randn({7})}});
}

TEST_F(OnnxSignature, AGraphThatWasEditedSinceIsRefused) {
  export_onnx(load_model("../cli/fixtures/format1/closure"), path);
  ::onnx::ModelProto edited;
  ASSERT_TRUE(edited.ParseFromString(contents(path)));
  edited.mutable_graph()->mutable_output()->SwapElements(0, 1);
  edited.set_doc_string("edited");
  EXPECT_TRUE(fails([&] { load_model(scratch.write("edited.onnx", edited.SerializeAsString())); },
                    {"edited.onnx", "'heat', 'stress'", "'stress', 'heat'"}));
}

}  // namespace
}  // namespace glia::test
