// Solves Robertson's three reactions, whose rates span nine orders of magnitude, and then recovers
// those rates from the concentrations by following gradients through the stiff solver.

#include <glia/glia.hpp>

#include "command_line.hpp"

using namespace glia;

/// [times, 1, 3], from the pure first species.
Tensor concentrations(const Tensor& k, const Tensor& times) {
  const auto rate = [&](const Tensor& /*t*/, const Tensor& y) {
    const std::vector<Tensor> c = unbind(y, 1);
    const Tensor first = k[0] * c[0], second = k[1] * c[1] * c[1], third = k[2] * c[1] * c[2];
    return stack({third - first, first - second - third, second}, 1);
  };
  return odeint(rate, tensor({1.0, 0.0, 0.0}, {1, 3}), times,
                {.method = OdeMethod::rodas4, .rtol = 1e-8, .atol = 1e-14});
}

void example(const Arguments& /*none*/) {
  const Tensor rates = tensor({0.04, 3e7, 1e4});
  const Tensor times = concat({tensor({0.0}), pow(10, linspace(-4, 4, 17, DType::float64))});
  const Tensor observed = concentrations(rates, times);

  // At t = 1e4, from SciPy's Radau method with rtol = 1e-12.
  const Tensor reference = tensor({1.0730042854e-1, 4.8001669726e-7, 8.9269909145e-1});
  std::printf("relative difference from SciPy: %.1e\n",
              max(abs(observed[-1] / reference - 1)).item<double>());

  const Parameter logarithms(log(tensor({0.1, 1e7, 3e3})));
  const optim::LBFGS lbfgs({logarithms},
                           {.max_iter = 100, .tolerance_grad = 1e-10, .tolerance_change = 1e-18});
  lbfgs.step(compile([&] {
    const Tensor found = concentrations(exp(logarithms), times);
    Tensor loss = mean(square(log(slice(found, 0, 1, 18) / slice(observed, 0, 1, 18))));
    return std::pair(loss, grad(loss, lbfgs.parameters()));
  }));
  std::printf("relative error of the rates: %.1e\n",
              max(abs(exp(logarithms) / rates - 1)).item<double>());
}

int main(int argc, char** argv) { return run(example, argc, argv, ""); }
