#include "workloads.hpp"

#include <numbers>

namespace bench {
namespace {

using namespace glia;
using Tensors = std::vector<Tensor>;

Problem classification(const nn::Module& model, const Tensor& x, const Tensor& labels) {
  return {model, {x, labels}, [=](const Tensors& batch) {
            return cross_entropy(flatten(model(batch[0]), 0, -2), flatten(batch[1]));
          }};
}

Problem surrogate() {
  const nn::Module model = nn::mlp({32, 128, 128, 128, 128, 32}, nn::ReLU());
  return {model, {randn({32, 32}), randn({32, 32})}, [=](const Tensors& batch) {
            return mse_loss(model(batch[0]), batch[1]);
          }};
}

Problem classifier() {
  const nn::Module model = nn::mlp({784, 512, 256, 10}, nn::ReLU());
  return classification(model, randn({128, 784}), randint(0, 10, {128}));
}

Problem cnn() {
  const nn::Sequential model{nn::Conv2d(1, 32, 3, {.padding = 1}),
                             nn::ReLU(),
                             nn::MaxPool2d(2),
                             nn::Conv2d(32, 64, 3, {.padding = 1}),
                             nn::ReLU(),
                             nn::MaxPool2d(2),
                             nn::Flatten(),
                             nn::mlp({3136, 128, 10}, nn::ReLU())};
  return classification(model, randn({64, 1, 28, 28}), randint(0, 10, {64}));
}

struct GptSize {
  std::int64_t batch, context, width, heads, depth;
};

Problem gpt(const GptSize& size) {
  constexpr std::int64_t vocabulary = 65;
  nn::Sequential model{nn::Embedding(vocabulary, size.width),
                       nn::LearnedPositions(size.context, size.width)};
  for (int i = 0; i < size.depth; ++i) model.add(nn::DecoderBlock(size.width, size.heads));
  model.add(nn::LayerNorm(size.width));
  model.add(nn::Linear(size.width, vocabulary, {.bias = false}));
  const Shape tokens{size.batch, size.context};
  return classification(model, randint(0, vocabulary, tokens), randint(0, vocabulary, tokens));
}

Problem gpt_small() {
  return gpt({.batch = 12, .context = 64, .width = 128, .heads = 4, .depth = 4});
}

Problem gpt_medium() {
  return gpt({.batch = 4, .context = 256, .width = 384, .heads = 6, .depth = 6});
}

/// The residual of Burgers' equation at points (t, x).
Problem pinn() {
  constexpr double viscosity = 0.01 / std::numbers::pi;
  const nn::Module model = nn::mlp({2, 64, 64, 64, 64, 1}, nn::Tanh());
  return {model, {rand({2048, 2})}, [=](const Tensors& batch) {
            const Tensor points = watch(batch[0]);
            const Tensor u = select(model(points), 1, 0);
            const Tensor slopes = grad(sum(u), points);
            const Tensor u_t = select(slopes, 1, 0);
            const Tensor u_x = select(slopes, 1, 1);
            const Tensor u_xx = select(grad(sum(u_x), points), 1, 1);
            return mean(square(u_t + u * u_x - viscosity * u_xx));
          }};
}

Problem graphnet() {
  constexpr std::int64_t nodes = 1024, edges = 8192, width = 64, depth = 3;
  nn::Sequential model;
  for (int i = 0; i < depth; ++i) {
    model.add(nn::GraphBlock(nn::mlp({3 * width, width, width}, nn::ReLU()),
                             nn::mlp({2 * width, width, width}, nn::ReLU()), {},
                             {.residual = true}));
  }
  const Tensors graph_and_target{randn({nodes, width}), randint(0, nodes, {edges}),
                                 randint(0, nodes, {edges}), randn({edges, width}),
                                 randn({nodes, width})};
  return {model, graph_and_target, [=](const Tensors& batch) {
            return mse_loss(model.call({batch[0], batch[1], batch[2], batch[3]})[0], batch[4]);
          }};
}

}  // namespace

std::span<const Workload> workloads() {
  static constexpr Workload all[] = {
      {"surrogate", surrogate}, {"classifier", classifier}, {"cnn", cnn},
      {"gpt-small", gpt_small}, {"gpt-medium", gpt_medium}, {"pinn", pinn},
      {"graphnet", graphnet},
  };
  return all;
}

}  // namespace bench
