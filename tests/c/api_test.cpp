#include "c/models.hpp"

#include <cmath>

namespace glia::test {
namespace {

class CApi : public ::testing::Test {
 protected:
  CApi() {
    EXPECT_TRUE(succeeds(glia_fit_normalization(model.get(), &flow.in, 1, &flow.wanted, 1)));
    EXPECT_TRUE(succeeds(glia_train_step(model.get(), &flow.in, 1, &flow.wanted, 1, &first_loss)));
    EXPECT_TRUE(succeeds(glia_save(model.get(), path.c_str())));
  }

  Scratch scratch;
  const std::string path = scratch.path("model.safetensors");
  ModelPointer model = made_by(glia_create, description);
  const Flow flow{301};
  double first_loss = 0;
};

TEST_F(CApi, TrainsAndThenPredictsInTheUsersUnits) {
  double loss = 0;
  for (int step = 0; step < 300; ++step)
    glia_train_step(model.get(), &flow.in, 1, &flow.wanted, 1, &loss);
  EXPECT_NEAR(first_loss, 1.2, 0.5);
  EXPECT_LT(loss, first_loss / 3) << "dropout's noise aside";
  EXPECT_TRUE(near(select(predicted(model, flow), 1, 0), sum(flow.x, 1), 0.02));
}

TEST_F(CApi, AgreesWithPredictorFromAFileOrFromMemory) {
  const Tensor expected = Predictor(path)(flow.x);
  EXPECT_TRUE(near(predicted(model, flow), expected, 1e-13));
  EXPECT_TRUE(near(predicted(made_by(glia_load, path), flow), expected, 1e-13));
  const std::string bytes = contents(path);
  glia_model* loaded = nullptr;
  EXPECT_TRUE(
      is_refused(glia_load_from_memory(bytes.data(), bytes.size() - 1, &loaded), "cut short"));
  ASSERT_TRUE(succeeds(glia_load_from_memory(bytes.data(), bytes.size(), &loaded)));
  EXPECT_TRUE(near(predicted({loaded, glia_free}, flow), expected, 1e-13));
  EXPECT_TRUE(near(
      compile([&, predictor = Predictor(path)](const Tensor& x) { return predictor(x); })(flow.x),
      expected, 1e-13));
}

TEST_F(CApi, BindsVariablesByNameInEitherDtype) {
  int count = 0;
  glia_variable variable{};
  ASSERT_TRUE(succeeds(glia_count_variables(model.get(), GLIA_INPUT, &count)));
  ASSERT_TRUE(succeeds(glia_describe_variable(model.get(), GLIA_INPUT, 0, &variable)));
  EXPECT_EQ(count, 2);
  EXPECT_STREQ(variable.name, "velocity");
  EXPECT_EQ(Shape(std::span(variable.shape, variable.rank)), Shape{2});

  const auto velocity = slice(flow.x, 1, 0, 2).to_vector<double>(),
             pressure = select(flow.x, 1, 2).to_vector<double>();
  std::vector<float> lift(303, -7);
  const glia_array inputs[] = {array_of(pressure, 1, "pressure"),
                               array_of(velocity, 2, "velocity")};
  const glia_array output{"lift", lift.data() + 1, GLIA_FLOAT32, 301, 1};
  ASSERT_TRUE(succeeds(glia_predict(model.get(), inputs, 2, &output, 1)));
  EXPECT_TRUE(near(slice(tensor(lift), 0, 1, -1),
                   select(predicted(model, flow), 1, 1).to(DType::float32), 1e-6));
  EXPECT_EQ(lift.front() + lift.back(), -14);
}

TEST_F(CApi, GivesEachSamplesJacobian) {
  const Flow few(5, 2);
  std::vector<double> values(5 * 2 * 3);
  const glia_array jacobians = array_of(values, 6);
  ASSERT_TRUE(succeeds(glia_jacobian(model.get(), &few.in, 1, &jacobians)));
  const Predictor predictor(path);
  for (int input = 0; input < 3; ++input) {
    const Tensor step = eye(3, DType::float64)[input] * 1e-4;
    EXPECT_TRUE(near(select(tensor(values, {5, 2, 3}), 2, input),
                     (predictor(few.x + step) - predictor(few.x - step)) / 2e-4, 1e-6));
  }
}

TEST_F(CApi, RefusesShapesThatWouldScrambleValues) {
  const Flow few(5, 2);
  const std::vector<double> values(5 * 2 * 3);
  const auto jacobian_in = [&](const Shape& shape) {
    const glia_array array{nullptr, values.data(), GLIA_FLOAT64, 5, 6, shape.begin(), 2};
    return glia_jacobian(model.get(), &few.in, 1, &array);
  };
  EXPECT_TRUE(succeeds(jacobian_in({2, 3})));
  EXPECT_TRUE(is_refused(jacobian_in({3, 2}), "must have 5 of the row-major shape [2, 3]"));
  EXPECT_TRUE(is_refused(jacobian_in({2, 2}), "the width 6, but samples of shape [2, 2]"));
}

TEST_F(CApi, TheFirstStepFitsTheNormalisationAndNothingLaterChangesIt) {
  const ModelPointer unfitted = made_by(glia_create, description);
  double loss = 0;
  ASSERT_TRUE(succeeds(glia_train_step(unfitted.get(), &flow.in, 1, &flow.wanted, 1, &loss)));
  EXPECT_EQ(loss, first_loss);
  const Tensor before = predicted(model, flow);
  EXPECT_TRUE(near(predicted(unfitted, flow), before));

  const Flow other(20, 2);
  const ModelPointer loaded = made_by(glia_load, path);
  for (const ModelPointer* trained : {&unfitted, &loaded}) {
    EXPECT_EQ(glia_fit_normalization(trained->get(), &other.in, 1, &other.wanted, 1),
              GLIA_BAD_INPUT);
    EXPECT_TRUE(near(predicted(*trained, flow), before, 1e-13));
  }
}

TEST_F(CApi, ALoadedModelGoesOnWithItsOptimizerAndLoss) {
  const ModelPointer made = made_by(glia_create, R"(
      data = { inputs = "x", targets = "y", normalize = "none" }
      model.layers = [{ type = "linear", out = 1, bias = false }]
      train = { optimizer = "sgd", lr = 0.125, loss = "l1", dtype = "float64" })");
  const std::vector<double> weight{1}, x{2}, y{7};
  const glia_array in = array_of(x, 1), wanted = array_of(y, 1);
  ASSERT_TRUE(succeeds(glia_set_parameters(made.get(), weight.data(), GLIA_FLOAT64, 1)));
  ASSERT_TRUE(succeeds(glia_save(made.get(), path.c_str())));
  const ModelPointer loaded = made_by(glia_load, path);
  double loss = 0;
  ASSERT_TRUE(succeeds(glia_train_step(loaded.get(), &in, 1, &wanted, 1, &loss)));
  EXPECT_EQ(loss, 5);
  EXPECT_EQ(parameters_of(loaded), std::vector{1.25});
}

TEST_F(CApi, ASolverThatRestartsGoesOnAsItWouldHave) {
  for (const char* more : {"\nschedule = 'cosine'\nsteps = 6\nseed = 7", "\nclip_norm = 1e-9",
                           "\nschedule = { type = 'exponential', gamma = 0.5 }"}) {
    const ModelPointer whole = made_by(glia_create, description + std::string(more));
    ModelPointer restarted = made_by(glia_create, description + std::string(more));
    for (int step = 0; step < 4; ++step) {
      for (int restart = 0; restart < 2; ++restart) {
        ASSERT_TRUE(succeeds(glia_save(restarted.get(), path.c_str())));
        restarted = made_by(glia_load, path);
      }
      for (glia_model* each : {whole.get(), restarted.get()})
        ASSERT_TRUE(succeeds(glia_train_step(each, &flow.in, 1, &flow.wanted, 1, nullptr)));
    }
    EXPECT_EQ(parameters_of(restarted), parameters_of(whole)) << more;
  }
}

TEST_F(CApi, ACheckpointOfTheFirstFormatGoesOnWithItsOptimizerAndLoss) {
  // It was trained with SGD at 0.02 on `l1`, so a far target moves the weights as a near one does.
  const auto step_towards = [](double drag) {
    const ModelPointer loaded =
        made_by(glia_load, "../cli/fixtures/format1/table/checkpoint.safetensors");
    const std::vector<double> x{1, 1, 0.3}, y{drag, 0};
    const glia_array in = array_of(x, 3), wanted = array_of(y, 2);
    const Tensor before = tensor(parameters_of(loaded));
    EXPECT_TRUE(succeeds(glia_train_step(loaded.get(), &in, 1, &wanted, 1, nullptr)));
    return tensor(parameters_of(loaded)) - before;
  };
  const Tensor change = step_towards(1e6);
  EXPECT_TRUE(near(step_towards(1e9), change));
  EXPECT_GT(max(abs(change)).item<double>(), 2e-3) << "which is beyond Adam's default step";
}

TEST_F(CApi, NamesAndShapesOutliveTraining) {
  glia_variable variable{};
  ASSERT_TRUE(succeeds(glia_describe_variable(model.get(), GLIA_INPUT, 0, &variable)));
  const Flow other(999, 2);
  ASSERT_TRUE(succeeds(glia_train_step(model.get(), &other.in, 1, &other.wanted, 1, nullptr)));
  EXPECT_STREQ(variable.name, "velocity");
  EXPECT_EQ(variable.shape[0], 2);
}

TEST_F(CApi, FlagsSamplesOutsideTheTrainingRange) {
  const std::vector<double> samples{1000.5, 1001, 1200, 1000.5, 1003, 1200, 1000.5, 1001, NAN};
  const glia_array in = array_of(samples, 3);
  std::vector<std::int32_t> flags(3);
  const auto flags_of = [&](const ModelPointer& which) {
    EXPECT_TRUE(succeeds(glia_in_range(which.get(), &in, 1, flags.data(), 3)));
    return flags;
  };
  EXPECT_EQ(flags_of(model), (std::vector{1, 0, 0}));
  EXPECT_EQ(flags_of(made_by(glia_load, path)), (std::vector{1, 0, 0}));
  EXPECT_TRUE(holds(Predictor(path).in_range(tensor(samples, {3, 3})), {1, 0, 0}));
  const glia_array two{nullptr, samples.data(), GLIA_FLOAT64, 2, 3},
      targets{nullptr, samples.data(), GLIA_FLOAT64, 2, 2};
  ASSERT_TRUE(succeeds(glia_train_step(model.get(), &two, 1, &targets, 1, nullptr)));
  EXPECT_EQ(flags_of(model), (std::vector{1, 1, 0}));
  EXPECT_EQ(flags_of(made_by(glia_create, description)), (std::vector{0, 0, 0}));
}

TEST_F(CApi, SetsAndGetsParameters) {
  const std::vector<double> before = parameters_of(model);
  ASSERT_EQ(before.size(), 98);
  const std::vector<float> none(98);
  ASSERT_TRUE(succeeds(glia_set_parameters(model.get(), none.data(), GLIA_FLOAT32, 98)));
  EXPECT_TRUE(near(predicted(model, flow)[7], mean(tensor(flow.targets, {301, 2}), 0), 1e-12));
  ASSERT_TRUE(succeeds(glia_set_parameters(model.get(), before.data(), GLIA_FLOAT64, 98)));
  EXPECT_EQ(parameters_of(model), before);
}

TEST_F(CApi, TakesZeroSamples) {
  const std::vector<double> before = parameters_of(model);
  const glia_array in{nullptr, nullptr, GLIA_FLOAT32, 0, 3},
      out{nullptr, nullptr, GLIA_FLOAT32, 0, 2};
  EXPECT_TRUE(succeeds(glia_predict(model.get(), &in, 1, &out, 1)));
  EXPECT_TRUE(succeeds(glia_in_range(model.get(), &in, 1, nullptr, 0)));
  EXPECT_TRUE(succeeds(glia_train_step(model.get(), &in, 1, &out, 1, nullptr)));
  EXPECT_TRUE(is_refused(glia_fit_normalization(model.get(), &in, 1, &out, 1), "no samples"));
  EXPECT_EQ(parameters_of(model), before);
}

TEST_F(CApi, NamesWhatIsWrongAndChangesNothing) {
  const std::vector<double> before = parameters_of(model);
  std::vector<double> room(4000);
  const auto predict = [&](std::vector<glia_array> inputs, glia_array output) {
    return glia_predict(model.get(), inputs.data(), inputs.size(), &output, 1);
  };
  const glia_array in = flow.in, out{nullptr, room.data(), GLIA_FLOAT64, 301, 2};
  EXPECT_TRUE(is_refused(glia_predict(nullptr, &in, 1, &out, 1), "glia_predict: 'model' is null"));
  EXPECT_TRUE(is_refused(glia_predict(model.get(), nullptr, 1, &out, 1), "'inputs' is null"));
  EXPECT_TRUE(is_refused(predict({}, out), "0 inputs"));
  EXPECT_TRUE(is_refused(predict({{nullptr, in.data, GLIA_FLOAT64, 3, 301}}, out),
                         "3 samples of 301 values"));
  EXPECT_TRUE(is_refused(predict({{nullptr, in.data, 7, 301, 3}}, out), "dtype 7"));
  EXPECT_TRUE(is_refused(predict({{nullptr, nullptr, GLIA_FLOAT64, 301, 3}}, out), "null"));
  EXPECT_TRUE(
      is_refused(predict({{"presure", in.data, GLIA_FLOAT64, 301, 1}}, out), "mean 'pressure'"));
  EXPECT_TRUE(is_refused(predict({{"pressure", in.data, GLIA_FLOAT64, 301, 1}}, out),
                         "'velocity' is missing"));
  EXPECT_TRUE(is_refused(predict({in, in}, out), "the only input"));
  EXPECT_TRUE(is_refused(predict({in}, {nullptr, room.data(), GLIA_FLOAT64, 300, 2}),
                         "must have 301 of 2"));
  EXPECT_TRUE(is_refused(predict({{nullptr, &room[600], GLIA_FLOAT64, 301, 3}}, out), "overlaps"));
  room[5] = NAN;
  EXPECT_TRUE(is_refused(glia_train_step(model.get(), &in, 1, &out, 1, nullptr),
                         "sample 2 (counting from 0) holds nan in 'lift'"));
  EXPECT_TRUE(
      is_refused(glia_set_parameters(model.get(), room.data(), GLIA_FLOAT64, 97), "98 parameters"));
  glia_variable variable{};
  EXPECT_TRUE(
      is_refused(glia_describe_variable(model.get(), GLIA_OUTPUT, 2, &variable), "no variable 2"));
  EXPECT_TRUE(is_refused(glia_describe_variable(model.get(), 9, 0, &variable), "no role 9"));
  EXPECT_NE(glia_save(model.get(), "/no/such/folder/model"), GLIA_OK);
  EXPECT_EQ(parameters_of(model), before);

  glia_model* other = model.get();
  EXPECT_TRUE(is_refused(glia_load("absent.safetensors", &other), "absent.safetensors"));
  EXPECT_EQ(other, nullptr);
  EXPECT_TRUE(is_refused(glia_create("[model]\nlayers = ['rellu']", &other), "description:1"));
  EXPECT_TRUE(is_refused(glia_create("[data]\ninputs = 'x'\n[model]\nlayers = ['rellu']", &other),
                         "description:4"));
}

TEST_F(CApi, AStepThatOverflowsIsUndone) {
  const ModelPointer twin =
      made_by(glia_create, "[model]\nfrom = '" + path + "'\n[train]\nlr = 0.01");
  const std::vector<double> before = parameters_of(twin), wild(602, 1e200);
  const glia_array outliers = array_of(wild, 2);
  EXPECT_EQ(glia_train_step(twin.get(), &flow.in, 1, &outliers, 1, nullptr), GLIA_FAILED);
  EXPECT_EQ(parameters_of(twin), before);
  ASSERT_TRUE(succeeds(glia_train_step(twin.get(), &flow.in, 1, &flow.wanted, 1, nullptr)));
  // As Adam's first step does.
  EXPECT_NEAR(max(abs(tensor(parameters_of(twin)) - tensor(before))).item<double>(), 0.01, 1e-6);
}

TEST_F(CApi, TrainingSamplesStayInRangeInFloat32) {
  const std::vector<float> narrow = flow.x.to_vector<float>();
  const glia_array in = array_of(narrow, 3);
  std::vector<std::int32_t> flags(301);
  ASSERT_TRUE(succeeds(glia_in_range(model.get(), &in, 1, flags.data(), 301)));
  EXPECT_EQ(flags, std::vector(301, 1));
}

TEST_F(CApi, VariablesFollowEachOtherWhereverTheModelHasItsChannels) {
  const ModelPointer made = made_by(glia_create, R"(
      data.inputs = [{ name = "a", shape = [2, 1] }, { name = "b", shape = [2, 1] }]
      data.targets = [{ name = "p", shape = [2, 1] }, { name = "q", shape = [2, 1] }]
      model.layers = [{ type = "linear", out = 2, bias = false }])");
  const std::vector<float> weights{1, 2, 3, 4}, x{1, 10, 100, 1000};
  std::vector<float> y(4), slopes(16);
  const glia_array in = array_of(x, 4), out = array_of(y, 4), jacobian = array_of(slopes, 16);
  glia_set_parameters(made.get(), weights.data(), GLIA_FLOAT32, 4);
  ASSERT_TRUE(succeeds(glia_predict(made.get(), &in, 1, &out, 1)));
  EXPECT_TRUE(holds(tensor(y), {201, 2010, 403, 4030}));
  ASSERT_TRUE(succeeds(glia_jacobian(made.get(), &in, 1, &jacobian)));
  EXPECT_TRUE(holds(tensor(slopes), {1, 0, 2, 0, 0, 1, 0, 2, 3, 0, 4, 0, 0, 3, 0, 4}));
}

TEST_F(CApi, IndicesMustBeWholeAndInRange) {
  const ModelPointer made = made_by(glia_create, R"(
      data.inputs = "token"
      model.layers = [{ type = "embedding", num_embeddings = 5, out = 1 }])");
  std::vector<float> y(1);
  const glia_array out = array_of(y, 1);
  for (const auto& [index, cause] :
       {std::pair(1.5F, "not a whole"), {NAN, "not a whole"}, {7.0F, "from 0 to 4"}}) {
    const glia_array in{nullptr, &index, GLIA_FLOAT32, 1, 1};
    EXPECT_TRUE(is_refused(glia_predict(made.get(), &in, 1, &out, 1), cause));
    EXPECT_TRUE(is_refused(glia_train_step(made.get(), &in, 1, &out, 1, nullptr), cause));
  }
}

TEST_F(CApi, GoesOnFromAFileWithOtherSettings) {
  const ModelPointer frozen = made_by(
      glia_create, "[model]\nfrom = '" + path + "'\nfreeze = '0.*'\n[train]\noptimizer = 'sgd'");
  ASSERT_TRUE(succeeds(glia_train_step(frozen.get(), &flow.in, 1, &flow.wanted, 1, nullptr)));
  const Tensor moved = tensor(parameters_of(frozen)) != tensor(parameters_of(model));
  EXPECT_FALSE(max(slice(moved, 0, 0, 64)).item<bool>());
  EXPECT_TRUE(moved[97].item<bool>());
}

TEST_F(CApi, LoadsAModelThatHasNoNames) {
  const nn::Module plain = nn::mlp({3, 5, 2}, nn::ReLU());
  plain.to(DType::float64);
  save(plain, path);
  EXPECT_TRUE(near(predicted(made_by(glia_load, path), flow), predict(plain, flow.x), 1e-12));
}

TEST_F(CApi, AModelFromCppHasTheNamesAndRangesOfItsSignature) {
  const TensorMap inputs{{"velocity", slice(flow.x, 1, 0, 2)}, {"pressure", select(flow.x, 1, 2)}};
  const Tensor forces = tensor(flow.targets, {301, 2});
  const nn::Module network = nn::mlp({3, 5, 2}, nn::ReLU());
  network.to(DType::float64);
  const nn::Module own = network.with_signature(
      Signature::of(inputs, {{"forces", forces}}, Signature::Normalization::standard));
  TensorMap samples = inputs;
  samples.set("forces", forces);
  fit_signature(own, Dataset(samples));
  save(own, path);

  const ModelPointer loaded = made_by(glia_load, path);
  EXPECT_TRUE(near(predicted(loaded, flow), own(flow.x), 1e-12));
  std::vector<std::int32_t> flags(301);
  ASSERT_TRUE(succeeds(glia_in_range(loaded.get(), &flow.in, 1, flags.data(), 301)));
  EXPECT_EQ(flags, std::vector(301, 1));
}

TEST_F(CApi, ClassifiersTakeLabelsAndGiveProbabilities) {
  const ModelPointer made = made_by(glia_create, R"(
      data.inputs = "x"
      model.layers = [{ type = "linear", out = 3 }]
      train = { loss = "cross_entropy", lr = 0.3, schedule = "cosine", steps = 100 })");
  std::vector<float> x{-1, 1}, labels{2, 0}, shares(6);
  const glia_array in = array_of(x, 1), wanted = array_of(labels, 1),
                   out = array_of(shares, 3, "probability");
  for (int step = 0; step < 100; ++step)
    ASSERT_TRUE(succeeds(glia_train_step(made.get(), &in, 1, &wanted, 1, nullptr)));
  glia_save(made.get(), path.c_str());
  const ModelPointer loaded = made_by(glia_create, "model.from = '" + path + "'\ntrain.lr = 0.1");
  ASSERT_TRUE(succeeds(glia_predict(loaded.get(), &in, 1, &out, 1)));
  EXPECT_TRUE(holds(tensor(shares), {0, 0, 1, 1, 0, 0}, 0.01));
  labels[0] = 3;
  EXPECT_TRUE(is_refused(glia_train_step(loaded.get(), &in, 1, &wanted, 1, nullptr),
                         "labels for 3 outputs"));
}

}  // namespace
}  // namespace glia::test
