// Trains a U-Net to advance a field by one time step under advection and diffusion on a periodic
// square. The fields are random sums of waves, whose future is known exactly.

#include <glia/glia.hpp>
#include <glia/models.hpp>

#include <numbers>

#include "command_line.hpp"

using namespace glia;

// In grid cells and time steps.
constexpr double velocity_x = 1.5, velocity_y = -0.8, diffusivity = 0.25;

/// [waves, size * size]: the sines and cosines whose wavelength along an axis is 8 cells or more.
Tensor waves_at(double t, std::int64_t size) {
  const Tensor cells = arange(size, DType::float32);
  const std::int64_t highest = size / 8;
  const Tensor k = linspace(-highest, highest, 2 * highest + 1) * (2 * std::numbers::pi / size);
  const Tensor kx = reshape(k, {-1, 1, 1, 1}), ky = reshape(k, {-1, 1, 1});
  const Tensor phase = kx * (cells - velocity_x * t) + ky * (unsqueeze(cells, 1) - velocity_y * t);
  const Tensor decay = exp(-diffusivity * t * (kx * kx + ky * ky));
  return reshape(stack({decay * sin(phase), decay * cos(phase)}), {-1, size * size}) / k.numel();
}

void example(const Arguments& arguments) {
  const int steps = arguments.count(0, 1000);
  const std::int64_t size = arguments.count(1, 32);
  if (size < 8) throw InputError("the size must be at least 8");

  const Tensor waves_now = waves_at(0, size), waves_next = waves_at(1, size);
  const auto random_fields = [&](std::int64_t count) {
    const Tensor amplitudes = randn({count, waves_now.size(0)});
    const Shape shape{count, 1, size, size};
    return std::pair(reshape(matmul(amplitudes, waves_now), shape),
                     reshape(matmul(amplitudes, waves_next), shape));
  };

  manual_seed(1);
  const nn::Residual model(
      nn::UNet(1, 1, {.width = 16, .depth = 2, .padding_mode = PadMode::circular}));
  const optim::Adam adam(model.parameters(), {.lr = 5e-3});
  adam.set_schedule(optim::Schedule::cosine(steps));
  const auto step = compile([&] {
    const auto [now, next] = random_fields(4);
    Tensor loss = mse_loss(model(now), next);
    adam.step(grad(loss, model.parameters()));
    return loss;
  });
  for (int i = 1; i <= steps; ++i) {
    const double loss = step().item<double>();
    if (i % 200 == 0) std::printf("step %d: loss %.2e\n", i, loss);
  }

  const NoGrad no_grad;
  const auto [now, next] = random_fields(64);
  const Tensor ratio = norm(model(now) - next) / norm(now - next);
  std::printf("error relative to predicting no change: %.4f\n", ratio.item<double>());
}

int main(int argc, char** argv) { return run(example, argc, argv, "[STEPS] [SIZE]"); }
