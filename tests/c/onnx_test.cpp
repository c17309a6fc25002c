#include "c/models.hpp"
#include "support/agrees.hpp"

#include <cmath>

#ifdef GLIA_WITH_ONNX
namespace glia::test {
namespace {

const TensorMap& from_pytorch() {
  static const TensorMap recorded = load_archive("../onnx/fixtures/pytorch.safetensors").tensors;
  return recorded;
}

TEST(OnnxInC, AModelOfFixedSamplesDoesAllThatGliasOwnDo) {
  const ModelPointer model = made_by(glia_load, "../onnx/fixtures/closure.onnx");
  glia_variable variable;
  ASSERT_TRUE(succeeds(glia_describe_variable(model.get(), GLIA_INPUT, 0, &variable)));
  EXPECT_STREQ(variable.name, "strain");
  EXPECT_EQ(Shape(std::span(variable.shape, variable.rank)), (Shape{2, 3}));

  const Tensor strain = watch(from_pytorch()["closure/input0"]),
               density = from_pytorch()["closure/input1"];
  const auto strains = strain.to_vector<double>();
  const auto densities = density.to_vector<float>();
  const std::vector<float> heat(7), jacobians(7 * 3 * 7), targets(7 * 3);
  const glia_array inputs[] = {array_of(densities, 1, "density"), array_of(strains, 6, "strain")};
  const glia_array output = array_of(heat, 1, "heat"), slopes = array_of(jacobians, 21),
                   wanted = array_of(targets, 3);
  ASSERT_TRUE(succeeds(glia_predict(model.get(), inputs, 2, &output, 1)));
  EXPECT_TRUE(agrees(tensor(heat), from_pytorch()["closure/output1"], 1e-5));

  ASSERT_TRUE(succeeds(glia_jacobian(model.get(), inputs, 2, &slopes)));
  const Tensor expected =
      grad(sum(load_model("../onnx/fixtures/closure.onnx").call({strain, density})[1]), strain);
  EXPECT_TRUE(agrees(slice(select(tensor(jacobians, {7, 3, 7}), 1, 2), 1, 0, 6),
                     flatten(expected, 1), 1e-5));

  double first = 0, second = 0;
  ASSERT_TRUE(succeeds(glia_train_step(model.get(), inputs, 2, &wanted, 1, &first)));
  ASSERT_TRUE(succeeds(glia_train_step(model.get(), inputs, 2, &wanted, 1, &second)));
  EXPECT_LT(second, first);
}

TEST(OnnxInC, DynamicAxesComeFromTheArrays) {
  const ModelPointer model = made_by(glia_load, "../onnx/fixtures/unet.onnx");
  glia_variable variable;
  ASSERT_TRUE(succeeds(glia_describe_variable(model.get(), GLIA_INPUT, 0, &variable)));
  EXPECT_EQ(Shape(std::span(variable.shape, variable.rank)), (Shape{2, -1, -1}));
  EXPECT_EQ(variable.width, -1);

  const auto fields = from_pytorch()["unet/input0"].to_vector<float>();
  const std::vector<double> results(3 * 96);
  glia_array in = array_of(fields, 192), out = array_of(results, 96);
  EXPECT_TRUE(is_refused(glia_predict(model.get(), &in, 1, &out, 1), "needs the shape"));
  const std::int64_t shape[] = {2, 8, 12}, turned[] = {1, 12, 8};
  std::tie(in.shape, in.rank) = std::pair(shape, 3);
  ASSERT_TRUE(succeeds(glia_predict(model.get(), &in, 1, &out, 1)));
  EXPECT_TRUE(agrees(tensor(results, {3, 1, 8, 12}), from_pytorch()["unet/output0"], 1e-5));

  const std::int64_t result_shape[] = {1, 8, 12};
  std::tie(out.shape, out.rank) = std::pair(result_shape, 3);
  double loss = 1;
  EXPECT_TRUE(succeeds(glia_train_step(model.get(), &in, 1, &out, 1, &loss)));
  EXPECT_TRUE(std::isfinite(loss));

  std::tie(out.shape, out.rank) = std::pair(turned, 3);
  EXPECT_TRUE(is_refused(glia_predict(model.get(), &in, 1, &out, 1),
                         "must have 3 of the row-major shape [1, 8, 12]"));
  in.samples = out.samples = 0;
  EXPECT_TRUE(succeeds(glia_predict(model.get(), &in, 1, &out, 1)));
}

TEST(OnnxInC, AnExportedFunctionGetsAllItsAtomsAtOnceFromManyThreads) {
  const auto response = [](const TensorMap& in) -> TensorMap {
    const Tensor x = watch(in["positions"]);
    const Tensor energy = sum(cos(index_select(x, 0, in["partners"]) - mean(x, 0)));
    return {{"energy", energy}, {"forces", -grad(energy, x)}};
  };
  const Scratch scratch;
  export_onnx(response, {{"positions", zeros({4, 3})}, {"partners", zeros({9}, DType::int64)}},
              scratch.path("f.onnx"), {{{"positions", {"atoms"}}, {"partners", {"pairs"}}}});
  const std::string bytes = contents(scratch.path("f.onnx"));
  glia_model* loaded = nullptr;
  ASSERT_TRUE(succeeds(glia_load_from_memory(bytes.data(), bytes.size(), &loaded)));
  const ModelPointer model(loaded, glia_free);

#pragma omp parallel for num_threads(3)
  for (int turn = 0; turn < 12; ++turn) {
    const std::int64_t atoms = 299 + turn % 4;
    const Generator random(turn);
    const TensorMap cell{{"positions", random.normal({atoms, 3})},
                         {"partners", random.integers(0, atoms, {20})}};
    const auto positions = cell["positions"].to_vector<float>();
    const auto partners = cell["partners"].to_vector<std::int32_t>();
    const std::vector<double> energy(1), forces(3 * atoms);
    const glia_array inputs[] = {array_of(positions, 3, "positions"),
                                 {"partners", partners.data(), GLIA_INT32, 20, 1}};
    const glia_array outputs[] = {array_of(forces, 3, "forces"), array_of(energy, 1, "energy")};
    EXPECT_TRUE(succeeds(glia_predict(model.get(), inputs, 2, outputs, 2)));
    EXPECT_TRUE(agrees(tensor(forces, {atoms, 3}), response(cell)["forces"], 1e-5));
    EXPECT_TRUE(agrees(tensor(energy, {}), response(cell)["energy"], 1e-5));
    EXPECT_TRUE(
        is_refused(glia_predict(model.get(), inputs, 1, outputs, 2), "'partners' is missing"));
  }
}

TEST(OnnxInC, AnExportedClassifierKeepsItsClassesAndItsProbability) {
  const std::string path = "../cli/fixtures/format1/classifier/exported.onnx";
  EXPECT_EQ(Predictor(path).classes(), (std::vector<std::string>{"calm", "gusty", "rough"}));
  const ModelPointer model = made_by(glia_load, path);
  const std::vector<float> x{1, 2}, shares(3);
  const glia_array in = array_of(x, 2), out = array_of(shares, 3, "probability");
  ASSERT_TRUE(succeeds(glia_predict(model.get(), &in, 1, &out, 1)));
  EXPECT_TRUE(holds(sum(tensor(shares)), {1}, 1e-6));
}

TEST(OnnxInC, AnIntegerThatDoesNotFitAByteInputIsRefused) {
  const Scratch scratch;
  export_onnx(
      [](const TensorMap& in) {
        return TensorMap{{"y", in["x"].to(DType::float32)}};
      },
      {{"x", zeros({1, 2}, DType::uint8)}}, scratch.path("f.onnx"));
  const ModelPointer model = made_by(glia_load, scratch.path("f.onnx"));
  std::int32_t x[] = {3, 255};
  const std::vector<float> y(2);
  const glia_array in{nullptr, x, GLIA_INT32, 1, 2}, out = array_of(y, 2);
  ASSERT_TRUE(succeeds(glia_predict(model.get(), &in, 1, &out, 1)));
  EXPECT_EQ(y[1], 255);
  for (const int wrong : {300, -1}) {
    x[1] = wrong;
    EXPECT_TRUE(is_refused(glia_predict(model.get(), &in, 1, &out, 1), std::to_string(wrong)));
  }
}

TEST(OnnxInC, BytesCannotNameAFileOfWeights) {
  const std::string bytes = contents("../onnx/fixtures/lstm.onnx");
  glia_model* model = nullptr;
  EXPECT_TRUE(
      is_refused(glia_load_from_memory(bytes.data(), bytes.size(), &model), "loaded by its path"));
}

}  // namespace
}  // namespace glia::test
#endif
