#include "support/expect.hpp"
#include "support/scratch.hpp"

#include <glia/glia.hpp>

#include <algorithm>
#include <cmath>
#include <sstream>
#include <thread>

namespace glia::test {
namespace {

using Indices = std::vector<std::int64_t>;

/// A float64 line through 10 samples, a count that the batch sizes below do not divide.
class Train : public ::testing::Test {
 protected:
  Train() {
    manual_seed(1);
    model = nn::Linear(3, 1);
    model.to(DType::float64);
    twin = model.clone();
  }

  /// Records what the loop asks for.
  Dataset watched(std::vector<Indices>& batches) const {
    return {data.size(), [this, &batches](Dataset::Indices indices) {
              batches.emplace_back(indices.begin(), indices.end());
              return data.batch(indices);
            }};
  }

  static optim::SGD sgd(const nn::Module& trained, double lr = 0.1) {
    return optim::SGD(trained.parameters(), {.lr = lr});
  }

  ::testing::AssertionResult twins_agree() const {
    return near(model.flat_parameters(), twin.flat_parameters(), 1e-12);
  }

  Tensor x = Generator(2).normal({10, 3}, DType::float64);
  Tensor y = sum(x * tensor({1.0, -2.0, 3.0}), 1, true) + 0.5;
  Dataset data{x, y};
  nn::Module model;
  nn::Module twin;
};

TEST_F(Train, TakesTheStepsOfAHandWrittenLoop) {
  std::vector<Indices> batches;
  const History history =
      train(model, watched(batches), sgd(model), {.epochs = 2, .batch_size = 4});

  ASSERT_EQ(history.batch_losses.size(), 6);
  const optim::SGD by_hand = sgd(twin);
  for (std::size_t step = 0; step < batches.size(); ++step) {
    const Batch batch = data.batch(batches[step]);
    const Tensor loss = mse_loss(twin(batch["inputs"]), batch["targets"]);
    EXPECT_NEAR(history.batch_losses[step], loss.item<double>(), 1e-12);
    by_hand.step(grad(loss, twin.parameters()));
  }
  EXPECT_TRUE(twins_agree());
  const std::vector<double>& losses = history.batch_losses;
  EXPECT_NEAR(history.epochs[1].train_loss, (4 * losses[3] + 4 * losses[4] + 2 * losses[5]) / 10,
              1e-12);
  EXPECT_EQ(history.timing.samples, 20);
  EXPECT_GE(history.timing.flops, 20 * 2 * 3 * 2);
}

TEST_F(Train, UsesEverySampleInANewOrderEachEpoch) {
  const auto orders = [&](const TrainOptions& options) {
    std::vector<Indices> batches;
    train(model, watched(batches), sgd(model), options);
    return batches;
  };
  const Indices in_order = arange(10).to_vector<std::int64_t>();
  const std::vector<Indices> epochs = orders({.epochs = 2, .seed = 5});
  EXPECT_TRUE(std::ranges::is_permutation(epochs.at(0), in_order));
  EXPECT_TRUE(std::ranges::is_permutation(epochs.at(1), in_order));
  EXPECT_NE(epochs[0], epochs[1]);
  EXPECT_EQ(orders({.epochs = 2, .seed = 5}), epochs);
  EXPECT_NE(orders({.epochs = 2, .seed = 6}), epochs);
  EXPECT_NE(orders({}), orders({}));
  EXPECT_EQ(orders({.shuffle = false}), std::vector<Indices>{in_order});
}

TEST_F(Train, EndsAtTheFirstLimit) {
  const History history = train(model, data, sgd(model), {.steps = 7, .batch_size = 4});
  EXPECT_EQ(history.batch_losses.size(), 7);
  EXPECT_EQ(history.epochs.size(), 3);
  EXPECT_EQ(run_length(model, data, {.epochs = 2, .steps = 7, .batch_size = 4}).total_steps, 6);
  EXPECT_EQ(run_length(model, data, {.batch_size = 4, .accumulate = 2}).steps_per_epoch, 2);
}

TEST_F(Train, AccumulatedBatchesActAsOne) {
  train(model, data, sgd(model), {.epochs = 2, .batch_size = 3, .accumulate = 2, .seed = 1});
  train(twin, data, sgd(twin), {.epochs = 2, .batch_size = 6, .seed = 1, .compile = false});
  EXPECT_TRUE(twins_agree());
}

TEST_F(Train, WeightsAndMasksCountAcrossBatches) {
  const Tensor weights = linspace(1, 10, 10, DType::float64);
  const Tensor mask = arange(10) > 3;
  const Dataset weighted(
      {{"inputs", x}, {"targets", y}, {"sample_weight", weights}, {"mask", mask}});
  const History history =
      train(model, weighted, sgd(model), {.batch_size = 4, .accumulate = 3, .shuffle = false});
  const Tensor loss = mse_loss(twin(x), y, {.sample_weight = weights, .mask = mask});
  sgd(twin).step(grad(loss, twin.parameters()));
  EXPECT_NEAR(history.epochs[0].train_loss, loss.item<double>(), 1e-12);
  EXPECT_TRUE(twins_agree());
}

TEST_F(Train, ClipsAndFollowsASchedule) {
  train(model, data, sgd(model, 1), {.schedule = optim::Schedule::warmup(4), .clip_norm = 0.01});
  EXPECT_NEAR(norm(model.flat_parameters() - twin.flat_parameters()).item<double>(), 0.0025, 1e-8);
}

TEST_F(Train, LbfgsSolvesTheWholeDataSetInParts) {
  const optim::LBFGS lbfgs(model.parameters(), {.tolerance_change = 1e-16});
  const History history =
      train(model, data, lbfgs, {.epochs = 2, .batch_size = 4, .accumulate = 3});
  EXPECT_NEAR(history.batch_losses.at(0), mse_loss(twin(x), y).item<double>(), 1e-12);
  EXPECT_TRUE(holds(model.flat_parameters(), {1, -2, 3, 0.5}, 1e-6));
  EXPECT_TRUE(fails([&] { train(model, data, lbfgs, {.clip_norm = 1}); }, {"lbfgs", "clip_norm"}));
}

TEST_F(Train, ValidatesInEvaluationModeWithMetrics) {
  const nn::Sequential noisy{nn::Dropout(0.5), model};
  noisy.eval();
  const auto mean_error = [](const Tensor& prediction, const Tensor& target) {
    return TensorMap{{"mae", l1_loss(prediction, target)}};
  };
  const History history = train(noisy, data, sgd(model, 0),
                                {.batch_size = 4, .validation = data, .metrics = mean_error});
  const double loss = mse_loss(model(x), y).item<double>();
  const EpochResult& epoch = history.epochs.at(0);
  EXPECT_NEAR(epoch.val_loss.value_or(0), loss, 1e-12);
  EXPECT_GT(std::abs(epoch.train_loss - loss), 1e-3);
  EXPECT_TRUE(near(epoch.metrics["mae"], l1_loss(model(x), y), 1e-12));
  EXPECT_FALSE(noisy.training());
}

TEST(Metrics, SeeOnlyTheTargetsThatCount) {
  const Tensor x = randn({9, 3}, DType::float64), y = randn({9, 2}, DType::float64);
  const nn::Module bare = nn::Linear(3, 2);
  bare.to(DType::float64);
  const auto metrics = [](const Tensor& a, const Tensor& b) {
    return TensorMap{{"mse", mse_loss(a, b)}};
  };
  for (const nn::Module& model : {bare, bare.with_signature({{{"a", {3}}}, {{"b", {2}}}})}) {
    for (const Tensor& mask : {reshape(arange(9) < 5, {9, 1}), y > 0}) {
      const Dataset data(
          TensorMap{{"inputs", x}, {"targets", where(mask, y, -999)}, {"mask", mask}});
      const History history = train(model, data, optim::SGD(model.parameters(), {.lr = 0}),
                                    {.batch_size = 4, .validation = data, .metrics = metrics});
      EXPECT_TRUE(
          near(history.epochs[0].metrics["mse"], mse_loss(bare(x), y, {.mask = mask}), 1e-12));
    }
  }

  // Each of the 3 positions of a sample has 2 classes, and some have no label.
  const Tensor sequences = randn({9, 3, 3}, DType::float64);
  const Tensor labels = where(x > 0, (x > 1).to(DType::int64), -100);
  const auto entropy = [](const Tensor& a, const Tensor& b) {
    return TensorMap{{"entropy", cross_entropy(a, b, {.dim = -1})}};
  };
  Trainer trainer(bare, {.loss = nn::Loss::cross_entropy({.dim = -1}), .metrics = entropy});
  const StepResult result = trainer.evaluate({{"inputs", sequences}, {"targets", labels}});
  EXPECT_NEAR(result.metrics["entropy"].item<double>(), result.loss, 1e-12);
}

TEST(Objective, WeighsEachLossByItsOwnCountOverBatches) {
  const Tensor x = randn({20, 3}, DType::float64), y = randn({20, 1}, DType::float64);
  const Dataset data(TensorMap{{"x", x}, {"y", y}, {"mask", arange(20) < 7}});
  const auto run = [&](std::int64_t batch_size, bool compiles) {
    manual_seed(1);
    const nn::Module model = nn::Linear(3, 1);
    model.to(DType::float64);
    const auto objective = [&](const Batch& batch) {
      const Tensor u = model(batch["x"]), s = sum(model.parameter("bias"));
      return TensorMap{{"fit", exp(-s) * mse_loss(u, batch["y"], {.mask = batch["mask"]}) + s +
                                   2 * l1_loss(u, batch["y"], {.mask = batch["y"] > 0})},
                       {"size", mean(square(u))}};
    };
    TrainOptions options{.batch_size = batch_size, .objective = objective, .validation = data};
    options.accumulate = 4;
    options.compile = compiles;
    const History history =
        train(model, data, optim::SGD(model.parameters(), {.lr = 0.1}), options);
    return concat({detach(model.flat_parameters()),
                   tensor({history.batch_losses[0], history.epochs[0].val_loss.value_or(0)})});
  };
  for (const bool compiles : {false, true})
    EXPECT_TRUE(near(run(6, compiles), run(20, true), 1e-12));
}

TEST_F(Train, CountingAnObjectivesLossesRepeatsNoneOfItsEffects) {
  for (const int way : {0, 1, 2}) {
    const Buffer seen(scalar(0, DType::int64));
    std::int64_t calls = 0;
    const auto count_call = [&](const std::vector<Tensor>&) {
      return ++calls, std::vector<Tensor>();
    };
    const auto objective = [&](const Batch& batch) {
      seen.assign(seen + batch["inputs"].size(0));
      if (way > 0) host_call(count_call, {}, {});
      return mse_loss(model(batch["inputs"]), batch["targets"]);
    };
    train(model, data, sgd(model, 0),
          {.batch_size = 1, .objective = objective, .accumulate = 2, .compile = way < 2});
    EXPECT_EQ(seen.value().item<std::int64_t>(), data.size());
    EXPECT_EQ(calls, way > 0 ? data.size() : 0);
  }
}

TEST_F(Train, AnObjectiveMayTakeGradientsInValidationToo) {
  const auto slope_error = [&](const Batch& batch) {
    const Tensor points = watch(batch["points"]);
    return mean(square(grad(sum(model(points)), points) - 2));
  };
  const Dataset points(TensorMap{{"points", x}});
  const History history = train(model, points, sgd(model, 1),
                                {.epochs = 30, .objective = slope_error, .validation = points});
  EXPECT_TRUE(holds(model.parameter("weight"), {2, 2, 2}, 1e-9));
  EXPECT_LT(history.epochs.back().val_loss.value_or(1), 1e-18);
}

TEST_F(Train, NamedTermsTrainAsTheirSumAndAreLoggedApart) {
  const auto terms_of = [](const nn::Module& trained, const Batch& batch) {
    return TensorMap{{"fit", mse_loss(trained(batch["inputs"]), batch["targets"])},
                     {"decay", 0.1 * sum(square(trained.parameter("weight")))}};
  };
  const auto total = [&](const Batch& batch) {
    const TensorMap terms = terms_of(twin, batch);
    return terms["fit"] + terms["decay"];
  };
  std::ostringstream log;
  const History history =
      train(model, data, sgd(model),
            {.batch_size = 4,
             .objective = [&](const Batch& batch) { return terms_of(model, batch); },
             .validation = data,
             .seed = 1,
             .callbacks = {log_epochs(log)}});
  const History plain =
      train(twin, data, sgd(twin), {.batch_size = 4, .objective = total, .seed = 1});
  EXPECT_TRUE(twins_agree());
  const EpochResult& epoch = history.epochs.at(0);
  EXPECT_NEAR(epoch.train_loss, plain.epochs.at(0).train_loss, 1e-12);
  EXPECT_TRUE(holds(epoch.metrics["train_loss.fit"] + epoch.metrics["train_loss.decay"],
                    {epoch.train_loss}, 1e-12));
  EXPECT_TRUE(near(epoch.metrics["val_loss.fit"], mse_loss(model(x), y), 1e-12));
  EXPECT_NE(log.str().find("val_loss.decay "), std::string::npos) << log.str();
  EXPECT_TRUE(plain.epochs[0].metrics.empty());
}

TEST_F(Train, RefusesTermsThatChangeOrAreNotNumbers) {
  const auto changing = [&](const Batch& batch) {
    return TensorMap{
        {batch["inputs"].size(0) == 4 ? "full" : "short", mean(model(batch["inputs"]))}};
  };
  EXPECT_TRUE(
      fails([&] { train(model, data, sgd(model), {.batch_size = 4, .objective = changing}); },
            {"were 'full'", "now 'short'"}));
  const auto each = [&](const Batch& batch) { return TensorMap{{"each", model(batch["inputs"])}}; };
  EXPECT_TRUE(
      fails([&] { train(model, data, sgd(model), {.objective = each}); }, {"'each'", "[10, 1]"}));
}

TEST_F(Train, FitsASignatureAndThenOnlyWidensIt) {
  const TensorMap inputs{{"x", 1e3 + 50 * x}}, targets{{"y", 1e-6 * y}};
  const Dataset named(TensorMap{{"y", targets["y"]}, {"x", inputs["x"]}});
  const nn::Module law =
      model.with_signature(Signature::of(inputs, targets, Signature::Normalization::standard));
  const auto mean_target = [](const Tensor&, const Tensor& target) {
    return TensorMap{{"y", 1e6 * mean(target)}};
  };
  const History history =
      train(law, named, optim::LBFGS(law.parameters(), {.tolerance_change = 1e-20}),
            {.epochs = 2, .validation = named, .metrics = mean_target});
  EXPECT_TRUE(near(1e6 * predict(law, inputs["x"]), y, 1e-6));
  EXPECT_TRUE(near(history.epochs[0].metrics["y"], mean(y), 1e-12));

  train(law, Dataset(inputs["x"] + 1e4, targets["y"]), sgd(law, 0));
  EXPECT_TRUE(near(1e6 * predict(law, inputs["x"]), y, 1e-6));
  EXPECT_GT(law.signature()->inputs[0].max.at(0), 1e4);
  const Dataset spoiled(where(unsqueeze(arange(10), 1) == 6, NAN, x), y);
  EXPECT_TRUE(fails([&] { train(law, named, sgd(law), {.validation = spoiled}); },
                    {"the validation data", "sample 6", "'x'"}));
}

TEST_F(Train, EachOutputHasItsOwnLossAndCount) {
  const Tensor labels = (x.to(DType::float32) > 0).to(DType::int64);
  const Tensor phase = where(mod(arange(10), 4) == 1, NAN, sum(labels, 1).to(DType::float64));
  const Tensor heat = where(arange(10) < 3, NAN, flatten(y));
  const nn::Branches heads{model, nn::Linear(3, 4)};
  heads.to(DType::float64);
  const nn::Module network = heads.clone();
  const nn::Module both =
      heads.with_signature({.inputs = {{"x", {3}}},
                            .outputs = {{.name = "heat", .loss = "l1"},
                                        {.name = "phase", .kind = Signature::Kind::label}},
                            .missing = Signature::Missing::mask});
  const History history = train(both, Dataset({{"x", x}, {"heat", heat}, {"phase", phase}}),
                                sgd(both), {.batch_size = 3, .accumulate = 4, .shuffle = false});

  const std::vector<Tensor> outputs = network.call({x});
  const Tensor first = l1_loss(flatten(outputs[0]), heat, {.mask = isfinite(heat)});
  const Tensor second = cross_entropy(outputs[1], sum(labels, 1), {.mask = isfinite(phase)});
  sgd(network).step(grad(first + second, network.parameters()));
  EXPECT_TRUE(near(history.epochs.at(0).metrics["train_loss.heat"], first, 1e-12));
  EXPECT_TRUE(near(history.epochs.at(0).metrics["train_loss.phase"], second, 1e-12));
  EXPECT_TRUE(near(both.flat_parameters(), network.flat_parameters(), 1e-12));
}

TEST_F(Train, AMaskHasTheShapeOfItsTargets) {
  const Tensor images = randn({5, 3, 4}), mask = images > 0;
  const nn::Conv2d network(1, 1, 1);
  const nn::Module filter = network.with_signature({{{"in", {3, 4}}}, {{"out", {3, 4}}}});
  const auto loss_under = [&](const Tensor& own) {
    const Dataset masked({{"in", images}, {"out", images}, {"mask", own}});
    return train(filter, masked, sgd(filter, 0)).batch_losses.at(0);
  };
  EXPECT_TRUE(holds(mse_loss(reshape(filter(images), images.shape()), images, {.mask = mask}),
                    {loss_under(mask)}, 1e-6));
  EXPECT_TRUE(fails([&] { loss_under(transpose(mask, 1, 2)); }, {"'mask' of shape [5, 4, 3]"}));
}

TEST_F(Train, AFieldMayBeCalledMask) {
  const nn::Module land =
      model.with_signature({.inputs = {{"x", {2}}, {"mask"}}, .outputs = {{"y"}}});
  const Dataset named({{"x", slice(x, 1, 0, 2)}, {"mask", select(x, 1, 2)}, {"y", y}});
  train(land, named, sgd(land), {.shuffle = false});
  train(twin, data, sgd(twin), {.shuffle = false});
  EXPECT_TRUE(twins_agree());
}

TEST_F(Train, RefusesAKeyThatItWouldIgnore) {
  for (const char* key : {"sample_weights", "mask_1", "inputs_2"}) {
    const Dataset misspelt({{"inputs", x}, {"targets", y}, {key, ones({10})}});
    EXPECT_TRUE(fails([&] { train(model, misspelt, sgd(model)); }, {key, "would ignore"}));
  }
  EXPECT_TRUE(twins_agree());
}

TEST_F(Train, RefusesALossOnLogitsAfterProbabilities) {
  const Tensor labels = mod(arange(10), 2), samples = x.to(DType::float32);
  const auto refused = [&](const nn::Module& network, const Tensor& targets,
                           const TrainOptions& options) {
    return fails([&] { train(network, Dataset(samples, targets), sgd(network), options); },
                 {"gives probabilities"});
  };
  const nn::Sequential many{nn::Linear(3, 2), nn::Softmax(1)};
  const nn::Sequential own{nn::Linear(3, 1),
                           nn::Lambda([](const Tensor& z) { return 1 / (1 + exp(-z)); })};
  const Tensor flags = unsqueeze(labels, 1).to(DType::float32);
  EXPECT_TRUE(refused(many, labels, {.loss = nn::Loss::cross_entropy()}));
  EXPECT_TRUE(refused(own, flags, {.loss = nn::Loss::binary_cross_entropy_with_logits()}));
  EXPECT_TRUE(refused(
      many.with_signature({{{"x", {3}}}, {{.name = "kind", .kind = Signature::Kind::label}}}),
      labels, {}));
  train(own, Dataset(samples, flags), sgd(own), {.loss = nn::Loss::binary_cross_entropy()});
}

TEST_F(Train, RefusesALossThatTheSignatureWouldMisread) {
  const nn::Module values = model.with_signature({{{"x", {3}}}, {{"y"}}});
  EXPECT_TRUE(fails(
      [&] {
        train(values, data, sgd(model), {.loss = nn::Loss::binary_cross_entropy_with_logits()});
      },
      {"'y' as real values"}));
  const nn::Module labels =
      model.with_signature({{{"x", {3}}}, {{.name = "y", .kind = Signature::Kind::label}}});
  EXPECT_TRUE(fails([&] { train(labels, data, sgd(model), {.loss = nn::Loss::mse()}); },
                    {"'y' as labels"}));
}

TEST_F(Train, RefusesDataInWhichNothingCounts) {
  const Dataset masked({{"inputs", x}, {"targets", y}, {"mask", arange(10) < 0}});
  EXPECT_TRUE(fails([&] { train(model, data, sgd(model), {.validation = masked}); },
                    {"no validation loss"}));
  EXPECT_TRUE(fails([&] { train(model, masked, sgd(model)); }, {"no training loss"}));
}

TEST_F(Train, BatchNormNeverGetsALoneSample) {
  const nn::Sequential normed{nn::BatchNorm(3), model};
  normed.to(DType::float64);
  std::vector<Indices> batches;
  train(normed, watched(batches), sgd(normed), {.batch_size = 3, .shuffle = false});
  EXPECT_EQ(batches, (std::vector<Indices>{{0, 1, 2}, {3, 4, 5}, {6, 7, 8, 9}}));
}

TEST_F(Train, StopsEarlyAndKeepsTheBestModel) {
  // Training takes the model from 0 to the line, and so past these targets.
  model.set_flat_parameters(zeros({4}, DType::float64));
  const Dataset halfway(x, y / 2);
  const Scratch scratch;
  const History history =
      train(model, data, sgd(model, 0.05),
            {.epochs = 100,
             .validation = halfway,
             .callbacks = {early_stopping(3), keep_best(), save_best(scratch.path("best"))}});
  ASSERT_GT(history.best_epoch(), 0);
  EXPECT_EQ(history.epochs.size(), history.best_epoch() + 4);
  EXPECT_NEAR(mse_loss(model(x), y / 2).item<double>(),
              history.epochs[history.best_epoch()].monitored_loss(), 1e-12);
  EXPECT_TRUE(near(load_model(scratch.path("best")).flat_parameters(), model.flat_parameters()));
}

TEST_F(Train, ACallbackCanStopInTheMiddleOfAnEpoch) {
  std::ostringstream log;
  const Callback stop_at_four{
      .on_step = [](Progress& progress) { progress.stop = progress.step == 4; }};
  const History history =
      train(model, data, sgd(model),
            {.epochs = 9, .batch_size = 4, .callbacks = {stop_at_four, log_epochs(log)}});
  EXPECT_EQ(history.batch_losses.size(), 4);
  EXPECT_NE(log.str().find("\nepoch 2/9  train_loss "), std::string::npos) << log.str();
  EXPECT_NE(log.str().find("GFLOP/s"), std::string::npos);
}

TEST_F(Train, RefusesImpossibleOptions) {
  EXPECT_TRUE(fails([&] { train(model, data, sgd(model), {.batch_size = 0}); }, {"batch_size"}));
  EXPECT_TRUE(fails([&] { train(model, Dataset(), sgd(model)); }, {"number of samples"}));
  EXPECT_TRUE(fails([] { early_stopping(0); }, {"patience"}));
}

TEST_F(Train, HoldsInEvaluationModeOnlyThePartsThatWerePutThere) {
  const Scratch scratch;
  save(nn::Sequential{nn::BatchNorm(3), nn::BatchNorm(3)}, scratch.path("backbone"));
  const nn::Module backbone = load_model(scratch.path("backbone"));
  backbone.to(DType::float64);
  backbone.child("1").eval();
  const nn::Sequential whole{backbone, model};
  const Callback evaluate{.on_epoch = [&](Progress&) { whole.eval(); }};
  for (const double batches : {3, 6}) {
    train(whole, data, sgd(whole), {.epochs = 3, .callbacks = {evaluate}});
    EXPECT_TRUE(holds(backbone.buffer("0.num_batches_tracked"), {batches}));
    EXPECT_TRUE(holds(backbone.buffer("1.num_batches_tracked"), {0}));
    EXPECT_TRUE(whole.training());
    EXPECT_FALSE(backbone.training());
  }
}

TEST_F(Train, KeepsTheBestOfParametersOutsideTheModel) {
  const Parameter nu(scalar(1, DType::float64));
  const auto objective = [&](const Batch& batch) {
    return mse_loss(nu * model(batch["inputs"]), batch["targets"]);
  };
  const optim::SGD both({model.parameter("weight"), nu}, {.lr = 0.05});
  const History history = train(
      model, data, both,
      {.epochs = 8, .objective = objective, .validation = {x, -y}, .callbacks = {keep_best()}});
  EXPECT_LT(history.best_epoch(), 7);
  EXPECT_NEAR(objective({{"inputs", x}, {"targets", -y}}).item<double>(),
              history.epochs[history.best_epoch()].monitored_loss(), 1e-12);
}

struct Force : nn::Layer<Force> {
  explicit Force(const nn::Module& given) : Layer("force"), energy(given) {}
  Tensor forward(const Tensor& positions) const override {
    const Tensor q = watch(positions);
    return -grad(sum(square(energy(q))), q);
  }
  void members(nn::Members& members) override { members.add("energy", energy); }
  nn::Module energy;
};

TEST_F(Train, PredictsAndValidatesAModuleThatTakesAGradient) {
  const nn::Sequential field{Force(model), nn::Tanh()};
  const Tensor expected = field(x);
  for (const Tensor& forces : {predict(field, x), predict(field, x, 3), Predictor(field)(x)}) {
    EXPECT_TRUE(near(forces, expected, 1e-12));
    EXPECT_FALSE(has_history(forces));
  }
  EXPECT_TRUE(GradMode::recording());
  for (const bool compiles : {true, false}) {
    const History history =
        train(field, {x, x}, sgd(field), {.validation = {x, x}, .compile = compiles});
    EXPECT_NEAR(history.epochs[0].monitored_loss(), mse_loss(field(x), x).item<double>(), 1e-12);
  }
}

TEST_F(Train, PredictLeavesModesAndHistoryAlone) {
  const nn::Sequential noisy{nn::Dropout(0.5), nn::Dropout(0.5), model};
  noisy[1].eval();
  const Tensor outputs = predict(noisy, x, 3);
  EXPECT_TRUE(near(outputs, model(x), 1e-12));
  EXPECT_FALSE(has_history(outputs));
  EXPECT_TRUE(noisy[0].training());
  EXPECT_FALSE(noisy[1].training());
  EXPECT_TRUE(near(predict_one(noisy, x[7]), outputs[7], 1e-12));
  EXPECT_TRUE(near(predict(noisy, x[7], 2), outputs[7], 1e-12));
  EXPECT_EQ(predict(noisy, slice(x, 0, 0, 0)).shape(), (Shape{0, 1}));
}

TEST_F(Train, PredictCutsOnlySamplesThatAreApart) {
  const Tensor rows = reshape(arange(20).to(DType::float32), {-1, 1});
  for (const bool reads_values : {false, true}) {
    std::int64_t longest = 0;
    const auto watched = [&](const std::function<Tensor(const Tensor&)>& function) {
      return nn::Lambda([&, function](const Tensor& part) {
        if (reads_values) sum(part).item<double>();
        if (!is_tracing()) longest = std::max(longest, part.size(0));
        return function(part);
      });
    };
    EXPECT_TRUE(near(predict(watched([](const Tensor& v) { return 2 * v; }), rows, 4), 2 * rows));
    EXPECT_EQ(longest, reads_values ? 20 : 4);
    const nn::Module centre = watched([](const Tensor& v) { return v - mean(v, {0}, true); });
    EXPECT_TRUE(near(predict(centre, rows, 4), rows - 9.5));
  }
}

TEST_F(Train, RefusesTargetsThatAFittedModelCannotReach) {
  const nn::Module bounded = nn::Sequential{nn::Linear(1, 1), nn::Sigmoid()}.with_signature(
      {{{"x"}}, {{"y", {}, Signature::Normalization::standard}}});
  const Tensor shares = 0.1 + 0.8 * rand({32});
  const auto run = [&](const Tensor& targets) {
    train(bounded, Dataset(TensorMap{{"x", shares}, {"y", targets}}),
          optim::Adam(bounded.parameters()));
  };
  run(shares);
  EXPECT_TRUE(fails([&] { run(shares + 5); }, {"last layer", "'y'"}));
}

TEST_F(Train, ThreadsPredictWithAModelThatIsInTrainingMode) {
  const nn::Sequential shared{nn::BatchNorm(3), nn::Dropout(0.5), model};
  shared.to(DType::float64);
  const Tensor expected = predict(shared, x);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 100; ++i) ASSERT_TRUE(near(predict(shared, x), expected));
    });
  }
  threads.clear();
  EXPECT_TRUE(shared.training());
  EXPECT_TRUE(holds(shared.buffer("0.running_mean"), {0, 0, 0}));
}

}  // namespace
}  // namespace glia::test
