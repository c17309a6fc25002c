// Runs each example, in miniature if it is long, and holds it near the result that the docs give.

#include <glia/archive.hpp>
#include <glia/ops.hpp>
#include <glia/random.hpp>

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <numbers>

#include "support/scratch.hpp"

namespace glia::test {
namespace {

class Example : public ::testing::Test {
 protected:
  /// Runs a command line in the scratch folder, and tells whether it succeeded.
  bool run(const std::string& command) {
    const std::string line = "cd '" + scratch.path() + "' && '" EXAMPLES_DIR "'/" + command;
    const bool succeeded = std::system((line + " > output 2>&1").c_str()) == 0;
    output = contents(scratch.path("output"));
    return succeeded;
  }

  bool printed(const std::string& text) const { return output.find(text) != std::string::npos; }

  /// The number that the last run printed after the label, or NaN.
  double figure(const std::string& label) const {
    if (!printed(label + ": ")) return std::nan("");
    return std::stod(output.substr(output.find(label + ": ") + label.size() + 2));
  }

  void TearDown() override {
    if (HasFailure()) std::puts(output.c_str());
  }

  Scratch scratch;
  std::string output;
};

TEST_F(Example, OwnKernelsRunOnTheCpuToo) {
  if (!std::filesystem::exists(EXAMPLES_DIR "/own_kernels")) GTEST_SKIP() << "it needs nvcc";
  ASSERT_TRUE(run("own_kernels cpu"));
  EXPECT_LT(figure("heat lost"), 1e-5);
  EXPECT_LT(figure("relative error"), 0.035);
}

TEST_F(Example, CharGptLearnsARepeatedLine) {
  std::string text;
  for (int i = 0; i < 200; ++i) text += "αβγ δ, ";
  scratch.write("text.txt", text);
  ASSERT_TRUE(run("char_gpt text.txt 600 16"));
  EXPECT_LT(figure("validation loss"), 0.05);  // The characters' frequencies alone give 1.75.
  EXPECT_TRUE(printed("αβγ δ, αβγ δ, "));
  const double in_float32 = figure("validation loss");
  ASSERT_TRUE(run("char_gpt text.txt 600 16 bfloat16"));
  EXPECT_NEAR(figure("validation loss"), in_float32, 0.005);
}

TEST_F(Example, TheBenchmarkRunsEveryWorkload) {
  ASSERT_TRUE(run("glia-bench --json --seconds 0 --width 24 --depth 1 --batch 1"));
  EXPECT_EQ(std::ranges::count(output, '\n'), 15);
  EXPECT_GT(figure("\"step_ms\""), 0);
  ASSERT_TRUE(run("glia-bench --json --seconds 0 --micro-batches 2 surrogate"));
  EXPECT_EQ(figure("\"micro_batches\""), 2);
  EXPECT_FALSE(run("glia-bench --heads 2 cnn"));
}

TEST_F(Example, TheBenchmarkTimesFourierTransforms) {
  ASSERT_TRUE(run("glia-bench fft --json --seconds 0 --batch 1"));
  EXPECT_EQ(std::ranges::count(output, '\n'), 39);
  EXPECT_GT(figure("\"step_ms\""), 0);
}

TEST_F(Example, DarcyCarriesOverToAFinerGrid) {
  // A stand-in for the flow: the pressure is a smoothed and shifted copy of a sum of waves.
  manual_seed(1);
  TensorMap arrays;
  for (const std::string part : {"train", "test", "test32"}) {
    const std::int64_t size = part == "test32" ? 16 : 8;
    const Tensor across = arange(size, DType::float32) * (2 * std::numbers::pi / size);
    const Tensor down = unsqueeze(across, 1), a = randn({2, part == "train" ? 128 : 16, 1, 1});
    arrays.set(part + "_x", a[0] * sin(across + down) + a[1] * cos(2 * down));
    arrays.set(part + "_y", a[0] * cos(across + down) + a[1] * cos(2 * down) / 4 + 1);
  }
  save(arrays, scratch.path("flow.safetensors"));
  ASSERT_TRUE(run("darcy flow.safetensors 40 8"));
  EXPECT_LT(figure("error on the same grid"), 0.05);  // The mean field gives 0.4.
  EXPECT_LT(figure("error on the finer grid"), 0.05);
}

TEST_F(Example, CoraSpreadsLabelsAlongEdges) {
  // Three rings of papers that cite their own class. Only every second paper has a telling word.
  const Tensor papers = arange(60), labels = mod(papers, 3), next = mod(papers + 3, 60);
  const Tensor words = where(mod(papers, 2) == 0, labels, 3);
  save({{"features", one_hot(words, 4, DType::uint8)},
        {"labels", labels},
        {"senders", concat({papers, next})},
        {"receivers", concat({next, papers})},
        {"train", slice(papers, 0, 0, 30)},
        {"test", slice(papers, 0, 30, 60)}},
       scratch.path("graph.safetensors"));
  ASSERT_TRUE(run("cora graph.safetensors 60"));
  EXPECT_GT(figure("mean test accuracy"), 0.95);
}

TEST_F(Example, BurgersApproachesTheExactSolution) {
  ASSERT_TRUE(run("burgers 400 1000"));
  EXPECT_LT(figure("loss after Broyden"), figure("loss after Adam") / 1000);
  EXPECT_LT(figure("relative L2 error"), 0.3);
}

TEST_F(Example, Lorenz96LearnsItsClosure) {
  ASSERT_TRUE(run("lorenz96 40 50"));
  EXPECT_LT(figure("last loss"), figure("first loss") / 10);
}

TEST_F(Example, NeuralOdeFitsTheOrbits) {
  ASSERT_TRUE(run("neural_ode 150"));
  EXPECT_LT(figure("last loss"), 0.01);
}

TEST_F(Example, RobertsonMatchesSciPyAndRecoversItsRates) {
  ASSERT_TRUE(run("robertson"));
  EXPECT_LT(figure("relative difference from SciPy"), 1e-6);
  EXPECT_LT(figure("relative error of the rates"), 1e-5);
}

TEST_F(Example, LennardJonesLearnsForces) {
#ifdef GLIA_WITH_ONNX
  ASSERT_TRUE(run("lennard_jones 3000 " + scratch.path("forces.onnx")));
  EXPECT_LT(figure("force difference of the ONNX file"), 1e-5);
#else
  ASSERT_TRUE(run("lennard_jones"));
#endif
  EXPECT_LT(figure("relative force error"), 0.03);
}

TEST_F(Example, UNetBeatsPredictingNoChange) {
  ASSERT_TRUE(run("unet 600 8"));
  EXPECT_LT(figure("error relative to predicting no change"), 0.018);
}

TEST_F(Example, Seq2SeqLearnsShortSequences) {
  ASSERT_TRUE(run("seq2seq 300 4"));
  EXPECT_GT(figure("unseen sequences exactly right"), 0.99);
}

TEST_F(Example, CustomLayerSurvivesCloningAndLoading) {
  ASSERT_TRUE(run("custom_layer model.safetensors"));
  EXPECT_LT(figure("mean squared error"), 1e-4);
  EXPECT_TRUE(printed("the loaded model gives the same: ok"));
}

TEST_F(Example, BadArgumentsAreNamed) {
  EXPECT_FALSE(run("unet 10x"));
  EXPECT_TRUE(printed("'10x' is not a positive whole number"));
  EXPECT_FALSE(run("cora"));
  EXPECT_TRUE(printed("GRAPH.npz"));
  EXPECT_FALSE(run("char_gpt absent.txt"));
  EXPECT_TRUE(printed("cannot open absent.txt"));
}

TEST_F(Example, EmulatorKeepsItsBoundAndItsLawInFortran) {
  if (!std::filesystem::exists(EXAMPLES_DIR "/emulate_columns"))
    GTEST_SKIP() << "no Fortran or NetCDF";
  std::filesystem::copy("../../examples/emulator.toml", scratch.path());
  ASSERT_TRUE(run("climate_columns climate 6 4"));
  ASSERT_TRUE(run("glia train emulator.toml --set train.epochs=3"));
  ASSERT_TRUE(run("emulate_columns runs/emulator"));
  EXPECT_EQ(figure("least rain"), 0);
  EXPECT_GT(figure("most rain"), 1e-5);
  EXPECT_LT(figure("worst relative error of the water budget"), 1e-12);
}

}  // namespace
}  // namespace glia::test
