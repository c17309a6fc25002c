#include "dist/ranks.hpp"
#include "support/own_optimizers.hpp"
#include "support/sanitizer.hpp"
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
    if (!is_sanitized()) {
      EXPECT_LT(shared_bytes, 0.7 * whole_bytes);
    }
  });
}

TEST(SpreadOptimizer, OnlyAnElementwiseRuleGetsPiecesOfParameters) {
  register_own_optimizers();
  on_ranks(3, [](const Communicator& ranks) {
    for (const char* type : {"muon", "own_factored", "own_adam"}) {
      const auto run = [&](bool shards, bool compiles) {
        const std::vector<Parameter> all{Parameter(numbers({4, 3}).to(DType::bfloat16)),
                                         Parameter(numbers({5, 2, 2})), Parameter(numbers({5})),
                                         Parameter(numbers({3, 6})), Parameter(numbers({2, 2}))};
        all[4].set_trainable(false);
        optim::Optimizer optimizer = optim::make_optimizer(type, all);
        if (shards) optimizer.shard(ranks);
        std::function<void()> step = [&] {
          Tensor loss = scalar(0, DType::float64);
          for (const Parameter& each : all) loss += sum(square(each)).to(DType::float64);
          optimizer.step(grad(loss, all));
        };
        if (compiles) step = compile(step);
        const dist::DataParallel together(nn::Identity(), ranks);
        for (int i = 0; i < 3; ++i) step();
        return optimizer;
      };
      for (const bool compiles : {false, true}) {
        const optim::Optimizer whole = run(false, compiles), shared = run(true, compiles);
        for (std::size_t i = 0; i < 5; ++i)
          expect_near(shared.parameters()[i], whole.parameters()[i], 1e-13);
        const Tensor master = shared.cell("0.master");
        expect_holds(ranks.sum(scalar(master.numel())), {12});
        EXPECT_EQ(master.numel() == 4, shared.type() == "own_adam");
      }
    }
  });
}

TEST(SpreadOptimizer, WholeParametersAndTheirAverageResumeOnOtherRanks) {
  register_own_optimizers();
  on_ranks(3, [](const Communicator& ranks) {
    const Communicator pair = ranks.split(ranks.rank() / 2);
    for (const char* type : {"muon", "own_factored"}) {
      const Scratch scratch;
      const auto run = [&](const Communicator& group, std::int64_t epochs, const char* file) {
        manual_seed(1);
        const nn::Module model = nn::mlp({3, 5, 4, 2}, nn::Tanh());
        model.to(DType::float64);
        const optim::Optimizer optimizer = optim::make_optimizer(type, model.parameters());
        optimizer.shard(group);
        const dist::DataParallel together(model, group);
        train(model, Dataset(numbers({12, 3}), numbers({12, 2}, 2)), optimizer,
              {.epochs = epochs,
               .batch_size = 6,
               .checkpoint = {.path = scratch.path(file), .resume = true},
               .average = optim::AverageOptions{.decay = 0.7}});
        return model.flat_parameters();
      };
      run(ranks, 1, "moving");
      if (ranks.rank() < 2) run(pair, 2, "moving");
      if (ranks.is_root()) run({}, 3, "moving");
      const Tensor moved = run(ranks, 4, "moving");
      expect_near(moved, run({}, 4, "alone"), 1e-11);
    }
  });
}

TEST(SpreadOptimizer, APipelineResumesTheAverageOfAllItsStages) {
  on_ranks(2, [](const Communicator& ranks) {
    const Scratch scratch;
    const auto make_model = [] {
      manual_seed(1);
      nn::Sequential model = nn::mlp({3, 5, 4, 2}, nn::Tanh());
      model.to(DType::float64);
      return model;
    };
    const Dataset data(numbers({12, 3}), numbers({12, 2}, 2));
    TrainOptions options{
        .epochs = 2, .batch_size = 6, .seed = 1, .average = optim::AverageOptions{.decay = 1}};
    const nn::Module alone = make_model();
    train(alone, data, optim::Muon(alone.parameters()), options);
    options.checkpoint = {.path = scratch.path("checkpoint"), .resume = true};
    for (options.epochs = 1; options.epochs <= 2; ++options.epochs) {
      const dist::Pipeline pipeline(make_model(), dist::Grid(ranks, 2),
                                    {.micro_batches = 2, .cuts = {2}});
      train(pipeline, data, optim::Muon(pipeline.parameters()), options);
      if (options.epochs == 1) continue;
      for (const auto& [name, parameter] : pipeline.stage().named_parameters())
        expect_near(parameter, alone.parameter(name), 1e-11);
    }
  });
}

TEST(SpreadOptimizer, ARuleThatDrawsNoiseIsRefused) {
  const auto update = [](optim::Step& step) { return step.value + randn(step.value.shape()); };
  optim::register_optimizer(
      {"noisy", {{"lr", 1}}, [=](const Config&) { return optim::Rule{.update = update}; }});
  on_ranks(2, [](const Communicator& ranks) {
    const Parameter weight(zeros({3}));
    const optim::Optimizer noisy = optim::make_optimizer("noisy", {weight});
    noisy.step({ones({3})});
    const dist::DataParallel together(nn::Identity(), ranks);
    expect_failure([&] { noisy.step({ones({3})}); }, {"noisy", "random numbers"});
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
