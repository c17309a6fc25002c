#include <glia/nn.hpp>
#include <glia/ops.hpp>

#include "support/expect.hpp"

// Classes that extend one of Glia's layers.
namespace glia::nn {
namespace {

using test::fails;
using test::holds;
using test::near;

TEST(Extending, CopiesKeepTheWholeClass) {
  struct Negated : Layer<Negated, Linear> {
    Negated() : Layer(2, 2) {}
    Tensor forward(const Tensor& x) const override { return -Linear::forward(x); }
  };
  struct Careless : Linear {
    Careless() : Linear(2, 2) {}
  };
  const Negated layer;
  const Tensor x = randn({3, 2});
  EXPECT_TRUE(near(Sequential{layer}.clone()(x), -linear(x, layer.weight, layer.bias)));
  EXPECT_TRUE(fails([] { Sequential{Careless()}; }, {"nn::Layer<Mine, Base>"}));
}

TEST(Extending, ForwardAlsoReplacesThatOfALayerWithManyInputs) {
  class Raised : public Layer<Raised, ReLU> {
    Tensor forward(const Tensor& x) const override { return ReLU::forward(x) + 100; }
  };
  struct Halved : Layer<Halved, Sequential> {
    Halved() : Layer({ReLU(), Raised()}) {}
    Tensor forward(const Tensor& x) const override { return Sequential::forward(x) / 2; }
  };
  struct Unchanged : Layer<Unchanged, Halved> {};
  const Tensor x = tensor({-2.f, 2.f});
  EXPECT_TRUE(holds(Raised()(x), {100, 102}));
  EXPECT_TRUE(holds(Halved()(x), {50, 51}));
  EXPECT_TRUE(holds(Module(Unchanged()).clone()(x), {50, 51}));
}

TEST(Extending, AddsToTheMembersOfItsBase) {
  struct Scaled : Layer<Scaled, LSTM> {
    Scaled() : Layer(2, 3) {}
    void members(Members& members) override {
      LSTM::members(members);
      members.add("gain", gain);
    }
    Parameter gain{ones({3})};
  };
  EXPECT_EQ(Scaled().parameter_count(), LSTM(2, 3).parameter_count() + 3);
}

TEST(Extending, IsRebuiltAsItsBaseOnlyIfItComputesTheSame) {
  struct Square : Layer<Square, Linear> {
    Square() : Layer(2, 2) {}
  };
  struct Twice : Layer<Twice, Linear> {
    Twice() : Layer(2, 2) {}
    Tensor forward(const Tensor& x) const override { return 2 * Linear::forward(x); }
  };
  const Tensor x = randn({3, 2});
  const Square square;
  EXPECT_TRUE(near(restore_module(square.config(), square.state())(x), square(x)));
  const Sequential model{Twice()};
  EXPECT_TRUE(fails([&] { restore_module(model.config(), model.state()); }, {"extended_linear"}));
}

}  // namespace
}  // namespace glia::nn
