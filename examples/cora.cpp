// Classifies the papers of a citation graph from a few labels, with Kipf and Welling's graph
// convolutional network.

#include <glia/glia.hpp>

#include "command_line.hpp"

using namespace glia;

double train_and_test(const TensorMap& data, int epochs) {
  const Tensor words = data["features"].to(DType::float32);
  const Tensor features = safe_divide(words, sum(words, 1, /*keep_dims=*/true));
  const Tensor& labels = data["labels"];

  const nn::GraphConv first(features.size(1), 16);
  const nn::GraphConv second(16, max(labels).item<int>() + 1);
  const auto logits = [&](double dropout_p) {
    const Tensor hidden =
        relu(first(dropout(features, dropout_p), data["senders"], data["receivers"]));
    return second(dropout(hidden, dropout_p), data["senders"], data["receivers"]);
  };
  const auto rows = [&](const Tensor& x, const char* part) {
    return index_select(x, 0, data[part]);
  };

  const std::vector<Parameter> parameters = nn::Sequential{first, second}.parameters();
  const optim::Adam adam(parameters, {.lr = 0.01},
                         {{first.parameters(), {.lr = 0.01, .weight_decay = 5e-4}}});
  const auto step = compile([&] {
    adam.step(grad(cross_entropy(rows(logits(0.5), "train"), rows(labels, "train")), parameters));
  });
  for (int epoch = 0; epoch < epochs; ++epoch) step();

  const Tensor is_right = argmax(logits(0), 1) == labels.to(DType::int64);
  return mean(rows(is_right, "test").to(DType::float64)).item<double>();
}

void example(const Arguments& arguments) {
  const TensorMap data = read_arrays(arguments.path(0));
  constexpr int seeds = 5;
  double total = 0;
  for (int seed = 1; seed <= seeds; ++seed) {
    manual_seed(seed);
    const double accuracy = train_and_test(data, arguments.count(1, 200));
    std::printf("seed %d: %.3f\n", seed, accuracy);
    total += accuracy;
  }
  std::printf("mean test accuracy: %.3f\n", total / seeds);
}

int main(int argc, char** argv) { return run(example, argc, argv, "GRAPH.npz [EPOCHS]"); }
