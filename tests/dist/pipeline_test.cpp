#include "dist/ranks.hpp"
#include "support/scratch.hpp"

namespace glia::test {
namespace {

using dist::Communicator;
using dist::Grid;
using dist::Pipeline;

nn::Sequential language_model() {
  manual_seed(1);
  nn::Sequential model{
      nn::Embedding(5, 4),
      nn::Dropout(0.1),
      nn::DecoderBlock(4, 2, 0.2).named("block"),
      nn::Branches{nn::Linear(4, 4), nn::Tanh()},
      nn::Residual(),
      nn::Residual{nn::Linear(4, 6), nn::GELU(), nn::Dropout(0.3), nn::Linear(6, 4)},
      nn::LayerNorm(4),
      nn::Linear(4, 5)};
  model.to(DType::float64);
  return model;
}

Tensor tokens(std::int64_t count, std::uint64_t seed = 1) {
  return Generator(seed).integers(0, 5, {count, 3});
}

Dataset sentences(std::int64_t count) {
  return Dataset(TensorMap{
      {"inputs", tokens(count)}, {"targets", tokens(count, 2)}, {"mask", tokens(count, 3) > 0}});
}

void expect_like_one_process(const Grid& grid, dist::PipelineOptions split, TrainOptions options) {
  options.loss = nn::Loss::cross_entropy({.dim = -1});
  options.validation = sentences(9);
  options.metrics = [](const Tensor& logits, const Tensor&) {
    return TensorMap{{"mean", mean(logits)}};
  };
  const optim::SGDOptions sgd{.lr = 0.2, .momentum = 0.5};
  const nn::Module reference = language_model();
  const History expected =
      train(reference, sentences(25), optim::SGD(reference.parameters(), sgd), options);
  const Tensor next_draw = rand({2});

  split.input = tokens(8).type();
  const Pipeline pipeline(language_model(), grid, split);
  const optim::SGD optimizer(pipeline.parameters(), sgd);
  optimizer.shard(grid.data());
  expect_same_history(train(pipeline, sentences(25), optimizer, options), expected, 1e-9);
  expect_same_state(pipeline.stage().state(), reference.state(), 1e-9);
  expect_near(rand({2}), next_draw);
  for (const std::int64_t count : {0, 7}) {
    expect_near(predict(pipeline, tokens(count), 2), predict(reference, tokens(count)), 1e-9);
  }
}

TEST(Pipeline, TrainsAsOneProcessDoes) {
  on_ranks(1, [](const Communicator& world) {
    expect_like_one_process(Grid(world), {.micro_batches = 3}, {.epochs = 2, .batch_size = 8});
  });
  on_ranks(2, [](const Communicator& world) {
    // Two tensors cross this cut.
    expect_like_one_process(Grid(world, 2), {3, {4}},
                            {.epochs = 3, .batch_size = 8, .clip_norm = 0.3});
  });
  on_ranks(4, [](const Communicator& world) {
    expect_like_one_process(Grid(world, 4), {.micro_batches = 2}, {.epochs = 2, .batch_size = 8});
    expect_like_one_process(Grid(world, 4), {}, {.epochs = 2, .batch_size = 11, .accumulate = 2});
    expect_like_one_process(
        Grid(world, 2), {.micro_batches = 3},
        {.epochs = 3, .batch_size = 8, .clip_norm = 0.3, .callbacks = {keep_best()}});
  });
}

TEST(Pipeline, KeepsItsModelsSignature) {
  on_ranks(4, [](const Communicator& world) {
    const TensorMap inputs{{"x", 300 + 9 * numbers({20, 3})}},
        targets{{"y", 50 * numbers({20, 2}, 2)}};
    const Dataset data(TensorMap{{"x", inputs["x"]}, {"y", targets["y"]}});
    const auto make = [&] {
      manual_seed(1);
      const nn::Module network = nn::mlp({3, 4, 2}, nn::Tanh());
      network.to(DType::float64);
      return network.with_signature(
          Signature::of(inputs, targets, Signature::Normalization::standard));
    };
    const TrainOptions options{.epochs = 2, .batch_size = 8, .validation = data, .seed = 1};
    const nn::Module reference = make(), whole = make();
    const History expected = train(reference, data, optim::Adam(reference.parameters()), options);

    const Grid grid(world, 2);
    const auto split = [&] { return Pipeline(whole.as<nn::Sequential>(), grid, {.cuts = {2}}); };
    expect_failure(split, {"fit_signature"});
    fit_signature(whole, data);
    const Pipeline pipeline = split();
    expect_same_history(train(pipeline, data, optim::Adam(pipeline.parameters()), options),
                        expected, 1e-9);
    expect_near(predict(pipeline, inputs["x"]), predict(reference, inputs["x"]), 1e-9);
    const Scratch scratch;
    save(pipeline, scratch.path("model"));
    if (world.is_root())
      expect_near(load_model(scratch.path("model"))(inputs["x"]), reference(inputs["x"]), 1e-9);
  });
}

TEST(Pipeline, GathersTheSignaturesOfAllStages) {
  on_ranks(2, [](const Communicator& world) {
    const auto make = [](double scale) {
      const Signature scaled{{{.name = "x", .shape = {2}, .shift = {1}, .scale = {scale}}},
                             {{"y", {2}}}};
      return nn::Sequential{nn::Linear(2, 2), nn::Linear(2, 2).with_signature(scaled)}
          .with_signature(scaled);
    };
    const Pipeline pipeline(make(4).as<nn::Sequential>(), Grid(world, 2), {.cuts = {1}});
    const nn::State state = pipeline.gather_state();
    if (!world.is_root()) return;
    const nn::Module whole = make(2);
    whole.load_state(state);
    for (const nn::Module& each : {whole, whole.child("1")})
      EXPECT_EQ(each.signature()->inputs[0].scale.at(0), 4);
  });
}

TEST(Pipeline, ARankHoldsOnlyItsStage) {
  on_ranks(2, [](const Communicator& world) {
    // The first layer has as much arithmetic as the other three.
    const auto make = [] {
      return nn::Sequential{nn::Linear(30, 10), nn::Linear(10, 10), nn::Linear(10, 10),
                            nn::Linear(10, 10)};
    };
    const Pipeline pipeline(make(), Grid(world, 2), {.input = TensorType{{16, 30}}});
    EXPECT_EQ(pipeline.cuts(), std::vector<std::int64_t>{1});
    EXPECT_EQ(pipeline.stage().parameter_count(), world.is_root() ? 310 : 330);
    EXPECT_EQ(pipeline.stage().named_parameters()[0].first,
              world.is_root() ? "0.weight" : "1.weight");
  });
}

TEST(Pipeline, SavesTheFileOfOneProcess) {
  on_ranks(4, [](const Communicator& world) {
    const Scratch scratch;
    nn::Sequential model = language_model();
    model.add(nn::Linear(5, 5));
    model.add(nn::Linear(5, 5));
    model.tie("9.weight", "8.weight");
    save(model, scratch.path("whole"));
    const Grid grid(world, 2);
    save(Pipeline(model, grid, {.cuts = {3}}), scratch.path("cut"));
    const bool is_first = grid.pipeline().is_root();
    const nn::Sequential own(std::vector(model.begin() + (is_first ? 0 : 5),
                                         is_first ? model.begin() + 5 : model.end()));
    save(Pipeline::from_stage(own, grid), scratch.path("by_stage"));
    EXPECT_EQ(scratch.list().size(), world.is_root() ? 3 : 1);
    if (!world.is_root()) return;
    save(load_model(scratch.path("by_stage")), scratch.path("by_stage"));  // Orders the options.
    EXPECT_TRUE(contents(scratch.path("cut")) == contents(scratch.path("whole")));
    EXPECT_TRUE(contents(scratch.path("by_stage")) == contents(scratch.path("whole")));
  });
}

TEST(Pipeline, ReplicasShareBatchNormAndAFrozenStageStays) {
  on_ranks(4, [](const Communicator& world) {
    manual_seed(world.rank());
    const nn::Sequential model{nn::Linear(3, 4), nn::Linear(4, 4), nn::BatchNorm(4),
                               nn::Linear(4, 2)};
    model.to(DType::float64);
    model.freeze("0.*");
    const Grid grid(world, 2);
    const Pipeline pipeline(model, grid, {2, {1}});
    const Tensor before = detach(pipeline.stage().flat_parameters());
    train(pipeline, Dataset(numbers({32, 3}), numbers({32, 2})), optim::Adam(pipeline.parameters()),
          {.batch_size = 16});
    const bool is_frozen = grid.pipeline().is_root();
    EXPECT_EQ(static_cast<bool>(near(pipeline.stage().flat_parameters(), before)), is_frozen);
    const nn::State state = pipeline.stage().state();
    expect_same_state(state, {grid.data().broadcast(state.tensors)}, 0);
    if (!is_frozen) expect_holds(state.tensors["2.num_batches_tracked"], {4});
  });
}

struct Tokenwise : nn::Layer<Tokenwise> {
  Tokenwise() : Layer("tokenwise") {}
  Tensor forward(const Tensor& x) const override {
    return reshape(dropout(flatten(x, 0, 1), 0.5), x.shape());
  }
};

TEST(Pipeline, TheFirstStageLoadsAndDrawsForAll) {
  on_ranks(2, [](const Communicator& world) {
    const auto make = [] {
      manual_seed(1);
      nn::Sequential model{nn::Linear(3, 3), nn::Linear(3, 3), Tokenwise()};
      model.to(DType::float64);
      return model;
    };
    const Dataset generated(8, [](Dataset::Indices indices) {
      const Tensor x = randn({std::ssize(indices), 2, 3}, DType::float64);
      return Batch{{"inputs", x}, {"targets", x}};
    });
    const TrainOptions options{.epochs = 3, .batch_size = 4, .seed = 1};
    const nn::Module reference = make();
    const History expected =
        train(reference, generated, optim::Adam(reference.parameters()), options);

    const Grid grid(world, 2);
    const Pipeline pipeline(make(), grid, {2, {1}});
    if (!world.is_root()) rand({1});
    const dist::Transfer users_own = grid.pipeline().receive_async(1 - world.rank());
    expect_same_history(train(pipeline, generated, optim::Adam(pipeline.parameters()), options),
                        expected, 1e-12);
    grid.pipeline().send(arange(2), 1 - world.rank());
    expect_near(users_own.wait(), arange(2));
  });
}

TEST(Pipeline, BatchNormTracksEachMicroBatchWhateverTheStages) {
  on_ranks(3, [](const Communicator& world) {
    const auto trained = [](const Grid& grid, const std::vector<std::int64_t>& cuts) {
      manual_seed(1);
      const nn::Sequential model{nn::BatchNorm(3), nn::Linear(3, 4), nn::BatchNorm(4),
                                 nn::Linear(4, 2)};
      model.to(DType::float64);
      const Pipeline pipeline(model, grid, {4, cuts});
      // The last batch has too few samples for four parts.
      train(pipeline, Dataset(numbers({21, 3}), numbers({21, 2})),
            optim::SGD(pipeline.parameters()), {.batch_size = 16});
      return pipeline.stage().state();
    };
    const nn::State expected = trained(Grid(Communicator()), {});
    expect_same_state(trained(Grid(world, 3), {1, 3}), expected, 1e-12);
  });
}

TEST(Pipeline, OneStagesInfiniteGradientChangesNoWeight) {
  on_ranks(4, [](const Communicator& world) {
    // The first stage gives zeros, where the square root is finite, and its slope is not.
    const nn::Linear first(1, 1);
    for (const Parameter& each : first.parameters()) each.assign(zeros_like(each));
    const nn::Sequential model{first, nn::Lambda([](const Tensor& x) { return sqrt(x); }),
                               nn::Linear(1, 1)};
    const Pipeline pipeline(model, Grid(world, 2), {.cuts = {2}});
    const Tensor before = detach(pipeline.stage().flat_parameters());
    expect_failure(
        [&] {
          train(pipeline, Dataset(ones({8, 1}), ones({8, 1})), optim::SGD(pipeline.parameters()));
        },
        {"gradient", "step 1"});
    expect_near(pipeline.stage().flat_parameters(), before);
    expect_holds(world.sum(scalar(1)), {4});
  });
}

TEST(Pipeline, AFaultInOneIsRefusedInAll) {
  on_ranks(4, [](const Communicator& world) {
    const Grid grid(world, 2);
    const nn::Sequential odd{nn::Linear(2, world.rank() == 3 ? 3 : 2)};
    expect_failure([&] { Pipeline::from_stage(odd, grid); }, {"rank 1 has", "rank 3 has"});
    const Pipeline pipeline = Pipeline::from_stage({nn::Linear(2, 2)}, grid);
    const Tensor x = ones({world.rank() == 3 ? 5 : 4, 2});
    expect_failure(
        [&] {
          train(pipeline, Dataset(x, x), optim::SGD(pipeline.parameters()), {.local_data = true});
        },
        {"rank 2 has `4 training", "rank 3 has `5 training"});
  });
}

TEST(Pipeline, CutsOnlyWhereTheSamplesComeFirst) {
  on_ranks(2, [](const Communicator& world) {
    const nn::Sequential model{nn::Linear(2, 2), nn::Flatten(0, 1), nn::Linear(2, 50),
                               nn::Linear(50, 2)};
    const Grid grid(world, 2);
    const TensorType input{{4, 3, 2}};
    const Pipeline pipeline(model, grid, {.input = input});
    EXPECT_EQ(pipeline.cuts(), std::vector<std::int64_t>{1});
    expect_failure([&] { Pipeline(model, grid, {0, {3}, input}); }, {"before layer 3", "[12, 50]"});
  });
}

TEST(Pipeline, RefusesAClassWhoseOwnForwardPassItWouldSkip) {
  struct Doubled : nn::Layer<Doubled, nn::Sequential> {
    Doubled() : Layer({nn::Linear(2, 2), nn::Linear(2, 2)}) {}
    Tensor forward(const Tensor& x) const override { return 2 * Sequential::forward(x); }
  };
  on_ranks(2, [](const Communicator& world) {
    const Grid grid(world, 2);
    expect_failure([&] { Pipeline(Doubled(), grid, {.cuts = {1}}); }, {"forward pass of its own"});
  });
}

TEST(Pipeline, RefusesOnEveryRankWhatCannotWork) {
  on_ranks(3, [](const Communicator& world) {
    const Grid grid(world, 3);
    nn::Sequential model = nn::mlp({2, 2, 2, 2}, nn::ReLU());
    const auto refused = [&](const dist::PipelineOptions& options, const std::string& cause) {
      expect_failure([&] { Pipeline(model, grid, options); }, {cause});
    };
    refused({}, "either `cuts`, or an `input`");
    refused({.cuts = {2}}, "3 stages need 2 cuts");
    refused({.cuts = {4, 2}}, "must rise");
    refused({.cuts = {1, 2}}, "leave stage 1 without parameters");
    refused({-1, {2, 4}}, "-1 micro-batches");
    refused({.cuts = {1 + world.rank() % 2, 4}}, "stages differ");

    const Pipeline pipeline(model, grid, {.cuts = {2, 4}});
    const Dataset data(ones({4, 2}), ones({4, 2}));
    expect_failure([&] { train(pipeline, data, optim::LBFGS(pipeline.parameters())); }, {"lbfgs"});
    const TrainOptions options{
        .objective = [](const Batch& batch) { return sum(batch["inputs"]); }};
    expect_failure([&] { train(pipeline, data, optim::SGD(pipeline.parameters()), options); },
                   {"objective"});

    model.tie("4.weight", "0.weight");
    refused({.cuts = {2, 4}}, "'weight' of layer 4 is tied to layer 0");
    refused({.input = TensorType{{1, 2}}}, "do not make 3 stages");

    // Only the last stage sees the targets.
    const Dataset misshapen(ones({4, 2}), ones({4, 3}));
    expect_failure([&] { train(pipeline, misshapen, optim::SGD(pipeline.parameters())); },
                   {"[1, 3]"});
  });
}

}  // namespace
}  // namespace glia::test
