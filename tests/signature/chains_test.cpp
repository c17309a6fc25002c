// No chain of saving, loading, cloning and exporting changes a prediction.
#include <glia/glia.hpp>

#include "support/expect.hpp"
#include "support/scratch.hpp"

#include <random>

namespace glia::test {
namespace {

struct Subject {
  nn::Module model;
  TensorMap inputs;
};

/// Values of a random scale, and with an offset that may be far larger.
Tensor random_field(const Shape& shape, std::mt19937& random) {
  const double scale = std::array{1e-8, 1.0, 20.0}[random() % 3];
  return scale * (randn(shape, DType::float64) + std::array{0.0, 5.0, 8.5e7}[random() % 3]);
}

Subject random_subject(std::mt19937& random) {
  constexpr std::int64_t rows = 6;
  const auto field = [&](Shape sample) {
    sample.insert(0, rows);
    return random_field(sample, random);
  };
  nn::Module network;
  TensorMap inputs, targets;
  Config loss;
  switch (random() % 4) {
    case 0:
      network = nn::mlp({5, 4, 2}, nn::Tanh());
      inputs = {{"u", field({})}, {"profile", field({3})}, {"fixed", full({rows}, 7.0)}};
      targets = {{"drag", field({})}, {"lift", field({})}};
      break;
    case 1:
      network = nn::Sequential{nn::Conv1d(2, 1, 3, {.same = true}), nn::Softplus()};
      inputs = {{"t", field({4})}, {"q", field({4})}};
      targets = {{"rain", abs(field({4}))}};
      break;
    case 2:
      network = nn::Sequential{nn::Parallel{nn::Linear(3, 2), nn::Embedding(4, 2)}, nn::Concat(),
                               nn::Branches{nn::Linear(4, 2), nn::Linear(4, 3)}};
      inputs = {{"state", field({3})}, {"soil", randint(0, 4, {rows})}};
      targets = {{"flux", field({2})}, {"heat", field({3})}};
      break;
    default:
      network = nn::Sequential{nn::Linear(2, 3), nn::BatchNorm(3), nn::Dropout(0.5)};
      inputs = {{"mass", field({})}, {"size", field({})}};
      targets = {{"kind", randint(0, 3, {rows})}};
      loss = "cross_entropy";
  }
  using enum Signature::Normalization;
  Signature signature = Signature::of(inputs, targets, random() % 2 == 0 ? standard : minmax);
  signature.outputs[0].loss = loss;
  TensorMap all = inputs;
  for (const auto& [name, values] : targets) all.set(name, values);
  const nn::Module model = network.with_signature(signature);
  fit_signature(model, Dataset(all));
  return {model, inputs};
}

using Link = nn::Module (*)(const nn::Module& model, const Scratch& folder);

const nn::Named<Link> links{
    {"clone", [](const nn::Module& model, const Scratch&) { return model.clone(); }},
    {"load_model",
     [](const nn::Module& model, const Scratch& folder) {
       save(model, folder.path("model.safetensors"));
       return load_model(folder.path("model.safetensors"));
     }},
    {"load",
     [](const nn::Module& model, const Scratch& folder) {
       save(model, folder.path("model.safetensors"));
       const nn::Module blank = model.clone();
       blank.set_flat_parameters(zeros_like(blank.flat_parameters()));
       load(blank, folder.path("model.safetensors"));
       return blank;
     }},
    {"trainer",
     [](const nn::Module& model, const Scratch& folder) {
       save(model, folder.path("model.safetensors"));
       return nn::Module(Trainer(folder.path("model.safetensors")).model());
     }},
    {"sign again",
     [](const nn::Module& model, const Scratch&) {
       const Signature copy = Signature::from_config(model.signature()->to_config());
       return model.without_signature().with_signature(copy);
     }},
#ifdef GLIA_WITH_ONNX
    {"export",
     [](const nn::Module& model, const Scratch& folder) {
       export_onnx(model, folder.path("model.onnx"));
       return load_model(folder.path("model.onnx"));
     }},
    {"export a call",
     [](const nn::Module& model, const Scratch& folder) {
       TensorMap examples;
       OnnxOptions options;
       for (Signature::Field field : model.signature()->inputs) {
         field.shape.insert(0, 2);
         examples.set(field.name, zeros(field.shape, field.dtype));
         options.dynamic_axes.push_back({field.name, {"batch"}});
       }
       export_onnx(model, examples, folder.path("model.onnx"), options);
       return load_model(folder.path("model.onnx"));
     }},
    {"export by field",
     [](const nn::Module& model, const Scratch& folder) {
       export_onnx(model, folder.path("model.onnx"), {.by_field = true});
       return load_model(folder.path("model.onnx"));
     }},
#endif
};

TEST(Chains, ChangeNoPrediction) {
  for (int seed = 0; seed < 40; ++seed) {
    std::mt19937 random(seed);
    manual_seed(seed);
    const Scratch folder;
    auto [model, inputs] = random_subject(random);
    const TensorMap expected = Predictor(model)(inputs);
    std::string chain = "seed " + std::to_string(seed);
    for (int length = 0; length < 4; ++length) {
      const auto& [name, link] = links[random() % links.size()];
      chain += ", " + name;
      SCOPED_TRACE(chain);
      ASSERT_NO_THROW(model = link(model, folder));

      std::vector<std::string> order = inputs.names();
      std::ranges::shuffle(order, random);
      TensorMap shuffled;
      for (const std::string& input : order) shuffled.set(input, inputs[input]);
      const TensorMap found = Predictor(model)(shuffled);
      ASSERT_EQ(found.names(), expected.names());
      for (const auto& [output, values] : expected) {
        // Against the spread, as an offset would hide every error.
        const Tensor spread = max(values) - min(values);
        const Tensor error = (found[output].to(values.dtype()) - values) / spread;
        ASSERT_TRUE(near(error, zeros_like(values), 1e-3)) << output;
      }
    }
  }
}

}  // namespace
}  // namespace glia::test
