#include "workloads.hpp"

#include <algorithm>
#include <numbers>

namespace bench {
namespace {

using namespace glia;

nn::Module mlp(std::int64_t in, const Size& hidden, std::int64_t out,
               const nn::Module& activation) {
  Shape widths = Shape::filled(hidden.depth + 2, hidden.width);
  widths[0] = in;
  widths.back() = out;
  return nn::mlp(widths, activation);
}

Problem surrogate(const Size& size) {
  const nn::Module model = mlp(32, size, 32, nn::ReLU());
  return {model,
          [](std::int64_t samples) {
            return Tensors{randn({samples, 32}), randn({samples, 32})};
          },
          [=](const Tensors& batch) { return mse_loss(model(batch[0]), batch[1]); },
          nn::Loss::mse()};
}

Problem classifier(const Size& size) {
  Shape widths{784};
  for (int i = 0; i < size.depth; ++i) widths.push_back(std::max<std::int64_t>(size.width >> i, 1));
  widths.push_back(10);
  return classification(nn::mlp(widths, nn::ReLU()), [](std::int64_t samples) {
    return Tensors{randn({samples, 784}), randint(0, 10, {samples})};
  });
}

Problem cnn(const Size& size) {
  nn::Sequential model;
  std::int64_t channels = 1, side = 28;
  if (size.depth > 4) throw InputError("cnn can halve its images 4 times at most");
  for (int i = 0; i < size.depth; ++i, side /= 2) {
    const std::int64_t in = std::exchange(channels, size.width << i);
    model.add(nn::Conv2d(in, channels, 3, {.padding = 1}));
    model.add(nn::ReLU());
    model.add(nn::MaxPool2d(2));
  }
  model.add(nn::Flatten());
  model.add(nn::mlp({channels * side * side, 128, 10}, nn::ReLU()));
  return classification(model, [](std::int64_t samples) {
    return Tensors{randn({samples, 1, 28, 28}), randint(0, 10, {samples})};
  });
}

template <std::int64_t vocabulary>
Problem gpt(const Size& size) {
  nn::Sequential model{nn::Embedding(vocabulary, size.width),
                       nn::LearnedPositions(size.context, size.width)};
  for (int i = 0; i < size.depth; ++i) model.add(nn::DecoderBlock(size.width, size.heads));
  model.add(nn::LayerNorm(size.width));
  model.add(nn::Linear(size.width, vocabulary, {.bias = false}));
  return classification(model, [=](std::int64_t sequences) {
    const Shape tokens{sequences, size.context};
    return Tensors{randint(0, vocabulary, tokens), randint(0, vocabulary, tokens)};
  });
}

/// The residual of Burgers' equation at points (t, x).
Problem pinn(const Size& size) {
  constexpr double viscosity = 0.01 / std::numbers::pi;
  const nn::Module model = mlp(2, size, 1, nn::Tanh());
  return {model,
          [](std::int64_t points) {
            return Tensors{rand({points, 2})};
          },
          [=](const Tensors& batch) {
            const Tensor points = watch(batch[0]);
            const Tensor u = select(model(points), 1, 0);
            const Tensor slopes = grad(sum(u), points);
            const Tensor u_t = select(slopes, 1, 0);
            const Tensor u_x = select(slopes, 1, 1);
            const Tensor u_xx = select(grad(sum(u_x), points), 1, 1);
            return mean(square(u_t + u * u_x - viscosity * u_xx));
          }};
}

Problem graphnet(const Size& size) {
  const std::int64_t width = size.width;
  nn::Sequential model;
  for (int i = 0; i < size.depth; ++i) {
    model.add(nn::GraphBlock(nn::mlp({3 * width, width, width}, nn::ReLU()),
                             nn::mlp({2 * width, width, width}, nn::ReLU()), {},
                             {.residual = true}));
  }
  const auto graph_and_target = [=](std::int64_t nodes) {
    const std::int64_t edges = 8 * nodes;
    return Tensors{randn({nodes, width}), randint(0, nodes, {edges}), randint(0, nodes, {edges}),
                   randn({edges, width}), randn({nodes, width})};
  };
  return {model, graph_and_target, [=](const Tensors& batch) {
            return mse_loss(model.call({batch[0], batch[1], batch[2], batch[3]})[0], batch[4]);
          }};
}

}  // namespace

Problem classification(const nn::Module& model, std::function<Tensors(std::int64_t)> make_batch) {
  const auto loss = [=](const Tensors& batch) {
    return cross_entropy(flatten(model(batch[0]), 0, -2), flatten(batch[1]));
  };
  return {model, std::move(make_batch), loss, nn::Loss::cross_entropy({.dim = -1})};
}

std::span<const Workload> workloads() {
  static constexpr Workload all[] = {
      {"surrogate", surrogate, {.width = 128, .depth = 4, .batch = 32}},
      {"classifier", classifier, {.width = 512, .depth = 2, .batch = 128}},
      {"cnn", cnn, {.width = 32, .depth = 2, .batch = 64}},
      {"gpt-small", gpt<65>, {.width = 128, .depth = 4, .batch = 12, .heads = 4, .context = 64}},
      {"gpt-medium", gpt<65>, {.width = 384, .depth = 6, .batch = 4, .heads = 6, .context = 256}},
      {"pinn", pinn, {.width = 64, .depth = 4, .batch = 2048}},
      {"graphnet", graphnet, {.width = 64, .depth = 3, .batch = 1024}},
      {"resnet", resnet, {.width = 16, .depth = 2, .batch = 32}},
      {"mobilenet", mobilenet, {.width = 24, .depth = 1, .batch = 16}},
      {"unet", unet, {.width = 32, .depth = 1, .batch = 4}},
      {"volume", volume, {.width = 16, .depth = 3, .batch = 1}},
      {"profiles", profiles, {.width = 96, .depth = 2, .batch = 64}},
      {"lstm", lstm, {.width = 256, .depth = 1, .batch = 32, .context = 96}},
      {"encoder", encoder, {.width = 256, .depth = 2, .batch = 8, .heads = 8, .context = 128}},
      {"language", gpt<32000>, {.width = 128, .depth = 2, .batch = 2, .heads = 4, .context = 256}},
  };
  return all;
}

}  // namespace bench
