#include "dist/ranks.hpp"
#include "support/scratch.hpp"

#include <cmath>
#include <sstream>

namespace glia::test {
namespace {

using dist::Communicator;
using dist::DataParallel;

nn::Sequential regression_model() {
  manual_seed(1);
  // A bias before batch norm has a gradient of rounding noise, which Adam would blow up.
  nn::Sequential model{nn::Linear(3, 8, {.bias = false}), nn::BatchNorm(8), nn::Tanh(),
                       nn::Dropout(0.25), nn::Linear(8, 2)};
  model.to(DType::float64);
  return model;
}

void expect_same_gradients(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected) {
  expect_near(to_flat(actual), to_flat(expected), 1e-12);
}

TEST(DataParallel, StartsFromTheRootsWeights) {
  on_ranks(3, [](const Communicator& ranks) {
    manual_seed(ranks.rank());
    const nn::Linear model(3, 2);
    const DataParallel together(model, ranks);
    manual_seed(0);
    expect_same_state(model.state(), nn::Linear(3, 2).state(), 0);
  });
}

TEST(DataParallel, RefusesDifferentModelsOnEveryRank) {
  on_ranks(3, [](const Communicator& ranks) {
    const bool is_odd = ranks.rank() == 2;
    expect_failure(
        [&] { DataParallel(nn::Linear(3, is_odd ? 4 : 2), ranks); },
        {"models differ", "rank 0 has `weight: float32 [2, 3]`", "rank 2 has", "[4, 3]"});
    const nn::Module activation = is_odd ? nn::Module(nn::Tanh()) : nn::ReLU();
    expect_failure([&] { DataParallel(nn::mlp({2, 2, 2}, activation), ranks); }, {"relu", "tanh"});

    const nn::Module model = regression_model();
    const DataParallel together(model, ranks);
    const Dataset data(numbers({is_odd ? 5 : 6, 3}), numbers({is_odd ? 5 : 6, 2}));
    const optim::SGD sgd(model.parameters());
    expect_failure([&] { train(model, data, sgd); }, {"local_data", "6 training", "5 training"});
    expect_failure([&] { train(model, data, sgd, {.epochs = 1 + is_odd}); },
                   {"epochs 1", "epochs 2"});
  });
}

TEST(DataParallel, RefusesOtherSamplesOrAnotherSplit) {
  on_ranks(3, [](const Communicator& ranks) {
    const nn::Module model = regression_model();
    const DataParallel together(model, ranks);
    const optim::SGD sgd(model.parameters());
    const Dataset same(numbers({40, 3}), numbers({40, 2}));
    manual_seed(1 + ranks.rank());
    const DataSplit split = random_split(same, 0.25);
    expect_failure([&] { train(model, split.training, sgd); },
                   {"rank 1: its training samples differ", "random split"});
    expect_failure([&] { train(model, same, sgd, {.validation = split.validation}); },
                   {"validation samples differ"});
    const Dataset own(numbers({40, 3}), numbers({40, 2}, ranks.rank() == 2 ? 5 : 1));
    expect_failure([&] { train(model, own.map(std::identity()), sgd); },
                   {"rank 2", "'targets'", "local_data"});

    // Noise is no difference, wherever it comes from.
    for (const Generator& generator : {default_generator(), Generator(ranks.rank())}) {
      const auto add_noise = [&](Batch batch) {
        batch.set("inputs",
                  batch["inputs"] + generator.normal(batch["inputs"].shape(), DType::float64));
        return batch;
      };
      EXPECT_EQ(train(model, same.map(add_noise), sgd).batch_losses.size(), 2);
    }
  });
}

TEST(DataParallel, UnevenAndEmptyRanksGiveTheOneProcessGradient) {
  on_ranks(3, [](const Communicator& ranks) {
    const Tensor x = numbers({1010, 3}), y = numbers({1010, 2}, 2);
    const Shape sizes{1000, 10, 0};
    const auto pass = [](const nn::Module& model, const Tensor& inputs, const Tensor& targets) {
      const Tensor decay = sum(square(model.parameter("4.weight")));
      const Tensor loss = sqrt(mse_loss(model(inputs), targets)) + 0.1 * decay;
      return std::pair(loss, grad(loss, model.parameters()));
    };
    const nn::Module reference = regression_model();
    const auto [loss, gradients] = pass(reference, x, y);
    for (const bool compiled : {false, true}) {
      const nn::Module model = regression_model();
      const DataParallel together(model, ranks);
      const auto own = [&] {
        return pass(model, own_rows(x, sizes, ranks), own_rows(y, sizes, ranks));
      };
      const auto [all_loss, all_gradients] = compiled ? compile(own)() : own();
      expect_near(all_loss, loss, 1e-12);
      expect_same_gradients(all_gradients, gradients);
      expect_same_state(model.state(), reference.state(), 1e-12);
    }
  });
}

TEST(DataParallel, EachLossTermHasItsOwnCount) {
  on_ranks(3, [](const Communicator& ranks) {
    manual_seed(1);
    const nn::Module model = nn::mlp({3, 8, 1}, nn::Tanh());
    model.to(DType::float64);
    const Parameter offset(numbers({}));  // Only structure 0 uses it.
    std::vector<Parameter> parameters = model.parameters();
    parameters.push_back(offset);
    const Shape atoms{7, 2, 0};
    const auto gradients_of = [&](const std::vector<int>& structures) {
      nn::LossTerm energies{scalar(0, DType::float64), scalar(0, DType::float64)},
          forces = energies;
      for (const int i : structures) {
        const Tensor positions = watch(numbers({atoms[i], 3}, i));
        const Tensor energy = i == 0 ? sum(model(positions)) + offset : sum(model(positions));
        energies = {energies.sum + square(energy - 1), energies.count + 1};
        if (i == 1) continue;  // No forces are known, so this rank's term is a constant.
        forces = {forces.sum + sum(square(grad(energy, positions) - 1)),
                  forces.count + 3 * atoms[i]};
      }
      return grad(nn::total_loss({{1, energies}, {10, forces}}), parameters);
    };
    const std::vector<Tensor> expected = gradients_of({0, 1});
    const DataParallel together(model, ranks);
    const auto own = [&] {
      return gradients_of(ranks.rank() < 2 ? std::vector{ranks.rank()} : std::vector<int>());
    };
    expect_same_gradients(own(), expected);
    expect_same_gradients(compile(own)(), expected);
  });
}

TEST(DataParallel, APlanKnowsWhetherItIsAlone) {
  on_ranks(2, [](const Communicator& ranks) {
    const auto loss = compile([](const Tensor& x) { return mse_loss(x, zeros_like(x)); });
    const Tensor own = full({1}, 2 * ranks.rank());
    const DataParallel together(nn::Linear(1, 1), ranks);
    expect_holds(loss(own), {2});
    const dist::Alone alone;
    if (ranks.is_root()) expect_holds(loss(own), {0});
  });
}

TEST(DataParallel, GradientsTravelInBucketsDuringTheBackwardPass) {
  on_ranks(2, [](const Communicator& ranks) {
    const nn::Module model = nn::mlp({300, 300, 300, 300, 300, 300, 300, 300}, nn::ReLU());
    const optim::Adam adam(model.parameters());
    const DataParallel together(model, ranks);
    const PlanReport plan = compile([&](const Tensor& x) {
                              adam.step(grad(mse_loss(model(x), x), model.parameters()));
                            }).build(placeholder({{8, 300}}));
    std::string order;
    for (const KernelReport& kernel : plan.kernels) {
      if (kernel.name.starts_with("matmul")) order += order.ends_with('m') ? "" : "m";
      if (kernel.name == "collective") order += 'S';
      if (kernel.name == "wait") order += 'W';
    }
    // Products, starts and waits. The first transfers are those of the loss and its checks.
    EXPECT_EQ(order, "mSWSSWWmSmSmSWWW");
  });
}

struct Trial {
  std::function<nn::Module()> make_model;
  Dataset data;
  Config optimizer = {{"type", "adam"}, {"lr", 0.01}};
  std::function<TrainOptions(const nn::Module&)> make_options;
  bool shards = false;
};

void expect_as_one_process(const Trial& run, const Communicator& ranks) {
  const auto train_on = [&](const Communicator& some) {
    const nn::Module model = run.make_model();
    const optim::Optimizer optimizer = optim::make_optimizer(run.optimizer, model.parameters());
    if (run.shards) optimizer.shard(some);
    const DataParallel together(model, some);
    History history = train(model, run.data, optimizer, run.make_options(model));
    return std::pair(model.state(), history);
  };
  const auto [expected, expected_history] = train_on(Communicator());
  const auto [state, history] = train_on(ranks);
  expect_same_state(state, expected, 1e-9);
  expect_same_history(history, expected_history, 1e-9);
}

Trial regression(TrainOptions options) {
  options.validation = Dataset(numbers({11, 3}, 3), numbers({11, 2}, 4));
  options.metrics = [](const Tensor& a, const Tensor& b) {
    return TensorMap{
        {"bias", mean(a - b, 0)}, {"rmse", sqrt(mse_loss(a, b))}, {"worst", max(abs(a - b))}};
  };
  return {.make_model = regression_model,
          .data = Dataset(numbers({47, 3}), numbers({47, 2}, 2)),
          .make_options = [=](const nn::Module&) { return options; }};
}

TEST(DataParallel, TrainsAsOneProcessDoes) {
  for (const int count : {2, 3, 4}) {
    on_ranks(count, [](const Communicator& ranks) {
      // The last batches of 2 and 1 samples leave ranks empty.
      expect_as_one_process(regression({.epochs = 4, .batch_size = 5, .clip_norm = 0.5}), ranks);
      expect_as_one_process(regression({.epochs = 2, .batch_size = 9, .accumulate = 2}), ranks);
      expect_as_one_process(regression({.epochs = 2, .batch_size = 23, .compile = false}), ranks);
      expect_as_one_process(
          regression(
              {.epochs = 50, .batch_size = 10, .callbacks = {early_stopping(1), keep_best()}}),
          ranks);
    });
  }
}

nn::Module two_heads() {
  constexpr auto standard = Signature::Normalization::standard;
  manual_seed(1);
  const nn::Sequential network{nn::Linear(3, 4), nn::Dropout(0.25),
                               nn::Branches{nn::Linear(4, 2), nn::Linear(4, 1)}};
  network.to(DType::float64);
  return network.with_signature({.inputs = {{"x", {3}, standard}},
                                 .outputs = {{"wind", {2}, standard}, {"rain", {}, standard}},
                                 .missing = Signature::Missing::mask});
}

Batch weather(std::int64_t samples) {
  const Tensor rain = numbers({samples}, 3);
  return {{"x", 100 + 9 * numbers({samples, 3})},
          {"wind", 20 * numbers({samples, 2}, 2)},
          {"rain", where(rain > 0, rain, NAN)}};
}

TEST(DataParallel, FitsASignatureAndCountsEachOutputAsOneProcessDoes) {
  on_ranks(3, [](const Communicator& ranks) {
    const auto options = [](const nn::Module&) {
      return TrainOptions{
          .epochs = 2, .batch_size = 5, .validation = Dataset(weather(11)), .accumulate = 2};
    };
    expect_as_one_process(
        {.make_model = two_heads, .data = Dataset(weather(47)), .make_options = options}, ranks);
  });
}

TEST(DataParallel, FitsASignatureToTheSamplesOfAllRanks) {
  on_ranks(3, [](const Communicator& ranks) {
    const Batch all = weather(20);
    const auto fitted = [&](const Shape& sizes, const Communicator& some, bool names_ranks) {
      Batch own;
      for (const auto& [name, values] : all)
        own.set(name, sizes.empty() ? values : own_rows(values, sizes, some));
      const nn::Module model = two_heads();
      const DataParallel together(model, names_ranks ? Communicator() : some);
      fit_signature(model, Dataset(own), names_ranks ? some : Communicator());
      return concat({tensor(model.signature()->inputs[0].scale),
                     tensor(model.signature()->outputs[1].shift)});
    };
    const Tensor expected = fitted({}, {}, false);
    for (const Shape& sizes : {Shape(), Shape{13, 0, 7}, Shape{6, 7, 7}}) {
      for (const bool names_ranks : {false, true})
        expect_near(fitted(sizes, ranks, names_ranks), expected, 1e-9);
    }
  });
}

TEST(DataParallel, TrainersOnUnevenSharesStepAsOneDoes) {
  on_ranks(3, [](const Communicator& ranks) {
    const Batch all = weather(20);
    Batch own;
    for (const auto& [name, values] : all) own.set(name, own_rows(values, {13, 0, 7}, ranks));
    Trainer alone(two_heads()), trainer(two_heads());
    if (ranks.rank() == 1) trainer.step(weather(9));
    trainer.distribute(ranks);
    expect_failure(
        [&] {
          trainer.step(ranks.rank() == 2 ? Batch{{"x", own["x"]}} : own);
        },
        {"rank 2: the target 'wind' is missing"});
    for (int step = 0; step < 3; ++step)
      EXPECT_NEAR(trainer.step(own).loss, alone.step(all).loss, 1e-12);
    expect_same_state(trainer.model().state(), alone.model().state(), 1e-9);
    EXPECT_EQ(trainer.model().signature()->inputs[0].max, alone.model().signature()->inputs[0].max);

    const Tensor halved = detach(alone.model().flat_parameters()) / 2;
    if (ranks.is_root()) trainer.set_parameters(halved);
    expect_failure([&] { trainer.step(own); }, {"`set_parameters`"});
    for (Trainer* each : {&trainer, &alone}) each->set_parameters(halved);
    EXPECT_NEAR(trainer.step(own).loss, alone.step(all).loss, 1e-9);

    const DataParallel together(alone.model(), ranks);
    expect_failure([&] { alone.step(all); }, {"`distribute`"});
  });
}

TEST(DataParallel, ATrainerTakesAnOptimizerThatIsShardedBeforeItHasItsRanks) {
  on_ranks(3, [](const Communicator& ranks) {
    const Batch all = weather(20);
    Batch own;
    for (const auto& [name, values] : all) own.set(name, own_rows(values, {13, 0, 7}, ranks));
    const nn::Module model = two_heads();
    const optim::Adam adam(model.parameters());
    adam.shard(ranks);
    Trainer trainer(model, adam), alone(two_heads());
    trainer.distribute(ranks);
    for (int step = 0; step < 3; ++step)
      EXPECT_NEAR(trainer.step(own).loss, alone.step(all).loss, 1e-12);
  });
}

TEST(DataParallel, EachRankResumesWithItsOwnValuesOutsideTheModel) {
  on_ranks(3, [](const Communicator& ranks) {
    // Only the root touches the file.
    const Scratch scratch;
    const auto run = [&](const Communicator& group, std::int64_t epochs, double rise) {
      const nn::Module model = regression_model();
      const Buffer factor(ones({}, DType::float64));
      const auto objective = [&](const Batch& batch) {
        return mse_loss(factor * model(batch["inputs"]), batch["targets"]);
      };
      const Callback ramp{.on_epoch = [&](Progress&) { factor.assign(factor + rise); }};
      const DataParallel together(model, group);
      train(model, Dataset(numbers({12, 3}), numbers({12, 2})), optim::SGD(model.parameters()),
            {.epochs = epochs,
             .objective = objective,
             .callbacks = {ramp},
             .checkpoint = {.path = scratch.path("checkpoint"), .resume = true}});
      return factor.value();
    };
    const auto is_refused_alone = [&] { return fails([&] { run({}, 5, 1); }, {"each of 3"}); };
    run(ranks, 1, 1);
    if (ranks.is_root()) expect_holds(run({}, 2, 1), {3});
    expect_holds(run(ranks, 3, ranks.rank()), {3.0 + ranks.rank()});
    expect_holds(run(ranks, 4, 0), {3.0 + ranks.rank()});
    if (ranks.is_root()) {
      EXPECT_TRUE(is_refused_alone());
    }
  });
}

TEST(DataParallel, LbfgsAndBroydenAgree) {
  on_ranks(3, [](const Communicator& ranks) {
    Trial run = regression({.epochs = 2, .batch_size = 25, .accumulate = 2});
    for (const char* type : {"lbfgs", "broyden"}) {
      run.optimizer = {{"type", type}, {"max_iter", 4}};
      expect_as_one_process(run, ranks);
    }
  });
}

TEST(DataParallel, AnObjectiveMayMixLossesMeansAndNoise) {
  on_ranks(4, [](const Communicator& ranks) {
    Trial run = regression({});
    run.make_options = [validation = run.data](const nn::Module& model) {
      const auto objective = [=](const Batch& batch) {
        const Tensor y =
            model(batch["inputs"] + 0.1 * randn(batch["inputs"].shape(), DType::float64));
        return l1_loss(y, batch["targets"], {.mask = batch["targets"] > 0}) + mean(square(y));
      };
      return TrainOptions{.epochs = 2,
                          .batch_size = 9,
                          .objective = objective,
                          .validation = validation,
                          .accumulate = 2};
    };
    expect_as_one_process(run, ranks);
  });
}

TEST(DataParallel, AnEmptyShareSpoilsNoGradientMetricOrNoise) {
  on_ranks(3, [](const Communicator& ranks) {
    Trial run = regression({});
    const Dataset plain = run.data;
    run.data = Dataset(plain.size(), [=](Dataset::Indices indices) {
      Batch batch = plain.batch(indices);
      batch.set("inputs", batch["inputs"] + randn(batch["inputs"].shape(), DType::float64));
      return batch;
    });
    run.make_options = [=](const nn::Module& model) {
      const auto objective = [=](const Batch& batch) {
        const Tensor s = sum(model.parameter("4.bias"));
        return mean(square(model(batch["inputs"]) - batch["targets"])) * exp(-s) + s;
      };
      const auto metrics = [](const Tensor& a, const Tensor& b) {
        return TensorMap{{"worst", mean(max(reshape(a - b, {a.size(0), -1}), 1))}};
      };
      return TrainOptions{.epochs = 2,
                          .batch_size = 9,
                          .objective = objective,
                          .validation = plain,
                          .metrics = metrics};
    };
    expect_as_one_process(run, ranks);
  });
}

TEST(DataParallel, RefusesOptimizersThatWouldDriftApart) {
  on_ranks(2, [](const Communicator& ranks) {
    const nn::Module model = regression_model();
    const Dataset data = regression({}).data;
    const DataParallel together(model, ranks);
    const optim::Adam adam(model.parameters());
    expect_failure(
        [&] { train(model, data, adam, {.schedule = optim::Schedule::cosine(9 + ranks.rank())}); },
        {"learning rates differ", "after step 2"});
    if (ranks.is_root()) adam.shard(ranks);
    expect_failure([&] { train(model, data, adam); }, {"2 shards", "1 shards"});
    const dist::Alone alone;
    if (ranks.is_root())
      expect_failure([&] { train(model, data, adam); }, {"only over the data-parallel"});
  });
}

TEST(DataParallel, SequenceModelsDrawTheSameDropout) {
  on_ranks(3, [](const Communicator& ranks) {
    const auto make_model = [] {
      manual_seed(1);
      nn::Sequential model{nn::Embedding(5, 4), nn::DecoderBlock(4, 2, 0.2),
                           nn::GRU(4, 5, {.num_layers = 2, .dropout = 0.3})};
      model.to(DType::float64);
      return model;
    };
    const Tensor tokens = Generator(1).integers(0, 5, {7, 4});
    TrainOptions options{
        .epochs = 2, .batch_size = 5, .loss = nn::Loss::cross_entropy({.dim = -1})};
    expect_as_one_process({make_model,
                           Dataset(tokens, flip(tokens, 1)),
                           {{"type", "sgd"}, {"lr", 0.5}},
                           [&](const nn::Module&) { return options; }},
                          ranks);
  });
}

TEST(DataParallel, AShardedOptimizerKeepsItsShareAndAgrees) {
  on_ranks(3, [](const Communicator& ranks) {
    Trial run = regression({.epochs = 3, .batch_size = 10, .clip_norm = 0.5});
    run.shards = true;
    run.make_model = [] {
      nn::Module model = regression_model();
      model.freeze("1.weight");
      return model;
    };
    expect_as_one_process(run, ranks);

    const optim::Adagrad adagrad(nn::Linear(9, 3).parameters());
    adagrad.shard(ranks);
    EXPECT_EQ(adagrad.cell("0.sum").numel() + adagrad.cell("1.sum").numel(), 10);
    expect_failure([&] { optim::LBFGS(adagrad.parameters()).shard(ranks); }, {"cannot be sharded"});
  });
}

TEST(DataParallel, LocalDataAreAllUsedOnceInAnEpoch) {
  on_ranks(3, [](const Communicator& ranks) {
    const Tensor x = numbers({1010, 3}), y = numbers({1010, 2}, 2);
    const Shape sizes{10, 0, 1000};
    const Dataset own(own_rows(x, sizes, ranks), own_rows(y, sizes, ranks));
    const nn::Module reference = regression_model();
    TrainOptions options{
        .epochs = 3, .batch_size = 1010, .validation = Dataset(x, y), .shuffle = false};
    const History expected =
        train(reference, Dataset(x, y), optim::Adam(reference.parameters()), options);

    const nn::Module model = regression_model();
    const DataParallel together(model, ranks);
    options.validation = own;
    options.local_data = true;
    expect_same_history(train(model, own, optim::Adam(model.parameters()), options), expected,
                        1e-12);
    expect_same_state(model.state(), reference.state(), 1e-12);

    std::vector<std::int64_t> seen;
    const Dataset watched(own.size(), [&](Dataset::Indices indices) {
      seen.insert(seen.end(), indices.begin(), indices.end());
      return own.batch(indices);
    });
    const History history = train(model, watched, optim::Adam(model.parameters()),
                                  {.batch_size = 64, .local_data = true});
    EXPECT_EQ(history.batch_losses.size(), 16);
    EXPECT_EQ(history.timing.samples, 1010);
    std::ranges::sort(seen);
    // Sample 0 also shows the shapes of each empty share.
    if (ranks.is_root()) seen.erase(seen.begin(), seen.begin() + 6);
    EXPECT_EQ(seen, arange(own.size()).to_vector<std::int64_t>());
  });
}

TEST(DataParallel, EachRankLoadsItsShareOnlyTheRootLogsAndAnyCanStop) {
  on_ranks(2, [](const Communicator& ranks) {
    const nn::Module model = regression_model();
    const Dataset all = regression({}).data;
    std::int64_t loaded = 0;
    const Dataset counted(all.size(), [&](Dataset::Indices indices) {
      loaded += std::ssize(indices);
      return all.batch(indices);
    });
    std::ostringstream log;
    TrainOptions options{.epochs = 9, .batch_size = 10, .callbacks = {log_epochs(log)}};
    if (!ranks.is_root()) {
      options.callbacks.push_back({.on_step = [](Progress& at) { at.stop = at.step == 3; }});
    }
    const DataParallel together(model, ranks);
    const History history = train(model, counted, optim::Adam(model.parameters()), options);
    EXPECT_EQ(history.batch_losses.size(), 3);
    EXPECT_EQ(loaded, 15 + 11);  // The ranks first compare a few samples.
    EXPECT_GT(history.timing.communication, 0);
    EXPECT_EQ(log.str().empty(), !ranks.is_root());
  });
}

TEST(Failures, OfOneRankAreThrownOnAll) {
  on_ranks(4, [](const Communicator& ranks) {
    const nn::Module model = regression_model();
    const DataParallel together(model, ranks);
    const Callback trip{.on_step = [](Progress& at) {
      if (at.ranks.rank() == 2 && at.step == 2) throw InputError("the disk is gone");
    }};
    expect_failure(
        [&] {
          train(model, regression({}).data, optim::Adam(model.parameters()),
                {.batch_size = 8, .callbacks = {trip}});
        },
        {ranks.rank() == 2 ? "the disk is gone" : "rank 2: the disk is gone"});
    expect_failure([&] { ranks.barrier(); }, {"rank 2: the disk is gone"});
  });
  on_ranks(3, [](const Communicator& ranks) {
    const nn::Embedding model(4, 2);
    const optim::SGD sgd(model.parameters());
    const DataParallel together(model, ranks);
    const auto step =
        compile([&](const Tensor& x) { sgd.step(grad(mean(model(x)), model.parameters())); });
    const nn::State shared = model.state();
    expect_failure([&] { step(tensor<std::int64_t>({ranks.rank() == 1 ? 99 : 0})); }, {"99"});
    expect_same_state(model.state(), shared, 0);
  });
  on_ranks(2, [](const Communicator& ranks) {
    const auto mismatch = [&] {
      if (ranks.is_root()) ranks.send(zeros({2}), 1);
      if (!ranks.is_root()) ranks.receive_async(0, {.type = TensorType{{3}}}).wait();
      ranks.barrier();
    };
    expect_failure(mismatch, {"rank 0 sent float32 [2], not float32 [3]"});
  });
}

TEST(Failures, OfAllRanksLeaveThemInStep) {
  on_ranks(3, [](const Communicator& ranks) {
    const nn::Module model = regression_model();
    const DataParallel together(model, ranks);
    const Dataset spoilt(numbers({6, 3}),
                         log(unsqueeze(arange(6, DType::float64), 1) * ones({2}, DType::float64)));
    expect_failure([&] { train(model, spoilt, optim::SGD(model.parameters())); },
                   {"infinite at step 1"});
    expect_holds(ranks.sum(scalar(1)), {3});

    // A share may be as long as any axis that the loss has on its way.
    const nn::Module plain = nn::Linear(2, 1);
    const Tensor x = update_slice(ones({18, 2}), 0, 1, full({2}, NAN));
    for (const std::int64_t batch_size : {6, 9, 12, 15, 18}) {
      expect_failure(
          [&] {
            train(plain, Dataset(x, ones({18, 1})), optim::SGD(plain.parameters()),
                  {.batch_size = batch_size, .shuffle = false});
          },
          {"for sample 1 "});
    }
  });
}

}  // namespace
}  // namespace glia::test
