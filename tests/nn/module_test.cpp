#include <glia/autodiff.hpp>
#include <glia/nn.hpp>
#include <glia/ops.hpp>

#include "support/expect.hpp"

#include <cmath>

// The contract that every module keeps, a user's own too.
namespace glia::nn {
namespace {

using test::fails;
using test::holds;
using test::near;
using Names = std::vector<std::string>;
using Tensors = std::vector<Tensor>;

/// Has a member of each kind, and logs its hooks.
struct Gate : Layer<Gate> {
  explicit Gate(std::int64_t width)
      : Layer({{"type", "test_gate"}, {"width", width}}), gain(ones({width})), mix(width, width) {}

  Tensor forward(const Tensor& x) const override {
    if (training()) calls.assign(calls + 1);
    const Tensor opening = sigmoid(mix(x));
    return gain * x * opening;
  }
  void members(Members& members) override {
    members.add("gain", gain);
    members.add("calls", calls);
    members.add("mix", mix);
  }
  void on_build(const std::vector<TensorType>& inputs, Mode mode) const override {
    log->push_back(to_string(inputs[0]) + (mode == Mode::training ? " to train" : " to infer"));
  }
  void on_context_change(const Context& context) const override {
    log->push_back(std::to_string(context.threads) + " threads");
  }
  void on_mode_change(bool training) const override { log->push_back(training ? "train" : "eval"); }

  Parameter gain;
  Buffer calls{scalar(0, DType::int64)};
  Linear mix;
  std::shared_ptr<Names> log = std::make_shared<Names>();
};

Sequential small_model() { return {Linear(2, 3), Gate(3).named("gate"), Linear(3, 1)}; }

template <class T>
Names names_of(const Named<T>& items) {
  Names names;
  for (const auto& [name, item] : items) names.push_back(name);
  return names;
}

TEST(Module, NamesItsMembersByPath) {
  const Sequential model = small_model();
  EXPECT_EQ(names_of(model.named_parameters()),
            (Names{"0.weight", "0.bias", "gate.gain", "gate.mix.weight", "gate.mix.bias",
                   "2.weight", "2.bias"}));
  EXPECT_EQ(names_of(model.named_buffers()), Names{"gate.calls"});
  EXPECT_EQ(names_of(model.named_modules()), (Names{"", "0", "gate", "gate.mix", "2"}));
  EXPECT_EQ(names_of(model.children()), (Names{"0", "gate", "2"}));
  EXPECT_EQ(model.parameter_count(), 9 + 15 + 4);
  EXPECT_EQ(model.child("gate").type(), "test_gate");
  EXPECT_EQ(model.parameter("2.bias").id(), model[-1].as<Linear>().bias.id());
  EXPECT_TRUE(fails([&] { model.parameter("gate.gian"); }, {"did you mean 'gate.gain'"}));
  EXPECT_TRUE(fails([&] { model[3]; }, {"3 layers", "position 3"}));
}

TEST(Module, RefusesNamesThatMakeNoPath) {
  EXPECT_TRUE(fails([] { (void)ReLU().named("a.b"); }, {"'a.b'"}));
  EXPECT_TRUE(fails([] { Sequential{ReLU().named("1"), ReLU()}; }, {"two layers are named '1'"}));
  EXPECT_TRUE(fails([] { Sequential{ReLU(), Module()}; }, {"layer 1 is undefined"}));
  EXPECT_TRUE(fails([] { Module()(ones({1})); }, {"undefined"}));
}

TEST(Module, ComesBackAsItsOwnClass) {
  const Module model = Sequential{Conv2d(1, 2, 3), LayerNorm(4), LSTM(2, 2)};
  for (const Module& copy : {model, model.clone(), make_module(model.config())}) {
    const auto layers = copy.as<Sequential>();
    EXPECT_EQ(layers[0].as<Conv2d>().weight.shape(), (Shape{2, 1, 3, 3}));
    EXPECT_EQ(layers[1].as<LayerNorm>().bias.shape(), Shape{4});
    EXPECT_EQ(layers[2].as<LSTM>().type(), "lstm");
    EXPECT_TRUE(fails([&] { layers[2].as<GRU>(); }, {"lstm", "class"}));
  }
}

TEST(Module, CopiesShareAndClonesDoNot) {
  const Sequential model = small_model();
  model.freeze("0.*");
  const Module copy = model;
  const Sequential clone = model.clone();
  const Tensor before = model.flat_parameters();

  copy.set_flat_parameters(arange(28, DType::float32));
  copy.eval();
  EXPECT_TRUE(holds(model.parameter("0.bias"), {6, 7, 8}));
  EXPECT_FALSE(model[1].training());
  EXPECT_TRUE(near(clone.flat_parameters(), before));
  EXPECT_TRUE(clone[1].training());
  EXPECT_FALSE(clone.parameter("0.bias").trainable());

  clone(ones({1, 2}));
  EXPECT_TRUE(holds(clone.buffer("gate.calls"), {1}));
  EXPECT_TRUE(holds(model.buffer("gate.calls"), {0}));
  EXPECT_TRUE(fails([&] { model.set_flat_parameters(ones({27})); }, {"28", "[27]"}));
}

TEST(Module, ALayerUsedTwiceHasOneWeightAndASummedGradient) {
  const Linear layer(1, 1, {.bias = false});
  layer.weight.assign(full({1, 1}, 3));
  const Sequential model{layer, layer};
  const State state = model.state();
  EXPECT_EQ(state.tensors.names(), Names{"0.weight"});
  EXPECT_EQ(state.ties, (Named<std::string>{{"1.weight", "0.weight"}}));
  for (const Module& each :
       {Module(model), Module(model.clone()), restore_module(model.config(), state)}) {
    ASSERT_EQ(each.parameters().size(), 1);
    EXPECT_TRUE(holds(grad(each(ones({1, 1})), each.parameters())[0], {6}));
  }
}

TEST(Module, TiesCellsOfOneType) {
  Sequential model{Embedding(5, 3), Linear(3, 5)};
  model.tie("1.weight", "0.weight");
  EXPECT_EQ(model.parameter_count(), 15 + 5);
  EXPECT_TRUE(fails([&] { model.tie("1.bias", "0.weight"); }, {"[5]", "[5, 3]"}));
}

TEST(Module, ListsEveryWeightThatDoesNotFitAndLoadsNone) {
  const Sequential model{Linear(2, 3), Linear(3, 1)};
  const Tensor before = model.flat_parameters();
  const State state{{{"0.weight", zeros({3, 2})},
                     {"0.bias", zeros({4})},
                     {"2.weight", zeros({1, 3})},
                     {"2.bias", zeros({1})}}};
  EXPECT_TRUE(
      fails([&] { model.load_state(state); },
            {"misshapen: '0.bias' is float32 [4] instead of float32 [3]", "missing: '1.weight'",
             "missing: '1.bias'", "extra: '2.weight'", "extra: '2.bias'"}));
  EXPECT_THROW(model.load_state(state), InputError);
  EXPECT_TRUE(near(model.flat_parameters(), before));
}

TEST(Module, RefusesTwoValuesForATiedWeight) {
  const Linear layer(1, 1, {.bias = false});
  const Sequential tied{layer, layer};
  const Tensor one = ones({1, 1}, DType::float64);
  tied.load_state({{{"0.weight", one}, {"1.weight", one}}});
  EXPECT_TRUE(near(layer.weight, ones({1, 1})));
  EXPECT_TRUE(fails(
      [&] {
        tied.load_state({{{"0.weight", 2 * one}, {"1.weight", 3 * one}}});
      },
      {"'1.weight' differs from '0.weight'"}));
}

TEST(Module, FreezesByPattern) {
  const Sequential model = small_model();
  const auto frozen = [&] {
    Names names;
    for (const auto& [name, parameter] : model.named_parameters()) {
      if (!parameter.trainable()) names.push_back(name);
    }
    return names;
  };
  model.freeze("*.bias");
  EXPECT_EQ(frozen(), (Names{"0.bias", "gate.mix.bias", "2.bias"}));
  model.unfreeze("g*mix*");
  EXPECT_EQ(frozen(), (Names{"0.bias", "2.bias"}));
  EXPECT_TRUE(fails([&] { model.freeze("1.*"); }, {"'1.*' matches no parameter", "'gate.gain'"}));
  model.unfreeze();
  EXPECT_EQ(frozen(), Names{});
}

TEST(Module, ACompiledFunctionFollowsModeWeightsAndFreezing) {
  const Linear layer(1, 1, {.bias = false});
  const Sequential model{layer, Dropout(1)};
  const auto run = compile([&](const Tensor& x) {
    const Tensor y = sum(model(watch(x)));
    return stack({y, sum(grad(y, layer.weight))});
  });
  const Tensor x = full({1, 1}, 2);
  EXPECT_TRUE(holds(run(x), {0, 0}));
  model.eval();
  model.load_state({{{"0.weight", full({1, 1}, 5)}}});
  EXPECT_TRUE(holds(run(x), {10, 2}));
  model.freeze();
  EXPECT_TRUE(holds(run(x), {10, 0}));
}

TEST(Module, ConvertsFloatingPointCellsOnly) {
  const Sequential model = small_model();
  model.to(DType::float64);
  EXPECT_EQ(model(ones({1, 2}, DType::float64)).dtype(), DType::float64);
  EXPECT_EQ(model.buffer("gate.calls").dtype(), DType::int64);
  EXPECT_TRUE(fails([&] { model.to(DType::int32); }, {"int32"}));
  EXPECT_TRUE(fails([&] { model(ones({1, 2})); }, {"module '0' (linear)", "float32", "float64"}));
}

TEST(Module, StaysWhereItIsIfADeviceIsMissing) {
  const Sequential model = small_model();
  EXPECT_TRUE(fails([&] { model.to(Device::cuda(99)); }, {"cuda"}));
  EXPECT_EQ(model.device(), Device::cpu());
  EXPECT_EQ(model(ones({4, 2})).shape(), (Shape{4, 1}));
}

TEST(Module, RunsInItsContext) {
  int seen = 0;
  const Sequential model{Lambda([&](const Tensor& x) {
    seen = thread_count();
    return x;
  })};
  const int outside = thread_count();
  model.set_context({.threads = outside + 1});
  model(ones({1}));
  EXPECT_EQ(seen, outside + 1);
  EXPECT_EQ(thread_count(), outside);
  EXPECT_EQ(model[0].context(), model.context());
  EXPECT_TRUE(fails([&] { model.set_context({.threads = -1}); }, {"-1 threads"}));
}

TEST(Module, CallsEachHookOncePerChange) {
  const Sequential model = small_model();
  model.eval();
  model.eval();
  model.set_context({.threads = 1});
  model.set_context({.threads = 1});
  model.build({{{8, 2}}}, Mode::training);
  EXPECT_EQ(*model[1].as<Gate>().log,
            (Names{"eval", "1 threads", "train", "float32 [8, 3] to train"}));
  EXPECT_TRUE(holds(model.buffer("gate.calls"), {0}));
}

TEST(Module, AnErrorNamesThePathOfTheModuleThatFailed) {
  const Sequential model{Linear(2, 3), Residual{ReLU(), Gate(4).named("gate")}};
  const Names parts{"module '1.gate.mix' (linear)", "[5, 3]", "4"};
  EXPECT_TRUE(fails([&] { model(ones({5, 2})); }, parts));
  EXPECT_TRUE(fails([&] { model.build({{{5, 2}}}, Mode::inference); }, parts));
  EXPECT_TRUE(fails([&] { model(ones({5, 2}), ones({5, 2})); }, {"'0'", "takes 1 input, not 2"}));
  EXPECT_TRUE(fails([] { Split({1, 1})(ones({1, 2})); }, {"2 outputs", "call()"}));
}

TEST(Module, AnErrorOfAUsersClassKeepsItsClass) {
  struct Diverged : Error {
    using Error::Error;
  };
  const Lambda failing([](const Tensor&) -> Tensor { throw Diverged("too large"); });
  const Sequential model{ReLU(), Recompute{failing}};
  EXPECT_THROW(model(ones({1})), Diverged);
  EXPECT_THROW(model.build({{{1}}}, Mode::training), Diverged);
  register_module({"test_failing", {}, [](const Blueprint&) -> Module { throw Diverged("no"); }});
  EXPECT_THROW(make_module({{"type", "sequential"}, {"layers", Config::list({"test_failing"})}}),
               Diverged);
}

TEST(Module, BackwardGivesTheGradientOfEveryInputAndParameter) {
  const Sequential model{Parallel{Embedding(3, 1), Identity()},
                         BinaryArithmetic(Arithmetic::multiply)};
  model.set_flat_parameters(tensor({10.f, 20.f, 30.f}));
  const Tensors inputs{tensor<std::int64_t>({2, 0}), tensor({1.f, 2.f}, {2, 1})};
  const Tensors pull{tensor({1.f, -1.f}, {2, 1})};
  const Build build = model.build({inputs[0].type(), inputs[1].type()}, Mode::training);
  const NoGrad no_grad;
  for (const Gradients& gradients : {model.backward(inputs, pull), build.backward(inputs, pull)}) {
    EXPECT_FALSE(gradients.inputs[0].defined());
    EXPECT_TRUE(holds(gradients.inputs[1], {30, -10}));
    EXPECT_TRUE(holds(gradients.parameters[0], {-2, 0, 1}));
  }
  EXPECT_TRUE(fails([&] { model.backward(inputs, {}); }, {"0 gradients for 1 outputs"}));
  EXPECT_TRUE(fails([&] { model.backward(inputs, {ones({2})}); }, {"[2]", "[2, 1]"}));
}

TEST(Module, BackwardStopsAtItsInputs) {
  const Linear layer(1, 1, {.bias = false});
  layer.weight.assign(full({1, 1}, 3));
  const Tensor one = ones({1, 1});
  const Build build = layer.build({one.type()}, Mode::training);
  for (const Tensor& x : {layer(one), layer.weight.value()}) {
    for (const Gradients& gradients : {layer.backward({x}, {one}), build.backward({x}, {one})}) {
      EXPECT_TRUE(holds(gradients.inputs[0], {3}));
      EXPECT_TRUE(holds(gradients.parameters[0], {3}));
    }
  }
}

TEST(Module, ARecordingKeepsItsDropoutMask) {
  const Recording pass = Dropout(0.5).record({ones({64})});
  EXPECT_TRUE(near(pass.backward({ones({64})}).inputs[0], pass.outputs[0]));
}

TEST(Module, BackwardBelongsToTheForwardPassOnItsInputs) {
  const BatchNorm norm(8);
  const Generator own(5);
  const Sequential model{norm, Dropout(0.5),
                         Lambda([&](const Tensor& x) { return x * own.uniform({8}); })};
  const Tensors a{randn({4, 8})}, b{randn({4, 8})}, pull{ones({4, 8})};
  const Build build = model.build({a[0].type()}, Mode::training);
  const Build eager{[&](const Tensors& x) { return model.call(x); },
                    [&](const Tensors& x, const Tensors& g) { return model.backward(x, g); }};
  const auto batches = [&] { return norm.num_batches_tracked.value().item<int>(); };
  for (const Build& passes : {build, eager}) {
    const int before = batches();
    const Tensor from_a = passes.forward(a)[0], from_b = passes.forward(b)[0];
    const Tensor mean = norm.running_mean, stream = default_generator().state();
    // With a gain of 1 and no bias, the gain's gradient is the sum of the outputs.
    EXPECT_TRUE(near(passes.backward(a, pull).parameters[0], sum(from_a, {0}), 1e-5));
    EXPECT_TRUE(near(passes.backward(b, pull).parameters[0], sum(from_b, {0}), 1e-5));
    EXPECT_TRUE(near(passes.backward(b, pull).parameters[0], sum(from_b, {0}), 1e-5));
    EXPECT_EQ(batches(), before + 2);
    EXPECT_TRUE(near(norm.running_mean, mean));
    EXPECT_TRUE(near(default_generator().state(), stream));

    norm.weight.assign(ones({8}));
    passes.backward(b, pull);
    passes.backward(b, pull);
    EXPECT_EQ(batches(), before + 4);
  }
  const Tensor output = build.forward({a[0] + 0})[0];
  EXPECT_TRUE(near(build.backward({a[0] + 0}, pull).parameters[0], sum(output, {0}), 1e-5));
  const auto both = compile([&](const Tensors& x) {
    const Tensor y = build.forward(x)[0];
    return sum(y, {0}) - build.backward(x, pull).parameters[0];
  });
  EXPECT_TRUE(near(both(a), zeros({8}), 1e-5));
  build.forward(a);
  norm.weight.assign(2 * norm.weight);
  EXPECT_TRUE(fails([&] { build.backward(a, pull); }, {"changed since the forward pass"}));
}

TEST(Module, CountsMemoryAndAnInferenceBuildHoldsNoGradients) {
  const Sequential model{Linear(8, 64), BatchNorm(64), Tanh(), Linear(64, 2)};
  model.freeze("3.*");
  const std::vector<TensorType> inputs{{{100, 8}}};
  const MemoryStats training = model.build(inputs, Mode::training).memory;
  EXPECT_EQ(training.host.parameters, 4 * (576 + 128 + 130));
  EXPECT_EQ(training.host.buffers, 4 * 128 + 8);
  EXPECT_EQ(training.host.gradients, 4 * (576 + 128));
  EXPECT_EQ(training.device.total(), 0);

  const Build inference = model.build(inputs, Mode::inference);
  EXPECT_FALSE(inference.backward);
  EXPECT_EQ(inference.memory.host.gradients, 0);
  EXPECT_GE(inference.memory.host.workspace, 4 * 100 * 64);
  EXPECT_LT(inference.memory.host.workspace, training.host.workspace);
  EXPECT_EQ(inference.outputs, (std::vector<TensorType>{{{100, 2}}}));
  const Tensor x = randn({100, 8});
  EXPECT_TRUE(near(inference.forward({x})[0], model(x), 1e-5));
}

TEST(Module, CountsFlopsOfBothPasses) {
  const Linear layer(5, 7, {.bias = false});
  const double product = 2 * 32 * 5 * 7;
  EXPECT_EQ(layer.flops({{{32, 5}}}).forward, product);
  EXPECT_EQ(layer.flops({{{32, 5}}}).backward, 2 * product);
  layer.freeze();
  EXPECT_EQ(layer.flops({{{32, 5}}}).backward, product);
}

TEST(Module, PrintsARowPerModule) {
  const Sequential model{Linear(2, 3), Residual(ReLU(), 0.5).named("skip")};
  model.freeze("0.bias");
  EXPECT_EQ(model.summary(),
            "path     type        parameters  options\n"
            "(model)  sequential           9\n"
            "0        linear               9  in = 2, out = 3, bias = true, dim = -1\n"
            "skip     residual             0  scale = 0.5\n"
            "skip.0   relu                 0\n"
            "9 parameters, 6 trainable\n");
}

TEST(Module, OfAUsersOwnTypeIsRestoredOnceRegistered) {
  const Sequential model = small_model();
  register_module(
      {"test_gate", {"width"}, [](const Blueprint& b) { return Gate(b.input_size("width", -1)); }});
  const Tensor random_state = default_generator().state();
  const Module restored = restore_module(model.config(), model.state());
  EXPECT_TRUE(near(default_generator().state(), random_state));
  const Tensor x = randn({4, 2});
  EXPECT_TRUE(near(restored(x), model(x)));
  EXPECT_EQ(make_module("test_gate", {{{1, 6}}}).as<Gate>().gain.numel(), 6);
  EXPECT_TRUE(fails(
      [] {
        register_module({"relu", {}, [](const Blueprint&) { return Tanh(); }});
      },
      {"'relu' is one of Glia's own"}));
}

TEST(Residual, ScalesBothPasses) {
  const Tensors terms{tensor({1.f, 2.f}), tensor({10.f, 20.f})};
  const Residual join(0.5);
  EXPECT_TRUE(holds(join(terms[0], terms[1]), {6, 12}));
  const Gradients gradients = join.backward(terms, {tensor({2.f, 4.f})});
  EXPECT_TRUE(holds(gradients.inputs[0], {2, 4}));
  EXPECT_TRUE(holds(gradients.inputs[1], {1, 2}));
  EXPECT_TRUE(holds(Residual(Lambda(square), 3)(terms[0]), {4, 14}));
  EXPECT_TRUE(fails([] { Residual(Linear(2, 1))(ones({4, 2})); }, {"[4, 2] and [4, 1]"}));
}

TEST(Containers, FanOutAndJoin) {
  Sequential model{Split({1, 1}), Parallel{Lambda(square), Branches{Identity(), ReLU()}}};
  const Tensor x = tensor({3.f, -2.f}, {1, 2});
  const Sequential unjoined = model.clone();
  model.add(Concat());
  EXPECT_TRUE(holds(model(x), {9, -2, 0}));
  EXPECT_TRUE(holds(Sequential{unjoined, Sum()}(x), {7}));
  EXPECT_TRUE(fails([&] { Parallel{ReLU(), ReLU()}(x); }, {"2 branches", "1 inputs"}));
}

TEST(BinaryArithmetic, IsOneKernelWithGradientsSummedOverBroadcastAxes) {
  const Tensor a = randn({3, 1, 37}, DType::float64);
  const Tensor b = rand({4, 1}, DType::float64) + 0.5;
  const Tensors results{a + b, a - b, a * b, a / b};
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Tensor& z = results[i];
    const Tensors expected{z, relu(z), relu1(z), relu6(z), tanh(z), sigmoid(z)};
    for (std::size_t j = 0; j < expected.size(); ++j) {
      const BinaryArithmetic layer(static_cast<Arithmetic>(i), static_cast<FusedActivation>(j));
      const Build build = layer.build({a.type(), b.type()}, Mode::inference);
      EXPECT_EQ(build.plan.kernels.size(), 1) << layer.config();
      EXPECT_TRUE(near(build.forward({a, b})[0], expected[j], 1e-14)) << layer.config();
    }
  }
  const Gradients gradients =
      BinaryArithmetic(Arithmetic::subtract).backward({a, b}, {ones_like(a - b)});
  EXPECT_TRUE(near(gradients.inputs[0], full_like(a, 4)));
  EXPECT_TRUE(near(gradients.inputs[1], full_like(b, -3 * 37)));
  EXPECT_TRUE(fails([] { BinaryArithmetic(static_cast<Arithmetic>(4)); }, {"'operation'"}));
}

TEST(BatchNorm, TracksStatisticsInTrainingOnly) {
  const BatchNorm norm(1, {.eps = 0, .momentum = 0.5});
  const Tensor x = tensor({1.f, 3.f}, {2, 1});
  EXPECT_TRUE(holds(norm(x), {-1, 1}, 1e-6));
  EXPECT_TRUE(fails([&] { norm(ones({1, 1})); }, {"more than one value", "[1, 1]"}));
  norm.eval();
  EXPECT_TRUE(holds(norm(x), {0, 2 / std::sqrt(1.5)}, 1e-6));
  EXPECT_TRUE(holds(norm.running_mean, {1}));
  EXPECT_TRUE(holds(norm.running_var, {1.5}));
  EXPECT_TRUE(holds(norm.num_batches_tracked, {1}));
}

TEST(BatchNorm, UsesAndKeepsItsStatisticsWhileFrozen) {
  const Tensor x = tensor({1.f, 3.f}, {2, 1});
  for (const bool affine : {true, false}) {
    const BatchNorm norm(1, {.eps = 0, .affine = affine});
    const Sequential model{Sequential({norm}).named("body"), ScaleShift(1)};
    const auto run = compile([&](const Tensor& input) { return model(input); });
    model.freeze("body.*");
    EXPECT_TRUE(norm.frozen() && norm.training() && model.clone().child("body.0").frozen());
    EXPECT_TRUE(holds(model(x), {1, 3}, 1e-6));
    EXPECT_TRUE(holds(run(x), {1, 3}, 1e-6));
    EXPECT_TRUE(holds(model(ones({1, 1})), {1}, 1e-6));
    EXPECT_TRUE(holds(norm.num_batches_tracked, {0}));
    model.unfreeze();
    EXPECT_TRUE(holds(run(x), {-1, 1}, 1e-6));
    EXPECT_TRUE(holds(norm.num_batches_tracked, {1}));
  }
}

TEST(Norms, RefuseTheStatisticsOfOneValue) {
  const BatchNorm untracked(2, {.track_running_stats = false});
  untracked.eval();
  EXPECT_TRUE(fails([&] { untracked(ones({1, 2})); }, {"more than one value"}));
  EXPECT_TRUE(fails([] { InstanceNorm(2)(ones({3, 2, 1})); }, {"more than one point"}));
}

TEST(Softmax, ScalesDifferencesSoThatNothingOverflowsOrCancels) {
  EXPECT_TRUE(holds(Softmax(-1, 1e10)(tensor({1e30f, 2e30f})), {0, 1}));
  EXPECT_TRUE(holds(Softmax(-1, -1e10)(tensor({1e30f, 2e30f})), {1, 0}));
  const LogSoftmax layer(-1, 0.7);
  EXPECT_TRUE(near(layer(tensor({40000.f, 40001.f})), layer(tensor({0.f, 1.f}))));
  EXPECT_TRUE(holds(sample(tensor({1.f, 20.f, 3.f}, {1, 3}), {.temperature = 1e-300}), {1}));
}

TEST(Embedding, ThePaddingRowStartsAsZerosAndGetsNoGradient) {
  const Embedding table(3, 1, {.padding_idx = -1});
  const Tensor rows = table(tensor({2, 0, 0}));
  EXPECT_TRUE(holds(rows[0], {0}));
  EXPECT_TRUE(holds(grad(sum(rows), table.weight), {2, 0, 0}));
  EXPECT_TRUE(fails([&] { table(tensor({7})); }, {"embedding", "7"}));
}

}  // namespace
}  // namespace glia::nn
