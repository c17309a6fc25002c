#include "support/expect.hpp"
#include "support/scratch.hpp"

#include <glia/glia.hpp>

#include <cmath>

namespace glia::test {
namespace {

/// A float64 law between fields whose sizes are far from 1.
class Steps : public ::testing::Test {
 protected:
  static constexpr auto standard = Signature::Normalization::standard;

  static nn::Module make_model(const nn::Module& middle = nn::Tanh()) {
    manual_seed(1);
    const nn::Sequential network{nn::Linear(2, 4), middle, nn::Linear(4, 1)};
    network.to(DType::float64);
    return network.with_signature({.inputs = {{"speed", {}, standard}, {"pressure", {}, standard}},
                                   .outputs = {{"drag", {}, standard}}});
  }

  static Tensor standardized(const Tensor& x) {
    return (x - mean(x)) / sqrt(mean(square(x - mean(x))));
  }

  static Batch with(Batch batch, const std::string& key, const Tensor& values) {
    batch.set(key, values);
    return batch;
  }

  static optim::SGD sgd(const nn::Module& trained) {
    return optim::SGD(trained.parameters(), {.lr = 0.1, .momentum = 0.5});
  }

  Tensor speed = 30 + 5 * Generator(1).normal({12}, DType::float64);
  Tensor pressure = 1e5 + 1e3 * Generator(2).normal({12}, DType::float64);
  Tensor drag = 1e-6 * speed * pressure;
  Batch flow{{"pressure", pressure}, {"drag", drag}, {"speed", speed}};
  nn::Module model = make_model();
  Scratch scratch;
};

TEST_F(Steps, AreThoseOfTheNetworkOnNormalizedValues) {
  const nn::Module network = model.without_signature().clone();
  const optim::SGD by_hand = sgd(network);
  Trainer trainer(model, sgd(model));
  for (int step = 0; step < 3; ++step) {
    const Tensor loss = mse_loss(network(stack({standardized(speed), standardized(pressure)}, 1)),
                                 unsqueeze(standardized(drag), 1));
    by_hand.step(grad(loss, network.parameters()));
    const StepResult result = trainer.step(flow);
    EXPECT_NEAR(result.loss, loss.item<double>(), 1e-12);
    EXPECT_TRUE(result.terms.empty());
  }
  EXPECT_TRUE(near(model.flat_parameters(), network.flat_parameters(), 1e-12));
}

TEST_F(Steps, TakeWholePortsAsWellAsFields) {
  const nn::Module twin = make_model();
  const Batch joined{{"inputs", stack({speed, pressure}, 1)}, {"targets", drag}};
  EXPECT_EQ(Trainer(model).step(flow).loss, Trainer(twin).step(joined).loss);
}

TEST_F(Steps, WidenTheRangesAndKeepTheScales) {
  Trainer trainer(model);
  trainer.fit_signature(flow);
  const Signature::Field fitted = model.signature()->inputs[0];
  EXPECT_TRUE(fitted.min.empty());
  trainer.step(flow);
  trainer.step(with(flow, "speed", speed + 100));
  const Signature::Field wider = model.signature()->inputs[0];
  EXPECT_EQ(wider.scale, fitted.scale);
  EXPECT_EQ(wider.min.at(0), min(speed).item<double>());
  EXPECT_EQ(wider.max.at(0), max(speed + 100).item<double>());
}

TEST_F(Steps, HeedAnInputThatWasConstantAtFirst) {
  Trainer trainer(model);
  trainer.step(with(flow, "pressure", full({12}, 1e5, DType::float64)));
  trainer.step(flow);
  EXPECT_FALSE(near(model(speed, pressure), model(speed, pressure + 500), 1e-6));

  const Batch one{{"inputs", tensor({30.0, 1e5}, {1, 2})}, {"targets", tensor({3.0})}};
  const nn::Module fresh = make_model();
  EXPECT_TRUE(fails([&] { Trainer(fresh).step(one); }, {"no input varies in the 1 samples"}));
  EXPECT_TRUE(fresh.signature()->inputs[0].scale.empty());
}

TEST_F(Steps, NoFitChangesWhatTrainedOrSetWeightsPredict) {
  const Batch faster = with(flow, "speed", 3 * speed);
  Trainer trainer(model);
  trainer.fit_signature(faster);
  trainer.fit_signature(flow);
  EXPECT_NEAR(model.signature()->inputs[0].shift.at(0), mean(speed).item<double>(), 1e-12);
  trainer.step(flow);
  const Tensor before = model(speed, pressure);
  EXPECT_TRUE(fails([&] { trainer.fit_signature(faster); }, {"trained or set"}));
  EXPECT_TRUE(fails([&] { Trainer(model).fit_signature(faster); }, {"trained or set"}));
  EXPECT_TRUE(near(model(speed, pressure), before));

  const nn::Module other = make_model();
  Trainer still(other, optim::SGD(other.parameters(), {.lr = 0}));
  still.set_parameters(0.001 * model.flat_parameters());
  const Tensor as_set = other(speed, pressure);
  EXPECT_TRUE(fails([&] { still.fit_signature(flow); }, {"trained or set"}));
  still.step(flow);
  EXPECT_TRUE(near(other(speed, pressure), as_set));
}

TEST_F(Steps, RefuseWhatDoesNotFitAndChangeNothing) {
  Trainer trainer(model);
  const Tensor weights = model.flat_parameters();
  const auto refused = [&](const Batch& batch, const std::vector<std::string>& parts) {
    EXPECT_THROW(trainer.step(batch), InputError);
    return fails([&] { trainer.step(batch); }, parts);
  };
  EXPECT_TRUE(refused(with(flow, "sample_weights", speed), {"did you mean 'sample_weight'"}));
  EXPECT_TRUE(refused(with(flow, "inputs", stack({speed, pressure}, 1)), {"would ignore"}));
  EXPECT_TRUE(refused({{"speed", speed}, {"drag", drag}}, {"'pressure' is missing"}));
  EXPECT_TRUE(refused(with(flow, "drag", slice(drag, 0, 0, 5)), {"'drag' has 5", "has 12"}));
  EXPECT_TRUE(refused(with(flow, "speed", ones({12, 3})), {"'speed'", "[12, 3]"}));
  EXPECT_TRUE(
      refused(with(flow, "drag", where(arange(12) == 7, NAN, drag)), {"sample 7", "'drag'"}));
  EXPECT_TRUE(near(model.flat_parameters(), weights));
  EXPECT_TRUE(model.signature()->inputs[0].scale.empty());
}

TEST_F(Steps, IgnoreTargetsThatAreLeftOut) {
  const Tensor counts = arange(12) < 9;
  const auto kept = [](const Tensor& x) { return slice(x, 0, 0, 9); };
  for (const std::string key : {"mask", "sample_weight"}) {
    const Batch weighed = with(flow, key, key == "mask" ? counts : counts.to(DType::float64));
    for (const double filler : {-99999.0, double{NAN}}) {
      const Batch batch = with(weighed, "drag", where(counts, drag, filler));
      const nn::Module stepped = make_model(), trained = make_model(), clean = make_model();
      Trainer trainer(stepped), twin(clean);
      for (int step = 0; step < 2; ++step)
        EXPECT_EQ(trainer.step(batch).loss, twin.step(weighed).loss);
      train(trained, Dataset(batch), sgd(trained));
      for (const nn::Module& each : {stepped, trained}) {
        const Signature::Field fitted = each.signature()->outputs[0];
        EXPECT_NEAR(fitted.shift.at(0), mean(kept(drag)).item<double>(), 1e-12);
        EXPECT_EQ(fitted.min.at(0), min(kept(drag)).item<double>());
      }
    }
    const Batch gap = with(weighed, "drag", where(arange(12) == 7, NAN, drag));
    EXPECT_TRUE(fails([&] { Trainer(make_model()).step(gap); }, {"sample 7", "'drag'"}));

    Trainer classifier(
        nn::Linear(2, 3).with_signature({{{"speed", {}, standard}, {"pressure", {}, standard}},
                                         {{.name = "drag", .kind = Signature::Kind::label}}}));
    const Tensor labels = where(counts, ones({12}, DType::int64), -1);
    EXPECT_TRUE(std::isfinite(classifier.step(with(weighed, "drag", labels)).loss));
    EXPECT_TRUE(fails([&] { classifier.step(with(weighed, "drag", -labels)); }, {"sample 0"}));
  }
}

TEST_F(Steps, CountErrorsInTheFieldsErrorScale) {
  Signature signature{{{"speed"}, {"pressure"}}, {{"drag"}}};
  const double plain = Trainer(model.with_signature(signature)).evaluate(flow).loss;
  signature.outputs[0].error_scale = {0.5};
  EXPECT_NEAR(Trainer(model.with_signature(signature)).evaluate(flow).loss, 4 * plain, 1e-9);
}

TEST_F(Steps, RefuseValuesFarBeyondTheScalesOfAFirstStep) {
  const Batch calm = with(flow, "speed", 30 + (speed - 30) / 1000);
  Trainer trainer(model);
  trainer.step(calm);
  save(model, scratch.path("model"));
  const Tensor weights = model.flat_parameters();
  EXPECT_TRUE(fails([&] { trainer.step(flow); }, {"'speed'", "first step", "typical samples"}));
  EXPECT_TRUE(fails([&] { Trainer(scratch.path("model")).step(flow); }, {"'speed'"}));
  EXPECT_TRUE(fails([&] { trainer.step(with(calm, "drag", 1000 * drag)); }, {"target 'drag'"}));
  EXPECT_TRUE(near(model.flat_parameters(), weights));
  trainer.step(with(flow, "speed", 30 + (speed - 30) / 20));

  Trainer deliberate(make_model());
  deliberate.fit_signature(calm);
  deliberate.step(calm);
  deliberate.step(flow);
}

TEST_F(Steps, RefuseTargetsFarBelowThoseOfAFirstStepUnlessTheyDecayed) {
  const auto run = [&](const std::function<double(int)>& size) {
    Trainer trainer(make_model());
    for (int step = 0; step < 110; ++step) {
      trainer.step(with(flow, "drag", size(step) * drag));
      if (step != 50) continue;
      trainer.save(scratch.path("model"));
      trainer = Trainer(scratch.path("model"));
    }
  };
  EXPECT_TRUE(fails([&] { run([](int step) { return step == 0 ? 1e5 : 1; }); },
                    {"'drag'", "first step", "typical samples"}));
  run([](int step) { return std::pow(0.01, step); });
  run([](int step) { return step == 0 ? 1 : 0; });
  run([](int step) { return step % 50 == 0 ? 1 : 1e-9; });
}

TEST_F(Steps, RefuseToGoOnFromTheEndOfACosine) {
  const optim::Adam adam(model.parameters());
  adam.set_schedule(optim::Schedule::cosine(2));
  Trainer trainer(model, adam);
  trainer.step(flow);
  trainer.save(scratch.path("model"));
  Trainer halfway(scratch.path("model"));
  halfway.step(flow);
  halfway.save(scratch.path("model"));
  EXPECT_TRUE(fails([&] { Trainer(scratch.path("model")).step(flow); }, {"ended after 2 steps"}));
}

TEST_F(Steps, FindAChangedNumberInAnObjectiveOnAPaddedGraph) {
  const Batch batch = nn::Graph{randn({9, 2}), arange(9), arange(9)}.padded().to_batch();
  const nn::Linear layer(2, 1);
  double factor = 1;
  const auto objective = [&](const Batch& given) {
    return factor * mean(square(layer(nn::Graph::from_batch(given).nodes)));
  };
  Trainer trainer(layer, optim::SGD(layer.parameters()), {.objective = objective});
  for (int step = 0; step < 3; ++step) trainer.step(batch);
  factor = 2;
  EXPECT_TRUE(fails([&] { trainer.step(batch); }, {"Buffer"}));
}

TEST_F(Steps, StillFitAfterTheWeightsWereSetToWhatTheyWere) {
  Trainer trainer(model), twin(make_model());
  trainer.set_parameters(model.flat_parameters());
  EXPECT_EQ(trainer.step(flow).loss, twin.step(flow).loss);
}

TEST_F(Steps, DrawAsTheDefaultGeneratorWasSeeded) {
  const nn::Module noisy = make_model(nn::Dropout(0.5));
  save(noisy, scratch.path("model"));
  for (const bool is_loaded : {false, true}) {
    const auto first_loss = [&](std::uint64_t seed) {
      manual_seed(seed);
      return (is_loaded ? Trainer(scratch.path("model")) : Trainer(noisy.clone())).step(flow).loss;
    };
    EXPECT_EQ(first_loss(1), first_loss(1));
    EXPECT_NE(first_loss(1), first_loss(2));
  }
}

TEST_F(Steps, GoOnFromAFileWithTheOptimizerEvenWithoutASignature) {
  const std::string path = scratch.path("model");
  const nn::Module plain = make_model(nn::Dropout(0.5)).without_signature();
  plain.freeze("0.*");
  const Batch batch{{"inputs", stack({speed, drag}, 1)}, {"targets", unsqueeze(drag, 1)}};
  Trainer trainer(plain, sgd(plain), {.loss = nn::Loss::l1(), .clip_norm = 0.1});
  trainer.step(batch);
  save(plain, trainer.optimizer(), path);
  Trainer(path).save(path);
  Trainer loaded(path);
  for (int step = 0; step < 3; ++step) EXPECT_EQ(loaded.step(batch).loss, trainer.step(batch).loss);
  EXPECT_TRUE(near(loaded.model().flat_parameters(), plain.flat_parameters()));

  const auto objective = [&](const Batch& own) { return mean(plain(own["inputs"])); };
  train(plain, Dataset(batch), trainer.optimizer(), {.objective = objective});
  save(plain, trainer.optimizer(), path);
  EXPECT_TRUE(fails([&] { Trainer(path).step(batch); }, {"trained on an objective"}));
}

TEST_F(Steps, SayWhyAGapOrAMissingTargetIsRefused) {
  Signature signature = *model.signature();
  signature.missing = Signature::Missing::drop;
  const nn::Module dropping = model.with_signature(signature);
  const Dataset gaps(with(flow, "speed", where(arange(12) == 7, NAN, speed)));
  EXPECT_TRUE(fails([&] { train(dropping, gaps, sgd(model)); }, {"sample 7", "only a job"}));
  const auto objective = [&](const Batch& batch) {
    return mean(model(batch["speed"], batch["pressure"]));
  };
  const Batch inputs{{"speed", speed}, {"pressure", pressure}};
  EXPECT_TRUE(fails([&] { Trainer(model, {.objective = objective}).step(inputs); },
                    {"'drag' is missing", "Fitting the signature needs"}));
}

TEST_F(Steps, DoNotPutALossInPlaceOfAnObjective) {
  const auto objective = [&](const Batch& batch) {
    return mean(abs(flatten(model(batch["speed"], batch["pressure"])) - batch["drag"]));
  };
  train(model, Dataset(flow), sgd(model), {.objective = objective});
  const std::string path = scratch.path("model");
  save(model, path);
  Trainer loaded(path);
  EXPECT_TRUE(near(loaded.model()(speed, pressure), model(speed, pressure)));
  EXPECT_TRUE(fails([&] { loaded.step(flow); }, {"'drag'", "trained on an objective"}));
  Trainer(path, {.loss = nn::Loss::l1()}).step(flow);
}

TEST_F(Steps, WithoutSamplesDoNothing) {
  Trainer trainer(model);
  const Batch none{{"inputs", zeros({0, 2})}, {"targets", zeros({0})}};
  EXPECT_EQ(trainer.step(none).loss, 0);
  EXPECT_EQ(trainer.optimizer().step_count(), 0);
  EXPECT_TRUE(fails([&] { trainer.fit_signature(none); }, {"no samples"}));
}

TEST_F(Steps, WhoseLossIsNotFiniteAreUndone) {
  const nn::Module twin = make_model();
  Trainer trainer(model), spared(twin);
  trainer.step(flow);
  spared.step(flow);
  EXPECT_TRUE(
      fails([&] { trainer.step(with(flow, "drag", 1e200 * drag)); }, {"infinite", "undone"}));
  EXPECT_EQ(model.config(), twin.config());
  for (int step = 0; step < 2; ++step) EXPECT_EQ(trainer.step(flow).loss, spared.step(flow).loss);
}

TEST_F(Steps, UseTrainingModeAndAGeneratorOfTheirOwn) {
  const nn::Module noisy = make_model(nn::Dropout(0.5));
  noisy.eval();
  const auto error = [](const Tensor& a, const Tensor& b) {
    return TensorMap{{"mae", l1_loss(a, b)}};
  };
  Trainer trainer(noisy, optim::SGD(noisy.parameters(), {.lr = 0}), {.metrics = error});
  const Tensor stream = default_generator().state().value();
  EXPECT_NE(trainer.step(flow).loss, trainer.step(flow).loss);
  EXPECT_TRUE(near(default_generator().state(), stream));
  EXPECT_FALSE(noisy.training());
  EXPECT_EQ(trainer.evaluate(flow).loss, trainer.evaluate(flow).loss);
  EXPECT_TRUE(near(trainer.evaluate(flow).metrics["mae"],
                   l1_loss(flatten(noisy(speed, pressure)), drag), 1e-12));
}

TEST_F(Steps, ReportAnObjectivesTermsAndFitTheSideThatItHas) {
  const nn::Module field = model.with_signature(
      {.inputs = {{"speed", {}, standard}, {"pressure", {}, standard}}, .outputs = {{"drag"}}});
  const auto objective = [&](const Batch& batch) {
    const Tensor u = watch(batch["speed"]), y = field(u, batch["pressure"]);
    return TensorMap{{"slope", mean(square(grad(sum(y), u) - batch["slope"]))},
                     {"size", mean(square(y))}};
  };
  Trainer trainer(field, sgd(field), {.objective = objective});
  const StepResult result =
      trainer.step({{"speed", speed}, {"pressure", pressure}, {"slope", drag}});
  ASSERT_EQ(result.terms.size(), 2);
  EXPECT_EQ(result.terms[0].first, "slope");
  EXPECT_EQ(result.loss, result.terms[0].second + result.terms[1].second);
  EXPECT_NEAR(field.signature()->inputs[0].shift.at(0), mean(speed).item<double>(), 1e-12);
}

TEST_F(Steps, GoOnWithTheStoredLossOptimizerAndFrozenParameters) {
  model.freeze("0.*");
  const auto plain_sgd = [](const nn::Module& trained) {
    return optim::SGD(trained.parameters(), {.lr = 0.05});
  };
  Trainer trainer(model, plain_sgd(model), {.loss = nn::Loss::l1(), .clip_norm = 0.1});
  trainer.step(flow);
  save(model, scratch.path("model"));
  const std::string bytes = contents(scratch.path("model"));
  Trainer loaded(scratch.path("model"));
  Trainer copied = Trainer::from_bytes(std::as_bytes(std::span(bytes)));
  for (int step = 0; step < 2; ++step) {
    const double loss = trainer.step(flow).loss;
    EXPECT_EQ(loaded.step(flow).loss, loss);
    EXPECT_EQ(copied.step(flow).loss, loss);
  }
  EXPECT_TRUE(near(loaded.model().flat_parameters(), model.flat_parameters()));
}

TEST_F(Steps, GoOnFromACheckpointAsItsRunWould) {
  const Batch joined{{"inputs", stack({speed, pressure / 1e5}, 1)},
                     {"targets", unsqueeze(drag, 1)}};
  for (const bool has_signature : {true, false}) {
    const auto run = [&](std::int64_t epochs) {
      nn::Module noisy = make_model(nn::Dropout(0.25));
      if (!has_signature) noisy = noisy.without_signature();
      std::remove(scratch.path("checkpoint").c_str());
      return train(noisy, Dataset(joined), optim::RMSprop(noisy.parameters()),
                   {.epochs = epochs,
                    .loss = nn::Loss::huber(0.5),
                    .schedule = optim::Schedule::cosine(6),
                    .shuffle = false,
                    .checkpoint = {.path = scratch.path("checkpoint")}});
    };
    const std::vector<double> expected = run(5).batch_losses;
    run(3);
    Trainer trainer(scratch.path("checkpoint"));
    EXPECT_NEAR(trainer.step(joined).loss, expected[3], 1e-12);
    EXPECT_NEAR(trainer.step(joined).loss, expected[4], 1e-12);
  }
}

TEST_F(Steps, GoOnFromACheckpointOfFormat1) {
  Trainer trainer("../cli/fixtures/format1/table/checkpoint.safetensors");
  EXPECT_EQ(trainer.optimizer().type(), "sgd");
  EXPECT_EQ(trainer.optimizer().lr(), 0.02);
  EXPECT_EQ(trainer.optimizer().step_count(), 5);
  EXPECT_EQ(trainer.model().signature()->outputs[0].loss.type(), "l1");
}

TEST_F(Steps, RefuseToGuessWhatAFileCannotHold) {
  const nn::Loss quartic([](const Tensor& a, const Tensor& b) { return square(square(a - b)); });
  Trainer(model, {.loss = quartic}).step(flow);
  EXPECT_TRUE(fails([&] { Trainer(model).step(flow); }, {"the loss of 'drag'", "custom"}));
  const optim::SGD grouped(model.parameters(), {}, {{{model.parameter("0.bias")}, {.lr = 1}}});
  Trainer(model, grouped, {.loss = nn::Loss::mse()}).step(flow);
  EXPECT_TRUE(fails([&] { Trainer(model).step(flow); }, {"groups"}));
}

}  // namespace
}  // namespace glia::test
