#include <glia/autodiff.hpp>
#include <glia/nn.hpp>
#include <glia/ops.hpp>

#include "support/expect.hpp"

#include <thread>

// Members that are added, replaced or left unlisted.
namespace glia::nn {
namespace {

using test::fails;
using test::holds;

Parameter factor_of(double value) { return Parameter(full({1, 1}, value)); }

Linear times(double value) {
  Linear layer(1, 1, {.bias = false});
  layer.weight = factor_of(value);
  return layer;
}

/// Multiplies by 2, 3 and 5.
struct Chain : Layer<Chain> {
  Chain() : Layer("test_chain") {}
  Tensor forward(const Tensor& x) const override {
    Tensor y = erased(typed(x));
    for (const Linear& layer : list) y = layer(y);
    return y;
  }
  void members(Members& members) override {
    members.add("typed", typed);
    members.add("erased", erased);
    members.add("list", list);
  }

  Linear typed = times(2);
  Module erased = times(3);
  std::vector<Linear> list{times(5)};
};

/// Expects that the change reaches all copies and plans made before it, and no clone.
template <class Class>
void expect_everywhere(Class model, const std::function<void(Class&)>& change, double expected) {
  const Tensor one = ones({1, 1});
  const Class typed = model, clone = model.clone();
  const Module erased = model, nested = Sequential({Module(model)});
  const Build build = model.build({one.type()}, Mode::inference);
  const auto by_reference = compile([&](const Tensor& x) { return model(x); });
  const auto by_value = compile([=](const Tensor& x) { return nested(x); });
  const auto before = by_reference(one).template item<double>();
  EXPECT_TRUE(holds(by_value(one), {before}));
  change(model);
  for (const Tensor& y : {model(one), typed(one), erased(one), nested(one), by_reference(one),
                          by_value(one), build.forward({one})[0]}) {
    EXPECT_TRUE(holds(y, {expected}));
  }
  EXPECT_TRUE(test::near(nested.flat_parameters(), model.flat_parameters()));
  EXPECT_TRUE(holds(clone(one), {before}));
}

TEST(Members, AChangeReachesCopiesAndPlans) {
  const auto pair = [] { return Sequential{times(2), times(3)}; };
  expect_everywhere<Sequential>(
      pair(), [](auto& m) { m.add(times(5)); }, 30);
  expect_everywhere<Sequential>(
      pair(), [](auto& m) { Sequential(m).add(m[0]); }, 12);
  expect_everywhere<Sequential>(
      pair(), [](auto& m) { m.tie("1.weight", "0.weight"); }, 4);
  expect_everywhere<Sequential>(
      pair(), [](Sequential& m) { m[1].as<Linear>().weight = factor_of(7); }, 14);
  expect_everywhere<Linear>(
      times(2), [](auto& m) { m.weight = factor_of(7); }, 7);
  expect_everywhere<Linear>(
      times(2), [](auto& m) { Linear(m).weight = factor_of(7); }, 7);
  expect_everywhere<Linear>(
      times(2), [](auto& m) { m.bias = Parameter(ones({1})); }, 3);
  expect_everywhere<Chain>(
      {}, [](auto& m) { m.typed.weight = factor_of(7); }, 105);
  expect_everywhere<Chain>(
      {}, [](auto& m) { m.typed = times(7); }, 105);
  expect_everywhere<Chain>(
      {},
      [](auto& m) {
        m.erased = Sequential{m.erased, times(7)};
      },
      210);
  expect_everywhere<Chain>(
      {}, [](auto& m) { m.list[0] = times(7); }, 42);
  expect_everywhere<Chain>(
      {}, [](auto& m) { m.list[0].weight = m.typed.weight; }, 12);
}

TEST(Members, AHandleThatIsNoMemberChangesNoModule) {
  Chain model;
  const Module copy = model;
  Parameter weight = model.typed.weight;
  Linear layer = model.typed;
  Module child = model.erased;
  weight = factor_of(7);
  layer = times(7);
  child = layer;
  const Chain other;
  other.set_flat_parameters(ones({3}));
  model = other;
  EXPECT_TRUE(holds(copy(ones({1, 1})), {30}));
  model.typed.weight = weight;
  EXPECT_TRUE(holds(other(ones({1, 1})), {7}));
  EXPECT_TRUE(holds(copy(ones({1, 1})), {30}));
}

TEST(Members, APlanFollowsTheHandlesThatItUsedAndNoOthers) {
  Parameter weight = factor_of(2);
  Module module = Identity();
  Sequential list;
  int traces = 0;
  const auto run = compile([&](const Tensor& x) {
    ++traces;
    Tensor y = module(x) * weight;
    for (const Module& layer : list) y = layer(y);
    return y;
  });
  const Tensor one = ones({1, 1});
  EXPECT_TRUE(holds(run(one), {2}));
  Parameter other_weight = weight;
  Module other_module = module;
  other_weight = factor_of(3);
  other_module = times(5);
  EXPECT_TRUE(holds(run(one), {2}));
  EXPECT_EQ(traces, 1);
  weight = other_weight;
  EXPECT_TRUE(holds(run(one), {3}));
  module = other_module;
  EXPECT_TRUE(holds(run(one), {15}));
  list.add(times(2));
  EXPECT_TRUE(holds(run(one), {30}));
}

TEST(Members, AModuleCannotHoldItself) {
  Sequential list{ReLU()};
  EXPECT_TRUE(fails([&] { list.add(Residual(list)); }, {"itself", "clone()"}));
  Chain chain;
  EXPECT_TRUE(fails([&] { chain.erased = Sequential{chain}; }, {"itself"}));
}

TEST(Members, ThreadsMayCopyAndTraceOneModule) {
  const Chain model;
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      for (int round = 0; round < 10; ++round) {
        const auto run = compile([copy = model](const Tensor& x) { return copy(x); });
        EXPECT_TRUE(holds(run(ones({1, 1})), {30}));
      }
    });
  }
}

template <class Member>
struct Forgetful : Layer<Forgetful<Member>> {
  explicit Forgetful(const Member& given) : Layer<Forgetful>("test_forgetful"), member(given) {}
  Tensor forward(const Tensor& x) const override {
    if constexpr (std::derived_from<Member, Cell>) {
      return x * member;
    } else {
      return member(x);
    }
  }

  Member member;
};

TEST(Members, UsingOneThatIsNotListedIsAnError) {
  const Tensor x = ones({2, 1});
  const Linear frozen = times(2);
  frozen.freeze();
  for (const Module& model : std::vector<Module>{
           Forgetful(times(2)), Forgetful<Module>(Sequential{frozen}), Forgetful(Dropout()),
           Forgetful(BatchNorm(1, {.affine = false})), Forgetful(factor_of(2)),
           Sequential{ReLU(), Forgetful(Buffer(ones({1})))}}) {
    const std::vector<std::string> parts{"'test_forgetful' uses", "`members`"};
    EXPECT_TRUE(fails([&] { model(x); }, parts));
    EXPECT_TRUE(
        fails([&] { compile([&](const Tensor& input) { return model(input); })(x); }, parts));
  }
  EXPECT_TRUE(holds(Forgetful(ReLU())(x), {1, 1}));
}

TEST(Members, ALambdaMayCaptureWhatIsListedOrDoesNotLearn) {
  const Tensor x = ones({1, 1});
  const Linear layer = times(2);
  const Buffer gain(full({1}, 3));
  const Lambda captures([&](const Tensor& input) { return Dropout(0)(layer(input)) * gain; });
  EXPECT_TRUE(holds(Sequential{layer, captures}(x), {12}));
  EXPECT_TRUE(fails([&] { Sequential{captures}(x); }, {"'lambda' uses a child (linear)"}));
  layer.freeze();
  EXPECT_TRUE(holds(Sequential{captures}(x), {6}));
}

}  // namespace
}  // namespace glia::nn
