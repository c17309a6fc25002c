#include "c/models.hpp"
#include "support/agrees.hpp"

#include <numeric>

namespace glia::test {
namespace {

double dot_of(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

TEST(CProducts, PassTheDotProductTestOnColumns) {
  const ModelPointer model = made_by(glia_create, description);
  const Flow flow(5);
  ASSERT_TRUE(succeeds(glia_fit_normalization(model.get(), &flow.in, 1, &flow.wanted, 1)));
  // As `double x[3][5]` and `double y[2][5]`.
  const std::int64_t of_inputs[] = {3, 1, 5}, of_outputs[] = {2, 1, 5};
  const auto columns = [](const std::vector<double>& values, const std::int64_t* layout) {
    return glia_array{nullptr, values.data(), GLIA_FLOAT64 | GLIA_STRIDED, 5, layout[0], layout, 1};
  };
  const auto x = transpose(flow.x, 0, 1).to_vector<double>();
  const auto dx = Generator(2).uniform({15}).to_vector<double>();
  const std::vector<double> y(10), dy(10), back(15);
  const glia_array at = columns(x, of_inputs), change = columns(dx, of_inputs),
                   moved = columns(dy, of_outputs), gradient = columns(back, of_inputs),
                   prediction = columns(y, of_outputs);
  ASSERT_TRUE(succeeds(glia_tangent(model.get(), &at, 1, &change, 1, &moved, 1, nullptr, 0)));
  ASSERT_TRUE(succeeds(glia_adjoint(model.get(), &at, 1, &moved, 1, &gradient, 1, &prediction, 1)));
  EXPECT_NEAR(dot_of(dx, back) / dot_of(dy, dy), 1, 1e-12);
  EXPECT_TRUE(agrees(transpose(tensor(y, {2, 5}), 0, 1), predicted(model, flow), 1e-14));

  EXPECT_TRUE(is_refused(glia_adjoint(model.get(), &at, 1, &moved, 1, &gradient, 1, nullptr, 1),
                         "'outputs' is null"));
  EXPECT_TRUE(is_refused(glia_tangent(model.get(), &at, 1, &change, 0, &moved, 1, nullptr, 0),
                         "0 input_changes"));
  glia_array shapeless = at;
  shapeless.shape = nullptr;
  EXPECT_TRUE(is_refused(glia_predict(model.get(), &shapeless, 1, &moved, 1), "needs its shape"));
}

TEST(CSpreads, AreOutputsButNoTargets) {
  const ModelPointer model = made_by(glia_create, R"(
      data = { inputs = { name = "x", shape = [3] }, targets = ["heat", "rain"] }
      model.layers = [{ type = "linear", out = 4 }]
      train.loss = "gaussian_nll")");
  int count = 0;
  ASSERT_TRUE(succeeds(glia_count_variables(model.get(), GLIA_TARGET, &count)));
  EXPECT_EQ(count, 2);
  ASSERT_TRUE(succeeds(glia_count_variables(model.get(), GLIA_OUTPUT, &count)));
  EXPECT_EQ(count, 4);

  const Flow flow(5);
  const std::vector<double> spread(5), heat = sum(flow.x, 1).to_vector<double>(),
                                       rain = sin(select(flow.x, 1, 0)).to_vector<double>();
  const glia_array named[] = {array_of(rain, 1, "rain"), array_of(heat, 1, "heat")};
  const glia_array out = array_of(spread, 1, "rain_spread");
  ASSERT_TRUE(succeeds(glia_train_step(model.get(), &flow.in, 1, &flow.wanted, 1, nullptr)));
  ASSERT_TRUE(succeeds(glia_train_step(model.get(), &flow.in, 1, named, 2, nullptr)));
  ASSERT_TRUE(succeeds(glia_predict(model.get(), &flow.in, 1, &out, 1)));
  EXPECT_GT(min(tensor(spread)).item<double>(), 0);
  EXPECT_TRUE(is_refused(glia_train_step(model.get(), &flow.in, 1, &out, 1, nullptr),
                         "no target 'rain_spread'"));
}

TEST(CClasses, NameTheCategoriesOfAnInput) {
  const Signature signature{.inputs = {{.name = "surface",
                                        .classes = {"ice", "land", "ocean"},
                                        .transform = "categories"}},
                            .outputs = {{"albedo"}}};
  const Scratch scratch;
  const nn::Linear layer(3, 1);
  save(layer.with_signature(signature), scratch.path("model.safetensors"));
  const ModelPointer model = made_by(glia_load, scratch.path("model.safetensors"));
  int number = 0;
  ASSERT_TRUE(succeeds(glia_class_number(model.get(), GLIA_INPUT, "surface", "ocean", &number)));
  const std::vector<float> albedo(1);
  const glia_array in{"surface", &number, GLIA_INT32, 1, 1}, out = array_of(albedo, 1);
  ASSERT_TRUE(succeeds(glia_predict(model.get(), &in, 1, &out, 1)));
  EXPECT_TRUE(agrees(tensor(albedo), layer(eye(3))[2], 1e-6));
}

#ifdef GLIA_WITH_ONNX
TEST(CProducts, OfAnOnnxModelAgreeWithItsGradient) {
  const std::string path = "../onnx/fixtures/closure.onnx";
  const ModelPointer model = made_by(glia_load, path);
  const Generator random(1);
  const Tensor strain = watch(random.uniform({7, 2, 3})), density = random.uniform({7});
  const Tensor weights = random.uniform({7});
  const auto strains = strain.to_vector<double>(), densities = density.to_vector<double>(),
             by_heat = weights.to_vector<double>();
  const std::vector<double> by_strain(42), heating(7);
  const glia_array inputs[] = {array_of(densities, 1, "density"), array_of(strains, 6, "strain")};
  const glia_array given = array_of(by_heat, 1, "heat"), found = array_of(by_strain, 6, "strain"),
                   change = array_of(heating, 1, "heat");
  ASSERT_TRUE(succeeds(glia_adjoint(model.get(), inputs, 2, &given, 1, &found, 1, nullptr, 0)));
  const Tensor expected = vjp(load_model(path).call({strain, density})[1], strain, weights);
  EXPECT_TRUE(agrees(tensor(by_strain, {7, 2, 3}), expected, 1e-5));
  ASSERT_TRUE(
      succeeds(glia_tangent(model.get(), inputs, 2, &inputs[1], 1, &change, 1, nullptr, 0)));
  EXPECT_TRUE(
      agrees(tensor(heating).to(DType::float32) * weights, sum(expected * strain, {1, 2}), 1e-5));
}

TEST(CClasses, HaveNamesAndNumbers) {
  const ModelPointer model = made_by(glia_load, "../cli/fixtures/format1/classifier/exported.onnx");
  glia_variable target;
  ASSERT_TRUE(succeeds(glia_describe_variable(model.get(), GLIA_TARGET, 0, &target)));
  int number = 0;
  const char* name = nullptr;
  ASSERT_TRUE(succeeds(glia_count_classes(model.get(), GLIA_TARGET, target.name, &number)));
  EXPECT_EQ(number, 3);
  ASSERT_TRUE(succeeds(glia_class_name(model.get(), GLIA_OUTPUT, "probability", 2, &name)));
  EXPECT_STREQ(name, "rough");
  ASSERT_TRUE(succeeds(glia_class_number(model.get(), GLIA_TARGET, target.name, "gusty", &number)));
  EXPECT_EQ(number, 1);
  EXPECT_TRUE(is_refused(glia_class_number(model.get(), GLIA_OUTPUT, "probability", "wet", &number),
                         "no class 'wet' among 'calm', 'gusty', 'rough'"));
  EXPECT_TRUE(
      is_refused(glia_class_name(model.get(), GLIA_OUTPUT, "probability", 3, &name), "no class 3"));
  EXPECT_TRUE(is_refused(glia_count_classes(model.get(), GLIA_INPUT, "probability", &number),
                         "no variable"));
}
#endif

}  // namespace
}  // namespace glia::test
