// Solves Burgers' equation u_t + u u_x = nu u_xx with a physics-informed network, for t in [0, 1],
// x in [-1, 1], u(0, x) = -sin(pi x) and u(t, -1) = u(t, 1) = 0. The network sees no solution.
// The recipe follows Urbán, Stefanou and Pons, and Kiyani et al.

#include <glia/glia.hpp>

#include <numbers>

#include "command_line.hpp"

using namespace glia;
using std::numbers::pi;

constexpr double nu = 0.01 / pi;
constexpr DType real = DType::float64;

/// Has the initial values and the period 2, whatever the network gives. The periodic solution is
/// odd, and so meets the boundary conditions.
Tensor solution(const nn::Module& network, const Tensor& t, const Tensor& x) {
  return t * squeeze(network(stack({t, cos(pi * x), sin(pi * x)}, 1)), 1) - sin(pi * x);
}

Tensor residual(const nn::Module& network, const Tensor& times, const Tensor& places) {
  const Tensor t = watch(times), x = watch(places);
  const Tensor u = solution(network, t, x);
  const std::vector<Tensor> slopes = grad(sum(u), {t, x});
  const Tensor &u_t = slopes[0], &u_x = slopes[1];
  return u_t + u * u_x - nu * grad(sum(u_x), x);
}

/// The exact solution at one time, from the Cole-Hopf transform: a ratio of two integrals, here by
/// the trapezoidal rule.
Tensor cole_hopf(double t, const Tensor& x) {
  const Tensor z = linspace(-12, 12, 401, real);
  const Tensor y = unsqueeze(x, 1) - sqrt(scalar(4 * nu * t, real)) * z;
  return -sum(softmax(-cos(pi * y) / (2 * pi * nu) - z * z) * sin(pi * y), 1);
}

double relative_error(const nn::Module& network, int times) {
  const NoGrad no_grad;
  const Tensor x = linspace(-1, 1, 256, real);
  std::vector<Tensor> exact, learned;
  for (int i = 1; i <= times; ++i) {
    const double t = double(i) / times;
    exact.push_back(cole_hopf(t, x));
    learned.push_back(solution(network, full_like(x, t), x));
  }
  return (norm(stack(learned) - stack(exact)) / norm(stack(exact))).item<double>();
}

void example(const Arguments& arguments) {
  const int iterations = arguments.count(0, 6000);
  const int points = arguments.count(1, 5000);

  manual_seed(1);
  const nn::Sequential network = nn::mlp({3, 20, 20, 20, 20, 1}, nn::Tanh());
  network.to(real);
  for (const Parameter& p : network.parameters()) {
    if (p.shape().size() == 2) p.assign(default_generator().glorot_normal(p.shape(), 1, real));
  }

  const Buffer t(rand({points}, real)), x(2 * rand({points}, real) - 1);
  const optim::Objective objective = compile([&] {
    Tensor loss = mean(square(residual(network, t, x)));
    return std::pair(loss, grad(loss, network.parameters()));
  });
  // Half of the new points go where the residual is large, which is around the shock.
  const auto draw_points = compile([&] {
    const Tensor times = rand({10 * points}, real), places = 2 * rand({10 * points}, real) - 1;
    const Tensor size = abs(residual(network, times, places));
    const Tensor chosen = multinomial(size / mean(size) + 1, points, /*replacement=*/false);
    t.assign(index_select(times, 0, chosen));
    x.assign(index_select(places, 0, chosen));
  });

  const optim::Adam adam(network.parameters(), {.lr = 5e-3});
  for (int i = 0; i < iterations / 6; ++i) adam.step(objective);
  std::printf("loss after Adam: %.2e\n", objective().first.item<double>());

  // The optimizer keeps what it has learnt of the curvature from one set of points to the next.
  const int round = iterations / ((iterations + 499) / 500);
  const optim::Broyden broyden(network.parameters(), {.max_iter = round});
  for (int done = round; done <= iterations; done += round) {
    draw_points();
    broyden.step(objective);
    std::printf("iteration %5d  loss %.2e  error %.2e\n", done, objective().first.item<double>(),
                relative_error(network, 50));
  }
  std::printf("loss after Broyden: %.2e\n", objective().first.item<double>());
  std::printf("relative L2 error: %.2e\n", relative_error(network, 50));
}

int main(int argc, char** argv) { return run(example, argc, argv, "[ITERATIONS] [POINTS]"); }
