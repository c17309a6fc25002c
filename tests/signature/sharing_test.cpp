// Modules that are made before their weights, and state that threads share.
#include <glia/nn.hpp>
#include <glia/ops.hpp>
#include <glia/random.hpp>

#include "support/expect.hpp"

#include <set>
#include <thread>

namespace glia::test {
namespace {

TEST(Deferred, DrawsTheSameWeightsLater) {
  const auto make = [] { return nn::Sequential{nn::Linear(3, 4), nn::Embedding(5, 2)}; };
  manual_seed(3);
  const nn::Module at_once = make();
  const Tensor next = randn({2});
  manual_seed(3);
  const nn::Module later = [&] {
    const nn::Deferred deferred;
    return make();
  }();
  EXPECT_TRUE(near(randn({2}), next));
  EXPECT_TRUE(fails([&] { later.child("0")(ones({1, 3})); }, {"materialize"}));
  later.materialize();
  EXPECT_TRUE(near(later.flat_parameters(), at_once.flat_parameters()));
}

TEST(Deferred, NeedsNoMemoryForItsWeights) {
  const nn::Deferred deferred;
  const nn::Linear huge(1 << 20, 1 << 20, {.bias = false});
  EXPECT_EQ(huge.parameter_count(), std::int64_t{1} << 40);
  EXPECT_EQ(huge.output_types({{.shape = {2, 1 << 20}}})[0].shape, Shape({2, 1 << 20}));
}

TEST(Threads, EachDrawIsADifferentOne) {
  constexpr int draws = 200;
  std::vector<std::vector<double>> drawn(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(drawn.size());
    for (std::vector<double>& own : drawn) {
      threads.emplace_back([&own] {
        for (int i = 0; i < draws; ++i) {
          nn::mlp({2, 3, 1}, nn::Tanh());
          own.push_back(randn({1}, DType::float64).item<double>());
        }
      });
    }
  }
  std::set<double> distinct;
  for (const std::vector<double>& own : drawn) distinct.insert(own.begin(), own.end());
  EXPECT_EQ(distinct.size(), drawn.size() * draws);
}

}  // namespace
}  // namespace glia::test
