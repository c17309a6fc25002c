#include "support/expect.hpp"
#include "support/scratch.hpp"

#include <glia/glia.hpp>

#include <algorithm>
#include <cmath>
#include <sstream>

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

TEST_F(Train, ALossThatIsNotFiniteNamesItsStep) {
  const Dataset spoiled(x, update_slice(y, 0, 5, full({1}, NAN, DType::float64)));
  EXPECT_TRUE(fails([&] { train(model, spoiled, sgd(model), {.batch_size = 2, .shuffle = false}); },
                    {"NaN at step 3, in epoch 1"}));
  EXPECT_TRUE(fails([&] { train(twin, data, sgd(twin), {.validation = spoiled}); },
                    {"validation loss is NaN"}));
}

TEST_F(Train, RefusesImpossibleOptions) {
  EXPECT_TRUE(fails([&] { train(model, data, sgd(model), {.batch_size = 0}); }, {"batch_size"}));
  EXPECT_TRUE(fails([&] { train(model, Dataset(), sgd(model)); }, {"number of samples"}));
  EXPECT_TRUE(fails([] { early_stopping(0); }, {"patience"}));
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

}  // namespace
}  // namespace glia::test
