// Adds an elementwise operator and a module of one's own, checks their gradients, and trains,
// clones, saves and loads a model that holds them.

#include <glia/glia.hpp>
#include <glia/testing.hpp>

#include <cmath>

#include "command_line.hpp"

using namespace glia;

/// `x + sin(frequency * x)^2 / frequency`, an activation that suits periodic data.
class Snake : public ElementwiseOperator {
 public:
  explicit Snake(double frequency) : frequency_(frequency) {}

  std::string name() const override { return "snake"; }
  std::vector<double> settings() const override { return {frequency_}; }
  std::unique_ptr<ElementwiseOperator> clone() const override {
    return std::make_unique<Snake>(*this);
  }

  std::vector<DType> output_dtypes(std::span<const DType> inputs) const override {
    if (inputs.size() != 1 || inputs[0] != DType::float64)
      throw Error("snake takes one float64 tensor");
    return {DType::float64};
  }

  void forward(InputSpans inputs, OutputSpans outputs) const override {
    const auto x = inputs.get<double>(0);
    const auto y = outputs.get<double>(0);
    for (std::size_t i = 0; i < x.size(); ++i) {
      y[i] = x[i] + std::pow(std::sin(frequency_ * x[i]), 2) / frequency_;
    }
  }

  void backward(InputSpans inputs, InputSpans output_gradients,
                OutputSpans input_gradients) const override {
    const auto x = inputs.get<double>(0), dy = output_gradients.get<double>(0);
    const auto dx = input_gradients.get<double>(0);
    for (std::size_t i = 0; i < x.size(); ++i)
      dx[i] = dy[i] * (1 + std::sin(2 * frequency_ * x[i]));
  }

 private:
  double frequency_;
};

/// `x + gain * tanh(mix(x))`. The gain starts small, so the layer starts near the identity.
class Gated : public nn::Layer<Gated> {
 public:
  explicit Gated(std::int64_t width)
      : Layer({{"type", "gated"}, {"width", width}}),
        mix_(width, width),
        gain_(full({width}, 0.1)) {}

 private:
  Tensor forward(const Tensor& x) const override { return x + gain_ * tanh(mix_(x)); }

  void members(nn::Members& members) override {
    members.add("mix", mix_);
    members.add("gain", gain_);
  }

  nn::Linear mix_;
  Parameter gain_;
};

/// Tells Glia how to make both again from what a file holds.
void register_types() {
  ElementwiseOperator::register_type("snake", [](std::span<const double> settings) {
    if (settings.size() != 1) throw InputError("snake has one setting, its frequency");
    return std::make_unique<Snake>(settings[0]);
  });
  nn::register_module({"gated", {"width"}, [](const nn::Blueprint& blueprint) {
                         return Gated(blueprint.input_size("width", -1));
                       }});
}

void require(const char* what, const check::Result& result) {
  if (!result) throw Error(what + (": " + result.failure));
  std::printf("%s: ok\n", what);
}

void example(const Arguments& arguments) {
  const std::string& path = arguments.path(0);
  register_types();

  manual_seed(1);
  const nn::Sequential model{nn::Linear(1, 16), nn::Elementwise(Snake(2)), Gated(16),
                             nn::Linear(16, 1)};
  model.to(DType::float64);
  const Tensor x = unsqueeze(linspace(-3, 3, 64, DType::float64), 1), y = sin(2 * x);
  require("gradients agree with finite differences", check::module_gradients(model, {x}));

  const nn::Module untrained = model.clone();
  const Tensor before = model(x);
  const optim::Adam adam(model.parameters(), {.lr = 1e-2});
  const auto step = compile([&] { adam.step(grad(mse_loss(model(x), y), model.parameters())); });
  for (int i = arguments.count(1, 500); i > 0; --i) step();
  std::printf("mean squared error: %.2e\n", mse_loss(model(x), y).item<double>());

  const check::Tolerance exactly{.rtol = 0, .atol = 0};
  require("the clone kept its weights", check::close(untrained(x), before, exactly));
  save(model, path);
  require("the loaded model gives the same", check::close(load_model(path)(x), model(x), exactly));
}

int main(int argc, char** argv) { return run(example, argc, argv, "OUT.safetensors [STEPS]"); }
