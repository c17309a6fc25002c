#include "support/expect.hpp"
#include "train/batches.hpp"

#include <glia/ops.hpp>

#include <algorithm>
#include <set>
#include <thread>

namespace glia::test {
namespace {

using Order = std::vector<std::int64_t>;

Dataset counting(std::int64_t size) { return Dataset(TensorMap{{"index", arange(size)}}); }

Order pass_over(const Dataset& data, std::optional<std::uint64_t> seed, std::int64_t skipped = 0) {
  Batches batches(data, {}, {.batch_size = 7, .least_samples = 2});
  Order order;
  for (batches.start(seed, skipped); !batches.done();) {
    const SizedBatch next = batches.next();
    EXPECT_EQ(next.batch["index"].size(0), next.samples);
    for (const std::int64_t index : next.batch["index"].to_vector<std::int64_t>())
      order.push_back(index);
  }
  return order;
}

TEST(Streaming, APassHasEverySampleOnceAndCanStartAnywhere) {
  for (const std::int64_t size : {1, 7, 99, 103}) {
    for (const Streaming streaming : {Streaming{1, 1}, {4, 21}, {10, 30}, {500, 1000}}) {
      const Dataset data = counting(size).streamed(streaming);
      const Order plain = arange(size).to_vector<std::int64_t>(), order = pass_over(data, 1);
      EXPECT_EQ(pass_over(data, {}), plain);
      EXPECT_TRUE(std::ranges::is_permutation(order, plain));
      if (size < 99) continue;
      EXPECT_NE(order, pass_over(data, 2));
      EXPECT_EQ(pass_over(data, 1, 5), Order(order.begin() + 35, order.end()));
    }
  }
}

TEST(Streaming, WholeBlocksAreLoadedAheadAndThenMixed) {
  std::vector<std::thread::id> threads;
  const Dataset data(700, [&](Dataset::Indices indices) {
    EXPECT_EQ(Order(indices.begin(), indices.end()),
              (arange(10) + indices[0] / 10 * 10).to_vector<std::int64_t>());
    threads.push_back(std::this_thread::get_id());
    return counting(700).batch(indices);
  });
  const Order order = pass_over(data.streamed({.block = 10, .window = 70}), 1);
  EXPECT_EQ(std::ranges::count(threads, std::this_thread::get_id()), 7);
  std::set<std::int64_t> blocks;
  for (int i = 0; i < 7; ++i) blocks.insert(order[i] / 10);
  EXPECT_GT(blocks.size(), 2);
}

TEST(Streaming, ALoadersErrorReachesTheCaller) {
  const Dataset data = counting(100).streamed({10, 20}).map([](const Batch& batch) {
    if (max(batch["index"]).item<int>() > 90) throw InputError("a bad sample");
    return batch;
  });
  EXPECT_TRUE(fails([&] { pass_over(data, {}); }, {"a bad sample"}));
  EXPECT_TRUE(fails([&] { data.streamed({0, 1}); }, {"block"}));
}

TEST(Streaming, ASplitTakesRunsAndLosesNoSample) {
  const auto [training, validation] = random_split(counting(20'011).streamed({50, 2000}), 0.1);
  ASSERT_TRUE(training.streaming() && validation.streaming());
  Order held_out = pass_over(validation, {}), all = pass_over(training, {});
  EXPECT_EQ(held_out.size(), 2001);
  EXPECT_EQ(held_out[19], held_out[0] + 19);
  EXPECT_GT(std::ranges::max(held_out) - std::ranges::min(held_out), 15'000);
  all.insert(all.end(), held_out.begin(), held_out.end());
  std::ranges::sort(all);
  EXPECT_EQ(all, arange(20'011).to_vector<std::int64_t>());
}

}  // namespace
}  // namespace glia::test
