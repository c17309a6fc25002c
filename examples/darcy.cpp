// Trains a Fourier neural operator to give the pressure of Darcy flow from the permeability. It
// learns on one grid, and is also tested on a finer one that it never saw.

#include <glia/glia.hpp>
#include <glia/models.hpp>

#include <chrono>

#include "command_line.hpp"

using namespace glia;

void example(const Arguments& arguments) {
  const TensorMap arrays = read_arrays(arguments.path(0));
  const int epochs = arguments.count(1, 20);
  const auto field = [&](const std::string& name) {
    return unsqueeze(arrays[name].to(DType::float32), 1);
  };
  const Tensor x = field("train_x"), y = field("train_y");
  const Tensor shift = mean(y), scale = sqrt(variance(y));

  manual_seed(1);
  const nn::FNO model(1, 1, {x.size(2), x.size(3)}, {.width = arguments.count(2, 32)});
  const auto relative_error = [&](const Tensor& permeability, const Tensor& pressure) {
    const Tensor miss = model(permeability) * scale + shift - pressure;
    return mean(norm(miss, {1, 2, 3}) / norm(pressure, {1, 2, 3}));
  };

  const std::int64_t samples = x.size(0), batch = 32;
  const optim::AdamW adam(model.parameters(), {.lr = 8e-3, .weight_decay = 1e-4});
  adam.set_schedule(optim::Schedule::cosine(epochs * ((samples + batch - 1) / batch)));
  const auto step = compile([&](const Tensor& rows) {
    Tensor loss = relative_error(index_select(x, 0, rows), index_select(y, 0, rows));
    adam.step(grad(loss, model.parameters()));
    return loss;
  });
  const auto start = std::chrono::steady_clock::now();
  for (int epoch = 1; epoch <= epochs; ++epoch) {
    const Tensor order = randperm(samples);
    Tensor loss;
    for (std::int64_t first = 0; first < samples; first += batch)
      loss = step(slice(order, 0, first, first + batch));
    if (epoch % 5 == 0) std::printf("epoch %d: loss %.4f\n", epoch, loss.item<double>());
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  std::printf("seconds per epoch: %.2f\n", elapsed.count() / epochs);

  const NoGrad no_grad;
  std::printf("relative L2 error on the same grid: %.4f\n",
              relative_error(field("test_x"), field("test_y")).item<double>());
  std::printf("relative L2 error on the finer grid: %.4f\n",
              relative_error(field("test32_x"), field("test32_y")).item<double>());
}

int main(int argc, char** argv) { return run(example, argc, argv, "DARCY.npz [EPOCHS] [WIDTH]"); }
