#include "support/expect.hpp"
#include "support/scratch.hpp"

#include <glia/glia.hpp>

namespace glia::test {
namespace {

class Averaged : public ::testing::Test {
 protected:
  History run(const nn::Module& trained, const TrainOptions& with) const {
    return train(trained, data, optim::Adam(trained.parameters(), {.lr = 0.3}), with);
  }

  double validation_loss(const nn::Module& trained) const {
    return mse_loss(predict(trained, held_inputs), held_targets).item<double>();
  }

  const nn::Module model = [] {
    manual_seed(1);
    return nn::Sequential{nn::Linear(3, 6), nn::BatchNorm(6), nn::Tanh(), nn::Linear(6, 1)};
  }();
  const Dataset data{Generator(1).normal({20, 3}), Generator(2).normal({20, 1})};
  const Tensor held_inputs = Generator(3).normal({7, 3}), held_targets = zeros({7, 1});
  TrainOptions options{.epochs = 6,
                       .batch_size = 5,
                       .validation = Dataset(held_inputs, held_targets),
                       .seed = 1,
                       .average = optim::AverageOptions{.decay = 0.6, .start = 2}};
};

TEST_F(Averaged, TrainsAsWithoutItAndValidatesAndEndsWithTheMeans) {
  const nn::Module twin = model.clone();
  const optim::WeightAverage by_hand(twin, *options.average);
  TrainOptions plain = options;
  plain.average.reset();
  plain.callbacks = {{.on_step = [&](Progress&) { by_hand.update(); }}};
  const History expected = run(twin, plain), found = run(model, options);
  EXPECT_EQ(found.batch_losses, expected.batch_losses);
  EXPECT_FALSE(near(model.flat_parameters(), twin.flat_parameters(), 1e-3));
  by_hand.apply();
  for (const auto& [name, values] : twin.state().tensors)
    EXPECT_TRUE(near(model.state().tensors[name], values, 1e-7)) << name;
  EXPECT_NEAR(found.epochs.back().monitored_loss(), validation_loss(model), 1e-6);
}

TEST_F(Averaged, TheBestModelHasTheMeansThatWereValidated) {
  const Scratch scratch;
  options.callbacks = {keep_best(), save_best(scratch.path("best"))};
  const History history = run(model, options);
  ASSERT_LT(history.best_epoch(), 5);
  const double best = history.epochs[history.best_epoch()].monitored_loss();
  EXPECT_NEAR(validation_loss(model), best, 1e-6);
  EXPECT_NEAR(validation_loss(load_model(scratch.path("best"))), best, 1e-6);
}

TEST_F(Averaged, CoversTheOptimizersParametersOutsideTheModel) {
  const Parameter shift(scalar(0));
  const auto objective = [&](const Batch& batch) { return shift + 0 * mean(batch["inputs"]); };
  train(model, data, optim::SGD({shift}, {.lr = 1}),
        {.batch_size = 5, .objective = objective, .average = optim::AverageOptions{.decay = 1}});
  EXPECT_TRUE(holds(shift, {-2.5}));
}

TEST_F(Averaged, RefusesACallbackThatChangesTheMeans) {
  const Parameter bias = model.parameter("3.bias");
  options.callbacks = {{.on_epoch = [&](Progress&) { bias.assign(bias + 1); }}};
  EXPECT_TRUE(fails([&] { run(model, options); }, {"'3.bias'", "on_step"}));
}

}  // namespace
}  // namespace glia::test
