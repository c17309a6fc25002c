// The small graphs of tools/onnx/graphs.py, against ONNX Runtime.
#include <glia/glia.hpp>

#include "support/expect.hpp"

namespace glia::test {
namespace {

class OnnxGraphs : public ::testing::Test {
 protected:
  static nn::Module graph(const std::string& name) {
    return load_model("fixtures/graphs/" + name + ".onnx");
  }

  const TensorMap results = read_arrays("fixtures/graphs/results.safetensors");
};

TEST_F(OnnxGraphs, GiveTheRuntimesValuesForOneSampleAndForSeveral) {
  for (const auto& [key, x] : results) {
    if (!key.ends_with("/x")) continue;
    const std::string name = key.substr(0, key.size() - 2);
    SCOPED_TRACE(name);
    const nn::Module model = graph(name);
    const Tensor y = results[name + "/y"];
    EXPECT_TRUE(near(model(slice(x, 0, 0, 1)), slice(y, 0, 0, 1), 1e-5));
    EXPECT_TRUE(near(model(x), y, 1e-5));
    EXPECT_TRUE(near(compile([&](const Tensor& given) { return model(given); })(x), y, 1e-5));
  }
}

TEST_F(OnnxGraphs, RunSampleBySampleOnlyIfTheyMust) {
  for (const char* name : {"reshaped_weight", "resize_down", "bias", "norm_by_row"})
    EXPECT_EQ(graph(name).traits().batch_size, 0) << name;
  for (const char* name : {"reshaped_sample", "squeezed", "counted", "alone_or_not"})
    EXPECT_EQ(graph(name).traits().batch_size, 1) << name;
}

TEST_F(OnnxGraphs, ShrinkingByFourFifthsKeepsEveryFifthPoint) {
  EXPECT_TRUE(holds(graph("resize_down")(reshape(arange(20, DType::float32), {1, 1, 20})),
                    {0, 1, 2, 3, 5, 6, 7, 8, 10, 11, 12, 13, 15, 16, 17, 18}));
}

TEST_F(OnnxGraphs, ABiasOfAttentionIsTrained) {
  const nn::Module model = graph("bias");
  const Tensor x = results["bias/x"], bias = watch(model.parameter("mask"));
  EXPECT_TRUE(near(grad(sum(sin(model(x))), model.parameter("mask")),
                   grad(sum(sin(scaled_dot_product_attention(x, x, x, {.mask = bias}))), bias),
                   1e-5));
}

TEST_F(OnnxGraphs, TheBranchThatIsNotTakenAddsNothingToDerivatives) {
  const nn::Module model = graph("root_or_square");
  const auto derivatives = [&](const Tensor& given) {
    const Tensor x = watch(given);
    const Tensor slope = grad(sum(model(x)), x);
    return concat({flatten(slope), grad(sum(model(x)), model.parameter("w")),
                   flatten(grad(sum(square(slope)), x))});
  };
  const Tensor x = results["root_or_square/x"], eager = derivatives(x);
  EXPECT_TRUE(min(isfinite(eager)).item<bool>());
  EXPECT_TRUE(near(compile(derivatives)(x), eager, 1e-5));
}

}  // namespace
}  // namespace glia::test
