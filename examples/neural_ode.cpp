// Learns the equation of a damped oscillator from 32 orbits, each seen at 100 times. Each orbit is
// solved with adaptive steps of its own.

#include <glia/glia.hpp>

#include "command_line.hpp"
#include "timing.hpp"

using namespace glia;

void example(const Arguments& arguments) {
  const int updates = arguments.count(0, 1000);

  manual_seed(1);
  const Tensor times = linspace(0, 10, 100), starts = 2 * rand({32, 2}) - 1;
  const Tensor t = reshape(times, {-1, 1, 1}), turned = flip(starts, 1) * tensor({-1.0f, 1.0f});
  const Tensor orbits = exp(-0.1 * t) * (cos(t) * starts + sin(t) * turned);

  const nn::Sequential network = nn::mlp({2, 64, 64, 2}, nn::Softplus());
  for (const Parameter& p : network.parameters()) {
    const bool is_weight = p.shape().size() == 2;
    p.assign(is_weight ? default_generator().kaiming_normal(p.shape(), 1) : zeros(p.shape()));
  }
  const optim::Adam adam(network.parameters(), {.lr = 5e-3});
  const auto step = compile([&] {
    const auto rate = [&](const Tensor& /*t*/, const Tensor& y) { return network(y); };
    Tensor loss = mse_loss(odeint(rate, starts, times, {.rtol = 1e-3, .atol = 1e-6}), orbits);
    adam.step(grad(loss, network.parameters()));
    return loss;
  });
  report_costs(step, adam);
  // Those weights are the benchmark's, whose orbits blow up. Learning starts better near rest.
  const Parameter last_weight = network.parameters()[4];
  last_weight.assign(0.01 * last_weight);

  std::printf("first loss: %.2e\n", step().item<double>());
  for (int i = 2; i < updates; ++i) step();
  std::printf("last loss: %.2e\n", step().item<double>());
}

int main(int argc, char** argv) { return run(example, argc, argv, "[UPDATES]"); }
