// Learns a step of nonlinear diffusion on a periodic field whose rows are split across MPI ranks.
// No rank convolves more than its own rows and a halo, yet the result is that of one process.

#include <glia/glia.hpp>
#include <glia/mpi.hpp>

#include "command_line.hpp"

using namespace glia;

constexpr std::int64_t rows = 2, columns = 3;  // The axes of [batch, channels, rows, columns].

/// The local rows with one more point on each side, as a 3 x 3 stencil needs them.
Tensor with_border(const dist::Sharded& field) {
  return pad(field.with_halo(1, /*periodic=*/true), columns, 1, 1, PadMode::circular);
}

Tensor diffuse(const dist::Sharded& field) {
  const Tensor laplacian = tensor({0.0, 1.0, 0.0, 1.0, -4.0, 1.0, 0.0, 1.0, 0.0}, {1, 1, 3, 3});
  return field.local() + 0.2 * conv(tanh(with_border(field)), laplacian);
}

void example(const Arguments& arguments) {
  const int steps = arguments.count(0, 1000);
  const std::int64_t size = arguments.count(1, 64);
  const dist::Communicator world = mpi::world();

  manual_seed(1);
  const auto field =
      dist::Sharded::from_whole(randn({4, 1, size, size}, DType::float64), rows, world);
  const Tensor next = diffuse(field);

  const nn::Sequential model{nn::Conv2d(1, 8, 3), nn::Conv2d(8, 1, 3)};
  model.to(DType::float64);
  const dist::DataParallel together(model, world);
  const optim::Adam adam(model.parameters(), {.lr = 1e-2});
  const auto step = compile([&] {
    const dist::Sharded hidden = field.with_local(tanh(model[0](with_border(field))));
    Tensor loss = mse_loss(field.local() + model[1](with_border(hidden)), next);
    adam.step(grad(loss, model.parameters()));
    return loss;
  });

  const double first = step().item<double>();
  double last = first;
  for (int i = 1; i < steps; ++i) last = step().item<double>();
  if (world.is_root()) std::printf("first loss: %.10e\nlast loss: %.10e\n", first, last);
}

int main(int argc, char** argv) { return run(example, argc, argv, "[STEPS] [SIZE]"); }
