#include "dist/ranks.hpp"
#include "support/scratch.hpp"

namespace glia::test {
namespace {

using dist::Communicator;

/// The first parameter is used by every rank, the second by rank 0 in some steps, and the third by
/// none. One process takes the mean of the ranks' losses.
std::vector<Parameter> partly_used(const Communicator& ranks, bool shards, bool compiles) {
  std::vector<Parameter> all{Parameter(numbers({5})), Parameter(numbers({4}, 2)),
                             Parameter(numbers({3}, 3))};
  const optim::AdamW adamw(all, {.lr = 0.1, .weight_decay = 0.5});
  const optim::GradientAccumulator accumulator(all);
  if (shards) adamw.shard(ranks);
  std::function<void(bool)> add = [&](bool uses_second) {
    const Tensor shared = sum(square(all[0]));
    const bool is_mine = uses_second && ranks.is_root();
    const Tensor own = is_mine ? shared + ranks.size() * sum(square(all[1])) : shared;
    accumulator.add(grad(nn::LossTerm{own, ones_like(own)}.value(), all));
  };
  std::function<void()> step = [&] { adamw.step(accumulator.take()); };
  if (compiles) add = compile(add), step = compile(step);
  const dist::DataParallel together(nn::Identity(), ranks);
  for (const bool uses_second : {false, true, false, true, true}) {
    add(uses_second);
    add(false);
    step();
  }
  expect_holds(adamw.cell("skipped"), {0, 2, 5});
  return all;
}

TEST(SpreadOptimizer, SkipsAParameterOnlyIfNoRankUsedIt) {
  const std::vector<Parameter> expected = partly_used(Communicator(), false, false);
  on_ranks(3, [&](const Communicator& ranks) {
    for (const int way : {0, 1, 2, 3}) {
      const std::vector<Parameter> found = partly_used(ranks, way % 2 == 1, way >= 2);
      for (std::size_t i = 0; i < found.size(); ++i) expect_near(found[i], expected[i], 1e-12);
    }
  });
}

TEST(SpreadOptimizer, ShardsTakeLessMemoryAndGiveTheSameWeightsInAnyMixOfDtypes) {
  on_ranks(3, [](const Communicator& ranks) {
    const auto run = [&](bool shards) {
      std::vector<Parameter> all{Parameter(numbers({7}).to(DType::bfloat16)),
                                 Parameter(numbers({2}))};
      const Tensor large = numbers({512, 513}).to(DType::float32);
      for (int i = 0; i < 3; ++i) all.emplace_back(large);
      const optim::Adam adam(all, {.lr = 0.1});
      if (shards) adam.shard(ranks);
      const auto step = compile([&] {
        Tensor loss = scalar(0, DType::float64);
        for (const Parameter& each : all) loss += sum(square(each)).to(DType::float64);
        adam.step(grad(loss, all));
      });
      const dist::DataParallel together(nn::Identity(), ranks);
      step();
      step();
      std::int64_t bytes = step.build().arena_bytes;
      for (const auto& [name, state] : adam.state())
        bytes += state.numel() * size_of(state.dtype());
      return std::pair(all, bytes);
    };
    const auto [whole, whole_bytes] = run(false);
    const auto [shared, shared_bytes] = run(true);
    for (std::size_t i = 0; i < whole.size(); ++i) expect_near(shared[i], whole[i]);
#ifndef GLIA_SANITIZE
    EXPECT_LT(shared_bytes, 0.7 * whole_bytes);
#endif
  });
}

TEST(SpreadOptimizer, OneRanksFileOfItsShareIsRefusedByTheOthers) {
  on_ranks(2, [](const Communicator& ranks) {
    const Scratch scratch;
    const nn::Module model = nn::Linear(4, 4, {.bias = false});
    const optim::Adam adam(model.parameters());
    adam.shard(ranks);
    save(model, adam, scratch.path("own"));
    load(model, adam, scratch.path("own"));

    const std::string own = contents(scratch.path("own"));
    const auto roots = ranks.broadcast(tensor(std::vector<std::uint8_t>(own.begin(), own.end())))
                           .to_vector<std::uint8_t>();
    const std::string path = scratch.write("roots", std::string(roots.begin(), roots.end()));
    if (!ranks.is_root())
      expect_failure([&] { load(model, adam, path); }, {"share of rank 0 of 2"});
  });
}

}  // namespace
}  // namespace glia::test
