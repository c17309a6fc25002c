#include <glia/glia.hpp>

#include "onnx/file.hpp"
#include "support/agrees.hpp"
#include "support/expect.hpp"
#include "support/scratch.hpp"

#include <onnx/onnx_pb.h>

#include <filesystem>

namespace glia::test {
namespace {

using Tensors = std::vector<Tensor>;

/// What PyTorch had under names that start with the prefix.
TensorMap recorded_by_name(const std::string& prefix) {
  TensorMap found;
  for (const auto& [name, values] : read_arrays("fixtures/pytorch.safetensors")) {
    if (name.starts_with(prefix)) found.set(name.substr(prefix.size()), values);
  }
  return found;
}

Tensors recorded(const std::string& prefix) {
  Tensors tensors;
  for (const auto& [name, values] : recorded_by_name(prefix)) tensors.push_back(values);
  return tensors;
}

std::vector<std::string> parameter_names(const nn::Module& model) {
  std::vector<std::string> names;
  for (const auto& [name, parameter] : model.named_parameters()) names.push_back(name);
  std::ranges::sort(names);
  return names;
}

class OnnxImport : public ::testing::Test {
 protected:
  /// A model from "x" to "y".
  nn::Module model_of(const Shape& shape, std::vector<onnx::Node> nodes,
                      std::int64_t opset = 18) const {
    const onnx::ValueInfo x{"x", DType::float32, shape, onnx::Names(shape.size())};
    onnx::ValueInfo y = x;
    y.name = "y";
    return load_model(scratch.write(
        "made.onnx", onnx::file_codec().encode({opset, {{x}, {y}, std::move(nodes)}, {}, {}})));
  }

  /// A copy of the LSTM whose weights are said to be there.
  std::string with_weights_at(const std::string& location) const {
    ::onnx::ModelProto model;
    EXPECT_TRUE(model.ParseFromString(contents("fixtures/lstm.onnx")));
    for (::onnx::TensorProto& tensor : *model.mutable_graph()->mutable_initializer()) {
      for (auto& entry : *tensor.mutable_external_data()) {
        if (entry.key() == "location") entry.set_value(location);
      }
    }
    std::filesystem::create_directories(scratch.path("model/below"));
    return scratch.write("model/lstm.onnx", model.SerializeAsString());
  }

  Scratch scratch;
};

TEST_F(OnnxImport, PyTorchsModelsGiveItsOutputsAndGradientsAtOtherSizes) {
  for (const std::string name : {"unet", "lstm", "transformer", "closure"}) {
    SCOPED_TRACE(name);
    const nn::Module model = load_model("fixtures/" + name + ".onnx");
    save(model, scratch.path("saved.safetensors"));
    const nn::Module saved = load_model(scratch.path("saved.safetensors"));
    const Tensors inputs = recorded(name + "/input"), expected = recorded(name + "/output");
    const auto compiled = compile([&](const Tensors& x) { return saved.call(x); });
    for (const Tensors& outputs : {model.call(inputs), compiled(inputs)}) {
      ASSERT_EQ(outputs.size(), expected.size());
      for (std::size_t i = 0; i < outputs.size(); ++i)
        EXPECT_TRUE(agrees(outputs[i], expected[i], 1e-5));
    }
    const TensorMap gradients = recorded_by_name(name + "/gradient/");
    const auto& [weight, gradient] = *gradients.begin();
    EXPECT_TRUE(
        agrees(grad(sum(sin(model.call(inputs)[0])), model.parameter(weight)), gradient, 1e-5));

    model.to(DType::float64);
    const Tensor wide = model.call(inputs)[0];
    EXPECT_EQ(wide.dtype(), DType::float64);
    EXPECT_TRUE(agrees(wide, expected[0], 1e-5));
  }
}

TEST_F(OnnxImport, AModelThatFormatVersion1SavedStillOpens) {
  const nn::Module model = load_model("fixtures/version1.safetensors");
  EXPECT_TRUE(
      agrees(model.call(recorded("closure/input"))[1], recorded("closure/output")[1], 1e-5));
}

TEST_F(OnnxImport, TrainsWhatPyTorchTrainedUnderItsNames) {
  using Names = std::vector<std::string>;
  EXPECT_EQ(parameter_names(load_model("fixtures/closure.onnx")),
            (Names{"gain", "mix.bias", "mix.weight"}));
  EXPECT_EQ(parameter_names(load_model("fixtures/lstm.onnx")),
            (Names{"head.bias", "head.weight", "lstm.bias_hh_l0.folded", "lstm.bias_hh_l1.folded",
                   "lstm.weight_hh_l0.folded", "lstm.weight_hh_l1.folded",
                   "lstm.weight_ih_l0.folded", "lstm.weight_ih_l1.folded"}));
  for (const std::string& name : parameter_names(load_model("fixtures/unet.onnx"))) {
    EXPECT_FALSE(name.starts_with("val_")) << name;
  }
}

TEST_F(OnnxImport, EqualWeightsTrainApartOrNotAtAll) {
  const TensorMap pytorch = read_arrays("fixtures/fresh.safetensors");
  const auto gradient = [&](const nn::Module& model, const std::string& name) {
    return grad(sum(sin(model(pytorch["x"]))), model.parameter(name));
  };
  const auto expect_trained = [&](const nn::Module& model, const std::vector<std::string>& names) {
    for (const std::string& name : names)
      EXPECT_TRUE(near(gradient(model, name), pytorch["gradient/" + name], 1e-4)) << name;
  };
  const nn::Module plain = load_model("fixtures/fresh_plain.onnx");
  EXPECT_EQ(plain.parameters().size(), 10);
  expect_trained(plain, parameter_names(plain));
  expect_trained(load_model("fixtures/fresh_old.onnx"),
                 {"first.weight", "second.weight", "second.bias", "batch.weight", "power"});

  save(load_model("fixtures/fresh_default.onnx"), scratch.path("saved.safetensors"));
  const nn::Module merged = load_model(scratch.path("saved.safetensors"));
  EXPECT_TRUE(near(merged(pytorch["x"]), plain(pytorch["x"]), 1e-5));
  expect_trained(merged, {"head.bias", "head.weight", "power"});
  for (const std::string name : {"first.weight", "first.bias", "masked.folded"}) {
    EXPECT_TRUE(
        fails([&] { gradient(merged, name); }, {name + "' cannot be trained", "optimize=False"}));
  }
  const Batch batch{{"inputs", pytorch["x"]}, {"targets", zeros({4, 2})}};
  EXPECT_TRUE(fails([&] { Trainer("fixtures/fresh_default.onnx").step(batch); }, {"freeze"}));
  const Tensor x = watch(pytorch["x"]);
  EXPECT_TRUE(near(grad(sum(merged(x)), x), grad(sum(plain(x)), x), 1e-4));
}

TEST_F(OnnxImport, ASavedFileHasJustWhatPyTorchsStateHas) {
  save(load_model("fixtures/fresh_plain.onnx"), scratch.path("saved.safetensors"));
  TensorMap saved;
  for (const auto& [name, values] : load_archive(scratch.path("saved.safetensors")).tensors)
    saved.set("state/" + name, values);
  std::size_t count = 0;
  for (const auto& [name, values] : read_arrays("fixtures/fresh.safetensors")) {
    // PyTorch does not miss that counter.
    if (!name.starts_with("state/") || name.ends_with("num_batches_tracked")) continue;
    EXPECT_TRUE(near(saved[name], values)) << name;
    ++count;
  }
  EXPECT_EQ(saved.size(), count);
  EXPECT_TRUE(holds(load_model("fixtures/fresh_old.onnx").buffer("batch.running_var"), {1, 1, 1}));
}

TEST_F(OnnxImport, AnEmbeddingRefusesIdsThatItLacks) {
  for (const std::int64_t id : {-1, 20}) {
    EXPECT_TRUE(fails(
        [&] {
          Predictor("fixtures/transformer.onnx")(full({1, 2}, id, DType::int64));
        },
        {"indices from 0 to 19"}));
  }
}

TEST_F(OnnxImport, SoftmaxBeforeOpset13TakesAllLaterAxes) {
  const Tensor x = randn({2, 3, 4});
  const onnx::Node node{"Softmax", {"x"}, {"y"}, {{"axis", 1}}};
  EXPECT_TRUE(
      near(model_of(x.shape(), {node}, 12)(x), reshape(softmax(flatten(x, 1)), x.shape()), 1e-6));
  EXPECT_TRUE(near(model_of(x.shape(), {node}, 13)(x), softmax(x, 1), 1e-6));
}

TEST_F(OnnxImport, SamplesThatActOnEachOtherAreNeverCutApart) {
  const auto constant = [](const char* name, const Tensor& value) {
    return onnx::Node{.op = "Constant", .outputs = {name}, .value = value};
  };
  const std::vector<std::vector<onnx::Node>> mixers{
      {{"Softmax", {"x"}, {"y"}, {{"axis", 0}}}},
      {constant("axis", scalar(0, DType::int64)), {"CumSum", {"x", "axis"}, {"y"}}},
      {{"Transpose", {"x"}, {"t"}}, {"MatMul", {"x", "t"}, {"m"}}, {"MatMul", {"m", "x"}, {"y"}}},
      {{"Transpose", {"x"}, {"t"}}, {"Shape", {"x"}, {"s"}}, {"Reshape", {"t", "s"}, {"y"}}},
      {{"Size", {"x"}, {"n"}},
       {"CastLike", {"n", "x"}, {"r"}},
       {"Sqrt", {"r"}, {"s"}},
       {"Div", {"x", "s"}, {"y"}}},
      {{"EyeLike", {"x"}, {"e"}}, {"Add", {"x", "e"}, {"y"}}}};
  for (const std::vector<onnx::Node>& nodes : mixers) {
    const nn::Module model = model_of({onnx::dynamic, 2}, nodes);
    const Tensor x = randn({300, 2});
    EXPECT_FALSE(Predictor(model).keeps_samples_apart({x})) << nodes.back().op;
    EXPECT_TRUE(near(Predictor(scratch.path("made.onnx"))(x), model(x)));
    if (nodes[0].op == "Size") continue;  // At a fixed size, that is a constant.
    EXPECT_TRUE(fails(
        [&] {
          model_of({4, 2}, nodes)(x);
        },
        {"'x' must be float32 [4, 2], not float32 [300, 2]"}));
  }
  EXPECT_TRUE(Predictor("fixtures/unet.onnx").keeps_samples_apart({zeros({3, 2, 8, 12})}));
  EXPECT_TRUE(Predictor("fixtures/lstm.onnx").keeps_samples_apart({zeros({3, 5, 3})}));
  EXPECT_TRUE(
      Predictor("fixtures/transformer.onnx").keeps_samples_apart({zeros({3, 5}, DType::int64)}));
}

TEST_F(OnnxImport, DeclaresItsInputsAndOutputs) {
  const nn::Traits closure = load_model("fixtures/closure.onnx").traits();
  const Signature expected{{{"strain", {2, 3}}, {"density"}}, {{"stress", {2}}, {"heat"}}};
  EXPECT_EQ(closure.declared.to_config(), expected.to_config());
  EXPECT_FALSE(load_model("fixtures/unet.onnx").traits().inputs[0].has_channels_last);
  const nn::Traits transformer = load_model("fixtures/transformer.onnx").traits();
  EXPECT_TRUE(transformer.inputs[0].takes_indices);
  EXPECT_FALSE(transformer.declared.inputs[0].is_named);
  EXPECT_EQ(transformer.declared.inputs[0].shape, Shape{Signature::dynamic});
}

TEST_F(OnnxImport, FindsTheRowsAndShapesThatAFileLeavesOpen) {
  const auto declared = [&](const onnx::Node& node) {
    const onnx::Graph graph{{{"input.1", DType::float32, {onnx::dynamic, 3}, {"a", ""}},
                             {"input.2", DType::float32, {onnx::dynamic, 3}, {"b", ""}}},
                            {{.name = "y", .has_rank = false}},
                            {node}};
    return load_model(scratch.write("open.onnx", onnx::file_codec().encode({18, graph, {}, {}})))
        .traits()
        .declared;
  };
  const Signature beside = declared({"Concat", {"input.1", "input.2"}, {"y"}, {{"axis", 1}}});
  EXPECT_FALSE(beside.inputs[0].is_named);
  EXPECT_EQ(beside.inputs[1].rows, "batch");
  EXPECT_EQ(beside.outputs[0].rows, "batch");
  EXPECT_EQ(beside.outputs[0].shape, Shape{6});
  const Signature below = declared({"Concat", {"input.1", "input.2"}, {"y"}, {{"axis", 0}}});
  EXPECT_EQ(below.inputs[1].rows, "b");
  EXPECT_NE(below.outputs[0].rows, "batch");
  EXPECT_TRUE(below.outputs[0].has_any_shape);
}

TEST_F(OnnxImport, AFixedBatchInAReshapeOrAFirstStateIsLifted) {
  const Tensor x = randn({5, 4}), weight = randn({4, 4});
  const onnx::Node shape{.op = "Constant", .outputs = {"s"}, .value = tensor<std::int64_t>({2, 4})};
  const nn::Module reshaping = model_of({2, 4}, {shape, {"Reshape", {"x", "s"}, {"y"}}});
  EXPECT_FALSE(reshaping.config().contains("batch"));
  EXPECT_TRUE(near(reshaping(x), x));
  const nn::Module starting =
      model_of({2, 4}, {{.op = "Constant", .outputs = {"h"}, .value = ones({2, 4})},
                        {.op = "Constant", .outputs = {"w"}, .value = weight},
                        {"MatMul", {"h", "w"}, {"m"}},
                        {"Add", {"x", "m"}, {"y"}}});
  EXPECT_TRUE(near(starting(x), x + sum(weight, 0), 1e-6));
}

TEST_F(OnnxImport, ABatchOfOneThatIsSqueezedAwayComesBack) {
  for (const Shape& sample : {Shape{}, Shape{3}}) {
    const onnx::ValueInfo in{"x", DType::float32, {1, sample.numel()}, onnx::Names(2)};
    const onnx::ValueInfo out{"y", DType::float32, sample, onnx::Names(sample.size())};
    const onnx::Graph graph{{in}, {out}, {{"Squeeze", {"x"}, {"s"}}, {"Neg", {"s"}, {"y"}}}};
    const nn::Module model =
        load_model(scratch.write("made.onnx", onnx::file_codec().encode({18, graph, {}, {}})));
    const Tensor x = randn({5, sample.numel()}), y = sample.empty() ? -flatten(x) : -x;
    EXPECT_TRUE(near(model(x), y));
    EXPECT_TRUE(near(Predictor(model)(x), y));
  }
}

TEST_F(OnnxImport, TheLastOfSeveralWritesToOnePlaceStays) {
  const nn::Module model = model_of(
      {5}, {{.op = "Constant", .outputs = {"i"}, .value = tensor<std::int64_t>({1, 3, 1, 1, 3})},
            {"ScatterElements", {"x", "i", "x"}, {"y"}}});
  EXPECT_TRUE(holds(model(tensor({10.0F, 11.0F, 12.0F, 13.0F, 14.0F})), {10, 13, 12, 14, 14}));
}

TEST_F(OnnxImport, ReadsWeightsOnlyInsideTheModelsFolder) {
  const std::string weights = contents("fixtures/lstm.onnx.data"),
                    outside = scratch.write("outside.data", weights);
  with_weights_at("");
  std::filesystem::create_symlink(outside, scratch.path("model/link.data"));
  for (const std::string& location :
       {outside, std::string("../outside.data"), std::string("below/../../outside.data"),
        std::string("link.data")}) {
    EXPECT_TRUE(
        fails([&] { load_model(with_weights_at(location)); }, {"outside the model's folder"}))
        << location;
  }
  EXPECT_TRUE(fails([&] { load_model(with_weights_at("below/w.data")); },
                    {"'below/w.data' with its weights is missing"}));
  EXPECT_TRUE(fails([&] { load_model(with_weights_at("nowhere/../link.data")); }, {"is missing"}));
  scratch.write("model/below/w.data", weights.substr(0, weights.size() / 2));
  EXPECT_TRUE(fails([&] { load_model(with_weights_at("below/w.data")); }, {"w.data ends before"}));
  scratch.write("model/below/w.data", weights);
  EXPECT_TRUE(agrees(load_model(with_weights_at("below/w.data")).call(recorded("lstm/input"))[0],
                     recorded("lstm/output")[0], 1e-5));
}

TEST_F(OnnxImport, FollowsTheLinksOfHuggingFacesCache) {
  namespace fs = std::filesystem;
  for (const char* folder : {"hub/blobs/ab", "hub/repo/blobs", "hub/repo/snapshots/1"})
    fs::create_directories(scratch.path(folder));
  const std::string model = scratch.path("hub/repo/snapshots/1/lstm.onnx");
  scratch.write("hub/repo/blobs/graph", contents("fixtures/lstm.onnx"));
  const std::string weights =
      scratch.write("hub/repo/blobs/weights", contents("fixtures/lstm.onnx.data"));
  fs::create_symlink("../../blobs/graph", model);
  fs::create_symlink("../../blobs/weights", model + ".data");
  fs::create_symlink(model, scratch.path("mine.onnx"));
  const auto expect_to_run = [&](const std::string& path) {
    EXPECT_TRUE(
        agrees(load_model(path).call(recorded("lstm/input"))[0], recorded("lstm/output")[0], 1e-5));
  };
  expect_to_run(model);
  expect_to_run(scratch.path("mine.onnx"));

  fs::rename(weights, scratch.path("hub/blobs/ab/shared"));
  fs::create_symlink("../../blobs/ab/shared", weights);
  expect_to_run(model);
  fs::rename(scratch.path("hub/blobs/ab/shared"), scratch.path("hub/private"));
  fs::create_symlink("../../private", scratch.path("hub/blobs/ab/shared"));
  EXPECT_TRUE(fails([&] { load_model(model); }, {"outside the model's folder"}));
}

TEST_F(OnnxImport, NamesAllThatItLacks) {
  EXPECT_TRUE(fails(
      [&] {
        model_of({2}, {{"Unique", {"x"}, {"a"}},
                       {"Mystery", {"a"}, {"b"}},
                       {"Relu", {"b"}, {"y"}, {{"slope", 1}}}});
      },
      {"made.onnx", "the operator Unique", "the operator Mystery",
       "the attribute 'slope' of Relu"}));
  EXPECT_TRUE(fails([&] { model_of({2}, {{"Relu", {"x"}, {"y"}}}, 99); }, {"opset 99"}));
  EXPECT_TRUE(fails(
      [&] {
        model_of({2}, {{"Relu", {"z"}, {"y"}}})(zeros({2}));
      },
      {"Relu for 'y': no earlier node gives 'z'"}));
  const std::string whole = contents("fixtures/closure.onnx");
  for (const std::string& bytes : {whole.substr(0, whole.size() / 2), std::string("no model\n")}) {
    EXPECT_TRUE(
        fails([&] { load_model(scratch.write("bad.onnx", bytes)); }, {"bad.onnx", "damaged"}));
  }
}

}  // namespace
}  // namespace glia::test
