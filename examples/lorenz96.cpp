// Learns the missing term of Lorenz's 1996 model from where 16 rings of 40 variables end up. The
// gradient passes through every Runge-Kutta step, and the step's body is planned only once.

#include <glia/glia.hpp>

#include "command_line.hpp"
#include "timing.hpp"

using namespace glia;

/// The state after so many steps of 0.001. `closure` acts on each variable by itself.
Tensor simulate(const Tensor& start, int steps,
                const std::function<Tensor(const Tensor&)>& closure) {
  const auto rate = [&](const Tensor& /*t*/, const Tensor& x) {
    const Tensor advection = (roll(x, -1, 1) - roll(x, 2, 1)) * roll(x, 1, 1);
    return advection - x + 8 + squeeze(closure(unsqueeze(x, 2)), 2);
  };
  return odeint(rate, start, tensor({0.0, steps * 1e-3}),
                {.method = OdeMethod::rk4, .steps = steps})[1];
}

void example(const Arguments& arguments) {
  const int updates = arguments.count(0, 300), steps = arguments.count(1, 200);

  manual_seed(1);
  const Tensor start = 2.3 + 3.6 * randn({16, 40});
  const Tensor target =
      simulate(start, steps, [](const Tensor& x) { return -0.3 * x - sin(x / 2); });

  const nn::Sequential network = nn::mlp({1, 32, 32, 1}, nn::Tanh());
  const optim::Adam adam(network.parameters(), {.lr = 1e-2});
  const auto step = compile([&] {
    Tensor loss = mse_loss(simulate(start, steps, network), target);
    adam.step(grad(loss, network.parameters()));
    return loss;
  });
  report_costs(step, adam);

  std::printf("first loss: %.2e\n", step().item<double>());
  for (int i = 2; i < updates; ++i) step();
  std::printf("last loss: %.2e\n", step().item<double>());
}

int main(int argc, char** argv) { return run(example, argc, argv, "[UPDATES] [STEPS]"); }
