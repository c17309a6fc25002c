#include "support/expect.hpp"
#include "support/scratch.hpp"

#include <glia/glia.hpp>

#include <algorithm>
#include <cmath>

namespace glia::test {
namespace {

using Names = std::vector<std::string>;

nn::Module network(std::int64_t width = 4) {
  return nn::Sequential{nn::Linear(3, width), nn::BatchNorm(width), nn::LeakyReLU(0.3),
                        nn::Residual{nn::Linear(width, width), nn::Tanh()}, nn::Linear(width, 2)};
}

void take_step(const nn::Module& model, const optim::Optimizer& optimizer, const Tensor& x) {
  optimizer.step(grad(sum(square(model(x))), model.parameters()));
}

class ModelFile : public ::testing::Test {
 protected:
  Scratch scratch;
  std::string path = scratch.path("model.safetensors");
  Tensor x = Generator(1).normal({5, 3});
};

TEST_F(ModelFile, RebuildsTheModelWithItsBuffersAndDtype) {
  const nn::Module model = network();
  model(x);
  model.to(DType::float64);
  save(model, path);

  const nn::Module loaded = load_model(path);
  EXPECT_EQ(loaded.config(), model.config());
  EXPECT_FALSE(loaded.training());
  EXPECT_TRUE(near(loaded(x.to(DType::float64)), predict(model, x.to(DType::float64))));
  save(loaded, scratch.path("again"));
  EXPECT_EQ(contents(scratch.path("again")), contents(path));
}

TEST_F(ModelFile, WeightsAloneHavePyTorchsNames) {
  const nn::Sequential model{nn::Linear(3, 4), nn::ReLU(), nn::Linear(4, 2)};
  save_weights(model, path);
  EXPECT_EQ(read_arrays(path).names(), (Names{"0.weight", "0.bias", "2.weight", "2.bias"}));
  EXPECT_TRUE(fails([&] { load_model(path); }, {"model.safetensors", "no architecture"}));

  const nn::Module other = nn::mlp({3, 4, 2}, nn::ReLU());
  const auto compiled = compile([&](const Tensor& input) { return other(input); });
  compiled(x);
  load(other, path);
  EXPECT_TRUE(near(compiled(x), model(x), 1e-6));
}

TEST_F(ModelFile, StoresATiedParameterOnceAndTiesItAgain) {
  const nn::Linear shared(3, 3);
  save(nn::Sequential{shared, nn::Tanh(), shared}, path);
  EXPECT_EQ(read_arrays(path).names(), (Names{"0.weight", "0.bias"}));
  const nn::Module loaded = load_model(path);
  EXPECT_EQ(loaded.parameter("2.weight").id(), loaded.parameter("0.weight").id());
  EXPECT_TRUE(near(loaded(x), shared(tanh(shared(x)))));
}

TEST_F(ModelFile, ReadsTiesAsPythonNotesThem) {
  const Tensor weight = randn({3, 3});
  save(Archive{{{"1.weight", weight}}, {{"0.weight", "1.weight"}, {"format", "pt"}}}, path);
  const nn::Linear shared(3, 3, {.bias = false});
  load(nn::Sequential{shared, shared}, path);
  EXPECT_TRUE(near(shared.weight, weight));
}

TEST_F(ModelFile, WeightsThatDoNotFitAreAllListedAndChangeNothing) {
  save(TensorMap{{"0.weight", ones({4, 3})}, {"0.bias", ones({5})}, {"9.weight", ones({1})}}, path);
  const nn::Module model = nn::mlp({3, 4, 2}, nn::ReLU());
  const Tensor before = model.flat_parameters();
  EXPECT_TRUE(fails([&] { load(model, path); },
                    {"model.safetensors", "0.bias", "[5]", "9.weight", "2.weight", "2.bias"}));
  EXPECT_TRUE(near(model.flat_parameters(), before));
}

TEST_F(ModelFile, TrainingGoesOnExactlyFromASavedOptimizer) {
  const nn::Module model = network();
  const optim::Adam adam(model.parameters(), {.lr = 0.1});
  take_step(model, adam, x);
  save(model, adam, path);
  take_step(model, adam, x);

  const nn::Module resumed = network();
  const optim::Adam resumed_adam(resumed.parameters());
  load(resumed, resumed_adam, path);
  take_step(resumed, resumed_adam, x);
  EXPECT_TRUE(near(resumed.flat_parameters(), model.flat_parameters()));
  EXPECT_EQ(load_model(path).config(), model.config());
}

TEST_F(ModelFile, AnOptimizerThatDoesNotFitChangesNothing) {
  const nn::Module saved = network();
  save(saved, optim::Adam(saved.parameters()), path);
  const nn::Module model = network();
  const Tensor before = model.flat_parameters();
  EXPECT_TRUE(fails([&] { load(model, optim::SGD(model.parameters()), path); }, {"adam", "sgd"}));
  EXPECT_TRUE(fails([&] { load(model, optim::Adam({model.parameters()[0]}), path); }, {"exp_avg"}));
  EXPECT_TRUE(near(model.flat_parameters(), before));
  save(saved, path);
  EXPECT_TRUE(fails([&] { load(model, optim::Adam(model.parameters()), path); }, {"no optimizer"}));
}

TEST_F(ModelFile, AnOptimizerGetsTheStoredOptionsGroupsAndScheduleEvenIfItsStepIsCompiled) {
  using Parameters = std::vector<Parameter>;
  const std::vector<std::function<optim::Optimizer(const Parameters&)>> makers{
      [](const Parameters& all) {
        return optim::Adam(all, {.lr = 0.1, .betas = {0.5, 0.6}}, {{{all[0]}, {.eps = 0.1}}});
      },
      [](const Parameters& all) { return optim::SGD(all, {.momentum = 0.9, .nesterov = true}); },
      [](const Parameters& all) { return optim::LBFGS(all, {.max_iter = 2, .history_size = 2}); }};
  for (const auto& make : makers) {
    const nn::Module model = nn::mlp({3, 4, 2}, nn::Tanh()), resumed = model.clone();
    const optim::Optimizer original = make(model.parameters());
    const optim::Optimizer other = optim::make_optimizer(original.type(), resumed.parameters());
    const auto step = [&] { original.minimize([&] { return sum(square(model(x))); }); };
    std::function<void()> other_step = [&] {
      other.minimize([&] { return sum(square(resumed(x))); });
    };
    if (!other.needs_objective()) other_step = compile(other_step);
    original.set_schedule(optim::Schedule::warmup(2, optim::Schedule::cosine(6)));
    step();
    other_step();
    save(model, original, path);
    load(resumed, other, path);
    EXPECT_EQ(other.config(), original.config());
    for (int i = 0; i < 4; ++i) {
      EXPECT_EQ(other.lr(), original.lr());
      step();
      other_step();
    }
    EXPECT_TRUE(near(resumed.flat_parameters(), model.flat_parameters(), 1e-6)) << other.type();
  }
}

TEST_F(ModelFile, AnOptimizerKeepsItsParametersOutsideTheModelAndItsInheritedRates) {
  const nn::Linear model(1, 1);
  const Parameter nu(scalar(3)), other(scalar(7));
  save(model, optim::SGD({model.weight, nu}, {}, {{{nu}, {.weight_decay = 1}}}), path);
  EXPECT_THROW(load(model, optim::Adam({model.weight, other}), path), InputError);
  EXPECT_TRUE(holds(other, {7}));
  const optim::SGD sgd({model.weight, other});
  load(model, sgd, path);
  EXPECT_TRUE(holds(other, {3}));
  sgd.set_lr(2);
  EXPECT_EQ(sgd.lr(1), 2);
}

TEST_F(ModelFile, AScheduleThatWasCodeHasToBeSetAgain) {
  const nn::Module model = network();
  const auto own = optim::Schedule::from_function([](double lr, std::int64_t) { return lr / 4; });
  const optim::SGD saved(model.parameters(), {.lr = 1}), before(model.parameters()),
      after(model.parameters());
  saved.set_schedule(own);
  save(model, saved, path);

  before.set_schedule(own);
  load(model, before, path);
  EXPECT_EQ(before.lr(), 0.25);
  load(model, after, path);
  const Tensor weights = model.flat_parameters();
  EXPECT_TRUE(fails([&] { take_step(model, after, x); }, {"was code", "set_schedule"}));
  EXPECT_TRUE(near(model.flat_parameters(), weights));
  after.set_schedule(own);
  EXPECT_EQ(after.lr(), 0.25);
}

TEST_F(ModelFile, AnOptimizerOfOtherParametersOrWithDamagedOptionsStaysAsItIs) {
  const nn::Sequential model{nn::Linear(3, 3), nn::Linear(3, 3)};
  const optim::SGD first(model.child("0").parameters(), {.momentum = 0.5});
  const optim::SGD second(model.child("1").parameters(), {.momentum = 0.9});
  save(model, first, path);
  EXPECT_TRUE(fails([&] { load(model, second, path); }, {"0.weight", "1.weight"}));

  second.step({ones({3, 3}), ones({3})});
  save(model, second, path);
  const Config before = second.config();
  for (const char* damaged :
       {R"({"type":"sgd","lr":1})", R"({"type":"sgd","lr":1,"momentum":-1})", R"({"type":"sgd"})",
        R"({"type":"sgd","lr":1,"groups":[{"lr":1}],"group_of":[0,2]})",
        R"({"type":"sgd","lr":1,"momentum":0.1,"schedule":{"type":"cosine"}})"}) {
    Archive archive = load_archive(path);
    archive.set_text("glia.optimizer", damaged);
    save(archive, scratch.path("damaged"));
    EXPECT_THROW(load(model, second, scratch.path("damaged")), InputError) << damaged;
    EXPECT_EQ(second.config(), before);
    EXPECT_TRUE(holds(second.cell("1.momentum_buffer"), {1, 1, 1}));
  }
}

TEST_F(ModelFile, AFlippedBitNeverGivesOtherWeights) {
  const nn::Module model = nn::Linear(3, 1);
  const Tensor weights = model.flat_parameters();
  const std::vector<std::function<void()>> writers{
      [&] { save(model, path); }, [&] { save_weights(model, path); },
      [&] { save(model.state().tensors, path); },
      [&] { save(model, optim::SGD(model.parameters()), path); }};
  for (const auto& write : writers) {
    write();
    const std::string sound = contents(path);
    for (std::size_t at = sound.size() - 1, count = 0; at < sound.size(); at -= 5, ++count) {
      std::string bytes = sound;
      bytes[at] = static_cast<char>(bytes[at] ^ (1 << count % 8));
      const bool is_refused =
          fails([&] { load(model, scratch.write("flipped", bytes)); }, {"flipped"});
      EXPECT_TRUE(is_refused || count > 2) << at;
      EXPECT_TRUE(near(model.flat_parameters(), weights)) << at;
    }
  }
}

TEST_F(ModelFile, ADamagedArchitectureIsBadInput) {
  for (const char* architecture : {"{", "7", R"({"type":"liner"})", R"({"type":"linear"})"}) {
    save(Archive{{}, {{"glia.architecture", architecture}}}, path);
    EXPECT_THROW(load_model(path), InputError) << architecture;
  }
}

nn::Module fitted(const nn::Module& network, const Signature& signature) {
  const nn::Module model = network.with_signature(signature);
  const Tensor values = Generator(2).normal({20, 3}) * 5 + 300;
  fit_signature(model, Dataset(values, slice(values, 1, 0, 2) * 2));
  model.eval();
  return model;
}

Signature weather(const std::string& first = "t", const std::string& second = "p") {
  constexpr auto standard = Signature::Normalization::standard;
  return {{{first, {}, standard}, {second, {2}, standard}}, {{"rain", {2}, standard}}};
}

TEST_F(ModelFile, KeepsTheSignatureThroughAnyNumberOfSaves) {
  const nn::Module model = fitted(network(), weather());
  save(model, path);
  const nn::Module loaded = load_model(scratch.path());
  EXPECT_EQ(loaded.signature()->to_config(), model.signature()->to_config());
  EXPECT_TRUE(near(loaded(x + 300), model(x + 300)));
  save(loaded, scratch.path("again"));
  EXPECT_EQ(contents(scratch.path("again")), contents(path));
  EXPECT_NE(contents(path).find(R"("glia.version":"2")"), std::string::npos);
}

TEST_F(ModelFile, RefusesWhatALaterReleaseMayHaveWritten) {
  save(fitted(network(), weather()), path);
  Archive archive = load_archive(path);
  std::string later = contents(path);
  later[later.find(R"("glia.version":"2")") + 16] = '3';
  EXPECT_TRUE(fails([&] { load_model(scratch.write("later", later)); }, {"version 3", "update"}));
  archive.set_text("glia.signature",
                   R"({"logarithm":true,)" + archive.find_text("glia.signature")->substr(1));
  save(archive, path);
  EXPECT_TRUE(fails([&] { load_model(path); }, {"model.safetensors", "logarithm"}));
}

TEST_F(ModelFile, LoadBringsTheNormalisationOrRefuses) {
  const nn::Module saved = fitted(network(), weather());
  for (const auto write : {save_weights, static_cast<decltype(&save_weights)>(save)}) {
    write(saved, path);
    const nn::Module model = network().with_signature(weather());
    model.eval();
    load(model, path);
    EXPECT_TRUE(near(model(x + 300), saved(x + 300)));

    const nn::Module bare = network();
    const Tensor before = bare.flat_parameters();
    EXPECT_TRUE(
        fails([&] { load(bare, path); }, {"model.safetensors", "normalised", "load_model"}));
    EXPECT_TRUE(
        fails([&] { load(bare.with_signature(weather("p", "t")), path); },
              {"the weights are for the inputs 't', 'p' as [3]", "the model has 'p', 't'"}));
    EXPECT_TRUE(near(bare.flat_parameters(), before));
  }
}

/// Its config says nothing of its child.
struct Wrapper : nn::Layer<Wrapper> {
  explicit Wrapper(const nn::Module& child = network().with_signature(weather()))
      : Layer("wrapper"), inner(child) {}
  Tensor forward(const Tensor& x) const override { return inner(x); }
  void members(nn::Members& members) override { members.add("inner", inner); }
  nn::Module inner;
};

TEST_F(ModelFile, EveryWayOfCopyingWeightsBringsAChildsSignature) {
  nn::register_module({"wrapper", {}, [](const nn::Blueprint&) { return Wrapper(); }});
  const Wrapper saved(fitted(network(), weather()));
  const auto is_copied = [&](const std::function<void(const nn::Module&)>& fill) {
    const Wrapper model;
    fill(model);
    return near(predict(model, x + 300), saved(x + 300));
  };
  EXPECT_TRUE(is_copied([&](const nn::Module& model) { model.load_state(saved.state()); }));
  save_weights(saved, path);
  EXPECT_TRUE(is_copied([&](const nn::Module& model) { load(model, path); }));
  EXPECT_TRUE(fails([&] { load(Wrapper(network()), path); }, {"'inner' has no signature"}));
  save(saved, path);
  EXPECT_TRUE(is_copied([&](const nn::Module& model) { load(model, path); }));
  EXPECT_TRUE(near(load_model(path)(x + 300), saved(x + 300)));

  const Dataset data(x + 300, randn({5, 2}));
  const auto run = [&](const nn::Module& model, bool resume) {
    train(model, data, optim::SGD(model.parameters(), {.lr = 1e-4}),
          {.checkpoint = {.path = scratch.path("checkpoint"), .resume = resume}});
  };
  run(saved, false);
  saved.eval();
  EXPECT_TRUE(is_copied([&](const nn::Module& model) { run(model, true); }));
}

TEST_F(ModelFile, AStateBringsItsSignatureOrIsRefused) {
  const nn::Module saved = fitted(network(), weather()), bare = network();
  const nn::Module model = network().with_signature(weather());
  nn::State state = saved.state(), misshapen = state;
  misshapen.tensors.set("0.bias", zeros({1}));
  EXPECT_THROW(model.load_state(misshapen), InputError);
  EXPECT_TRUE(model.signature()->inputs[0].scale.empty());
  model.load_state(state);
  EXPECT_TRUE(near(predict(model, x + 300), saved(x + 300)));
  EXPECT_TRUE(near(predict(nn::restore_module(bare.config(), state), x + 300), saved(x + 300)));

  EXPECT_TRUE(fails([&] { bare.load_state(state); }, {"normalised", "weights alone"}));
  state.signatures.clear();
  bare.load_state(state);
  EXPECT_TRUE(near(bare.flat_parameters(), saved.flat_parameters()));
}

TEST_F(ModelFile, LoadRefusesToChangeWhatTheWeightsMean) {
  save(network(), path);
  for (const nn::Module& model :
       {fitted(network(), weather()), network().with_signature(weather())})
    EXPECT_TRUE(fails([&] { load(model, path); }, {"normalises", "save_weights"}));
  Signature plain{{{.name = "p", .shape = {3}, .units = "Pa"}},
                  {{.name = "pet", .kind = Signature::Kind::label, .classes = {"cat", "dog"}}}};
  load(network().with_signature(plain), path);
  save_weights(network(), path);
  load(fitted(network(), weather()), path);

  save(network().with_signature(plain), path);
  plain.outputs[0].classes = {"dog", "cat"};
  EXPECT_TRUE(fails([&] { load(network().with_signature(plain), path); }, {"'cat', 'dog'"}));
  plain.inputs[0].units = "hPa";
  EXPECT_TRUE(fails([&] { load(network().with_signature(plain), path); }, {"'Pa'", "'hPa'"}));

  const auto resume = [&] {
    const nn::Module model = network().with_signature(plain);
    train(model, Dataset(x, zeros({5}, DType::int64)), optim::Adam(model.parameters()),
          {.checkpoint = {.path = scratch.path("checkpoint"), .resume = true}});
  };
  resume();
  plain.inputs[0].units = "Pa";
  EXPECT_TRUE(fails(resume, {"'Pa'", "'hPa'"}));
}

TEST_F(ModelFile, LoadRefusesAnArchitectureThatEvaluatesDifferently) {
  const auto around = [](std::vector<nn::Module> middle) {
    middle.insert(middle.begin(), nn::Linear(3, 4).named("first"));
    middle.push_back(nn::Linear(4, 2).named("last"));
    return nn::Sequential(middle);
  };
  const auto refuses = [&](const nn::Module& saved, const nn::Module& model, const char* why) {
    save(saved, path);
    const Tensor before = model.flat_parameters();
    EXPECT_TRUE(fails([&] { load(model, path); }, {"model.safetensors", why}));
    EXPECT_TRUE(near(model.flat_parameters(), before));
  };
  const nn::Lambda own([](const Tensor& values) { return tanh(values); });
  refuses(around({nn::Tanh()}), around({nn::ReLU()}), "the file has tanh where the model has relu");
  refuses(around({nn::LeakyReLU(0.25)}), around({nn::LeakyReLU(0.5)}), "negative_slope = 0.25");
  refuses(around({nn::Residual{nn::Tanh()}}), around({nn::Residual{nn::SiLU()}}), "silu");
  refuses(around({own, nn::ReLU()}), around({nn::Tanh(), nn::SiLU()}), "relu");
  refuses(nn::Sequential{nn::Linear(3, 2), nn::Sigmoid()}, nn::Sequential{nn::Linear(3, 2)},
          "sigmoid where the model has nothing");
  refuses(nn::TransformerEncoderLayer(8, 2), nn::TransformerEncoderLayer(8, 4), "nhead = 2");
  refuses(nn::Sequential{fitted(network(), weather())}, nn::Sequential{network()},
          "the module '0' has no signature");
  refuses(nn::Sequential{network()}, nn::Sequential{fitted(network(), weather())},
          "the module '0' normalises");
  refuses(network(4), network(5), "misshapen");

  save(around({nn::Dropout(0.1), nn::Tanh()}), path);
  for (const nn::Module& same : {around({nn::Tanh(), nn::Dropout(0.5), nn::Identity()}),
                                 around({nn::Recompute{nn::Tanh()}}), around({own})}) {
    load(same, path);
    EXPECT_TRUE(near(predict(same, x), predict(load_model(path), x), 1e-6));
  }
  save(nn::Conv2d(1, 1, 3), path);
  load(nn::Conv2d(1, 1, {3, 3}), path);
  save(nn::TransformerEncoderLayer(8, 2, {.dropout = 0.3}), path);
  load(nn::TransformerEncoderLayer(8, 2), path);
}

TEST_F(ModelFile, AModuleThatIsNotRegisteredSaysHowToLoadIt) {
  const nn::Sequential model{nn::Linear(3, 3), nn::Lambda([](const Tensor& y) { return sin(y); })};
  save(model, path);
  EXPECT_TRUE(
      fails([&] { load_model(path); }, {"model.safetensors", "a Lambda", "register_module"}));
  load(model, path);
}

TEST_F(ModelFile, LoadsIntoAModuleThatHasNoWeightsYet) {
  const nn::Module saved = nn::mlp({3, 4, 2}, nn::Tanh());
  save(saved, path);
  const nn::Module model = [] {
    const nn::Deferred later;
    return nn::mlp({3, 4, 2}, nn::Tanh());
  }();
  manual_seed(5);
  load(model, path);
  load_model(path);
  EXPECT_TRUE(near(randn({3}), Generator(5).normal({3})));
  EXPECT_TRUE(near(model(x), saved(x)));
}

TEST(ConfigJson, KeepsKindsAndEveryDigit) {
  const Config config{{"whole", 2.0},           {"count", 2},       {"third", 1.0 / 3},
                      {"limit", -HUGE_VAL},     {"flag", true},     {"text", "\"é\"\n"},
                      {"none", Config::list()}, {"sizes", Shape{3}}};
  const Config copy = config_from_json(to_json(config), "here");
  EXPECT_EQ(copy, config);
  EXPECT_EQ(copy["whole"].kind(), Config::Kind::real);
}

Names values_of(const Dataset& data) {
  Names values;
  for (std::int64_t i = 0; i < data.size(); ++i) {
    values.push_back(std::to_string(data.batch(std::vector{i})["i"].item<int>()));
  }
  return values;
}

TEST(Dataset, GathersRowsOfEveryVariable) {
  const Dataset data(reshape(arange(6), {3, 2}), tensor({0.5, 1.5, 2.5}));
  const Batch batch = data.subset({2, 0}).batch(std::vector<std::int64_t>{1, 0, 0});
  EXPECT_TRUE(holds(batch["inputs"], {0, 1, 4, 5, 4, 5}));
  EXPECT_TRUE(holds(batch["targets"], {0.5, 2.5, 2.5}));
  EXPECT_TRUE(fails([&] { data.subset({3}); }, {"3", "[0, 3)"}));
  EXPECT_TRUE(fails([] { Dataset(ones({3}), ones({4})); }, {"'targets' has 4", "'inputs' has 3"}));
}

TEST(Dataset, ASplitPutsEachSampleOnOneSide) {
  const Dataset data(TensorMap{{"i", arange(100)}});
  const DataSplit parts = random_split(data, 0.29, Generator(3));
  ASSERT_EQ(parts.validation.size(), 29);
  Names both = values_of(parts.training);
  for (const std::string& value : values_of(parts.validation)) both.push_back(value);
  EXPECT_NE(both, values_of(data));
  EXPECT_TRUE(std::ranges::is_permutation(both, values_of(data)));

  EXPECT_EQ(values_of(tail_split(data, 0.02).validation), (Names{"98", "99"}));
  EXPECT_EQ(tail_split(data, 1e-9).validation.size(), 1);
  EXPECT_TRUE(fails([&] { tail_split(data, 1); }, {"between 0 and 1"}));
}

}  // namespace
}  // namespace glia::test
