// A chain of smooth layers must not notice that its middle is compiled, viewed or copied.
#include <glia/autodiff.hpp>
#include <glia/ops.hpp>
#include <glia/random.hpp>

#include "support/expect.hpp"
#include "support/modes.hpp"

#include <random>

namespace glia::test {
namespace {

constexpr DType real = DType::float64;
constexpr std::int64_t width = 4;

struct ChainState {
  std::vector<Parameter> weights;
  Buffer running{zeros({width}, real)};
};

/// A layer makes a new value from the last two.
using ChainLayer = Tensor (*)(const Tensor& x, const Tensor& y, const Parameter& w, ChainState&);
#define LAYER(...)                                                       \
  []([[maybe_unused]] const Tensor& x, [[maybe_unused]] const Tensor& y, \
     [[maybe_unused]] const Parameter& w,                                \
     [[maybe_unused]] ChainState& s) -> Tensor { __VA_ARGS__; }

const TensorFunction sine_on_host = custom_vjp(
    [](const Tensors& in) {
      return host_call([](const Tensors& x) { return Tensors{sin(x[0])}; }, in, {in[0].type()});
    },
    [](const Tensors& in, auto&, const Tensors& g) { return Tensors{g[0] * cos(in[0])}; });

const std::vector<ChainLayer> chain_layers {
  LAYER(return tanh(linear(x, w))), LAYER(return sin(matmul(x, w)) + y),
      LAYER(return x * sigmoid(y)), LAYER(return x * detach(y) + detach(w.value())[0]),
      LAYER(return dropout(x, 0.3) + 0.1 * randn(x.shape(), real)),
      LAYER(return layer_norm(x + y, w.value()[1], w.value()[2])), LAYER(return softmax(x, 0) * y),
      LAYER(return concat({slice(x, 1, 1, width), slice(flip(x, 0), 1, 0, 1)}, 1) * x),
      LAYER(return x + x[0] * x[-1] + select(w, 1, 3)),
      LAYER(return index_select(x, 1, tensor({2, 0, 2, 1})) * y),
      LAYER(return scaled_dot_product_attention(x, y, linear(x, w))),
      LAYER(return sine_on_host({x})[0] * y),
      LAYER(s.running.assign(0.5 * s.running + mean(x, 0)); return x * cos(s.running)),
      LAYER(const Tensor at = watch(x); return grad(sum(tanh(linear(at * y, w))), at)),
};
#undef LAYER

TensorFunction each_result(const TensorFunction& part, Tensor (*change)(const Tensor&)) {
  return [=](const Tensors& in) {
    Tensors results = part(in);
    for (Tensor& result : results) result = change(result);
    return results;
  };
}

using Disguise = TensorFunction (*)(const TensorFunction&);
const std::vector<Disguise> disguises{
    [](const TensorFunction& part) -> TensorFunction { return compile(part); },
    [](const TensorFunction& part) -> TensorFunction { return compile(part); },
    [](const TensorFunction& part) { return recompute(part); },
    [](const TensorFunction& part) {
      return each_result(part, [](const Tensor& x) { return flip(flip(x, 1), -1); });
    },
    [](const TensorFunction& part) {
      return each_result(part, [](const Tensor& x) { return transpose(stack(unbind(x, 1))); });
    },
    [](const TensorFunction& part) {
      return each_result(part, [](const Tensor& x) {
        return slice(concat({x, x}, 1), 1, 0, width);
      });
    },
};

/// Values, state, first and second gradients, and a forward derivative, over two calls.
Tensors run_chain(std::uint32_t seed, bool is_disguised) {
  std::mt19937 random(seed);
  const auto below = [&](std::size_t count) { return random() % count; };
  manual_seed(seed);
  ChainState state;
  for (int i = 0; i < 3; ++i) state.weights.emplace_back(randn({width, width}, real) / 2);
  state.weights[2].set_trainable(below(3) > 0);

  std::vector<TensorFunction> parts;
  for (const std::size_t length : {below(2), 1 + below(4), below(2)}) {
    std::vector<std::pair<ChainLayer, Parameter>> layers(length);
    for (auto& [layer, weight] : layers) {
      layer = chain_layers[below(chain_layers.size())];
      weight = state.weights[below(3)];
    }
    parts.emplace_back([layers, &state](Tensors last) {
      for (const auto& [layer, w] : layers) last = {layer(last[0], last[1], w, state), last[0]};
      return last;
    });
  }
  for (std::size_t left = 1 + below(3); left > 0; --left) {
    const Disguise disguise = disguises[below(disguises.size())];
    if (is_disguised) parts[1] = disguise(parts[1]);
  }

  Tensors found;
  for (int call = 0; call < 2; ++call) {
    const Tensor x = watch(randn({3, width}, real));
    Tensors last{x, below(2) == 0 ? x : randn({3, width}, real)};
    for (const std::size_t part : {0, 1, 1, 2}) last = parts[part](last);
    const Tensor loss = sum(sin(last[0]) * x) + sum(below(2) == 0 ? last[1] : x);
    Targets targets(state.weights);
    targets.emplace_back(x);
    const Tensor slopes = to_flat(grad(loss, targets));
    found.insert(found.end(), {loss, state.running, slopes, jvp(loss, x, ones_like(x)),
                               to_flat(grad(sum(square(slopes)), targets))});
  }
  return found;
}

TEST(RandomChains, KeepTheirDerivativesWithACompiledPartAViewOrACopy) {
  const std::uint32_t first = GTEST_FLAG_GET(random_seed) * 1000;
  for (std::uint32_t seed = first; seed < first + 60 && !HasFailure(); ++seed) {
    const Tensors expected = run_chain(seed, false), actual = run_chain(seed, true);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(near(actual[i], expected[i], 1e-8)) << "seed " << seed << ", number " << i;
    }
  }
}

}  // namespace
}  // namespace glia::test
