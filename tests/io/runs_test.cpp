#include "data/runs.hpp"

#include "support/expect.hpp"

#include <glia/glia.hpp>

#include <algorithm>

namespace glia::test {
namespace {

using Numbers = std::vector<std::int64_t>;

Numbers numbers_in(const io::Runs& runs) { return runs.at(io::Run{0, runs.size()}.indices()); }

TEST(Runs, AgreeWithLists) {
  // Single samples, short runs and long ones.
  const auto draw = [](std::uint64_t seed, double chance, Numbers& list) {
    io::Runs runs;
    const auto dice = Generator(seed).uniform({1000}).to_vector<double>();
    for (std::int64_t i = 0; i < dice.size(); ++i) {
      if (dice[i] >= chance && i / 150 != seed) continue;
      runs.add({i, 1});
      list.push_back(i);
    }
    return runs;
  };
  for (const double chance : {0.02, 0.5, 0.98}) {
    Numbers a, b, visited, rest;
    const io::Runs first = draw(1, chance, a), second = draw(3, 0.5, b);
    EXPECT_EQ(numbers_in(first), a);
    first.visit(
        [&](const io::Run& run) { std::ranges::copy(run.indices(), std::back_inserter(visited)); });
    EXPECT_EQ(visited, a);
    std::ranges::set_difference(a, b, std::back_inserter(rest));
    EXPECT_EQ(numbers_in(first.without(second)), rest);
    EXPECT_EQ(numbers_in(io::Runs::listed({a.rbegin(), a.rend()}).sorted()), a);
    for (std::int64_t i = 0; i <= 1000; ++i)
      ASSERT_EQ(first.count_before(i), std::ranges::lower_bound(a, i) - a.begin());
  }
}

TEST(Splits, ByGroupAndByRange) {
  const Tensor station = tensor({3, 1, 2, 3, 1, 2, 7, 7}),
               height = tensor<float>({0, 0.1F, 0.2F, 0.3F, 1, 2, 3, 4});
  const Dataset data(TensorMap{{"station", station}});
  const auto stations = [](const Dataset& part) {
    return part.batch(io::Run{0, part.size()}.indices())["station"].to_vector<std::int64_t>();
  };
  const DataSplit groups = group_split(data, station, 0.25, Generator(1));
  const Numbers held = stations(groups.validation);
  ASSERT_EQ(held.size(), 2);
  EXPECT_EQ(held[0], held[1]);
  EXPECT_EQ(std::ranges::count(stations(groups.training), held[0]), 0);
  EXPECT_EQ(stations(range_split(data, height, 0.1, 0.3).validation), (Numbers{1, 2, 3}));
  EXPECT_TRUE(fails([&] { range_split(data, height, 5, 6); }, {"none", "from 0 to 4"}));
  EXPECT_TRUE(fails([&] { group_split(data, ones({8}), 0.5); }, {"2 values of 'groups'"}));
  EXPECT_TRUE(fails([&] { group_split(data, ones({7}), 0.5); }, {"8 samples", "[7]"}));
}

}  // namespace
}  // namespace glia::test
