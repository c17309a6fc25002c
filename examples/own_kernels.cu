// Kernels of one's own, on the CPU or a GPU: a solver's step with `parallel_for`, and an activation
// with a device form. A network then learns the solver's result.

#include <glia/glia.hpp>

#include <cmath>

#include "command_line.hpp"

using namespace glia;

/// `x / (1 + softness * |x|)`
class Saturate : public ElementwiseOperator {
 public:
  explicit Saturate(double softness) : softness_(softness) {}

  std::string name() const override { return "saturate"; }
  std::vector<double> settings() const override { return {softness_}; }
  std::unique_ptr<ElementwiseOperator> clone() const override {
    return std::make_unique<Saturate>(*this);
  }
  std::vector<DType> output_dtypes(std::span<const DType> /*inputs*/) const override {
    return {DType::float32};
  }

  void forward(InputSpans inputs, OutputSpans outputs) const override {
    const auto x = inputs.get<float>(0);
    const auto y = outputs.get<float>(0);
    for (std::size_t i = 0; i < x.size(); ++i) y[i] = x[i] / (1 + softness_ * std::abs(x[i]));
  }

  void backward(InputSpans inputs, InputSpans output_gradients,
                OutputSpans input_gradients) const override {
    const auto x = inputs.get<float>(0), dy = output_gradients.get<float>(0);
    const auto dx = input_gradients.get<float>(0);
    for (std::size_t i = 0; i < x.size(); ++i)
      dx[i] = dy[i] / std::pow(1 + softness_ * std::abs(x[i]), 2);
  }

  std::string device_source() const override {
    return R"(
      __device__ void forward(const double* settings, float x, float& y) {
        y = x / (1 + float(settings[0]) * fabs(x));
      }
      __device__ void backward(const double* settings, float x, float dy, float& dx) {
        const float divisor = 1 + float(settings[0]) * fabs(x);
        dx = dy / (divisor * divisor);
      })";
  }

 private:
  double softness_;
};

/// One explicit step of the heat equation on rings, of which each row is one.
Tensor diffuse(const Tensor& before) {
  const Device device = before.device();
  Tensor after = zeros_like(before);
  const KernelViews<const float> from(before, device);
  const KernelViews<float> to(after, device);
  const std::int64_t cells = before.size(1);
  const KernelArray<const float> u = from[0];
  const KernelArray<float> next = to[0];
  const auto update = [=] GLIA_KERNEL(std::int64_t ring, std::int64_t i) {
    next(ring, i) =
        (u(ring, (i + cells - 1) % cells) + 2 * u(ring, i) + u(ring, (i + 1) % cells)) / 4;
  };
  parallel_for({before.size(0), cells}, update, {.wait = false, .device = device});
  return after;
}

/// The heat in each ring, with a block for each that gathers it in its scratch.
Tensor heat_of(const Tensor& rings) {
  const Device device = rings.device();
  Tensor heat = zeros({rings.size(0)}, DType::float32, device);
  const KernelViews<const float> from(rings, device);
  const KernelViews<float> to(heat, device);
  const KernelArray<const float> u = from[0];
  const KernelArray<float> totals = to[0];
  const auto add_up = [=] GLIA_KERNEL(const KernelBlock<2>& block) {
    float* const sums = block.scratch<float>();
    block.for_each(
        [&](std::int64_t place, std::int64_t ring, std::int64_t i) { sums[place] = u(ring, i); });
    for (std::int64_t half = block.size() / 2; half > 0; half /= 2) {
      block.for_each([&](std::int64_t place, std::int64_t ring, std::int64_t /*i*/) {
        if (place < half) sums[place] += sums[place + half];
        if (place == 0) totals(ring) = sums[0];
      });
    }
  };
  const std::int64_t cells = rings.size(1);
  parallel_for_blocks(
      {rings.size(0), cells}, add_up,
      {.block_size = cells, .scratch_bytes = cells * sizeof(float), .device = device});
  return heat;
}

void example(const Arguments& arguments) {
  const Device device = parse_device(arguments.words.empty() ? "cuda" : arguments.words[0]);
  constexpr std::int64_t cells = 16;
  const Tensor start = randn({1024, cells}).to(device);
  Tensor end = start;
  for (int step = 0; step < 10; ++step) end = diffuse(end);
  std::printf("heat lost: %.2g\n", max(abs(heat_of(end) - sum(start, 1))).item<double>());

  const nn::Linear first(cells, 32), second(32, cells);
  const nn::Sequential layers{first, second};
  layers.to(device);
  const Saturate saturate(0.1);
  const optim::Adam adam(layers.parameters(), {.lr = 0.01});
  const auto step = compile([&](const Tensor& x, const Tensor& y) {
    return adam.minimize([&] { return mse_loss(second(saturate({first(x)})[0]), y); });
  });
  Tensor loss;
  for (int i = 0; i < 200; ++i) loss = step(start, end);
  std::printf("relative error: %.3f\n", sqrt(loss / mean(square(end))).item<double>());
}

int main(int argc, char** argv) { return run(example, argc, argv, "[cpu|cuda]"); }
