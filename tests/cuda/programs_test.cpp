// Whole processes: with no driver, no device, or another chip.
#include "cli/command.hpp"
#include "cuda/fixture.hpp"

namespace glia::test {
namespace {

using GpuCommand = NeedsGpu<Command>;

class EmulatedCommand : public Command {
 protected:
  void SetUp() override {
    if (emulated("LAUNCHES") == nullptr) GTEST_SKIP() << "this needs the emulator";
    output_of("train job.toml");
  }

  Outcome predict(const std::string& settings) const {
    return glia("predict " + model + " data.csv --device cuda",
                "GLIA_KERNEL_CACHE=cache " + settings);
  }
};

TEST_F(GpuCommand, TrainsAndPredictsAsOnTheCpu) {
  output_of("train job.toml --out cpu");
  const Outcome run = glia("train job.toml --device cuda");
  ASSERT_EQ(run.status, 0) << run.err;
  EXPECT_TRUE(has(run.err, "on cuda:0"));
  EXPECT_TRUE(near(metrics().numbers("val_loss"), metrics("cpu").numbers("val_loss"), 1e-5));
  const std::string predict = "predict " + model + " data.csv";
  EXPECT_TRUE(near(table_from(predict + " --device cuda").numbers("pressure"),
                   table_from(predict).numbers("pressure"), 1e-6));
}

TEST_F(Command, ACpuRunLoadsNoCudaLibrary) {
  const Outcome run = glia("train job.toml", "LD_PRELOAD= LD_DEBUG=files");
  EXPECT_TRUE(has(run.err, "libglia.so"));
  EXPECT_FALSE(has(run.err, "libglia_cuda") || has(run.err, "libcu"));
}

TEST_F(EmulatedCommand, SaysWhyThereIsNoGpu) {
  const Outcome none = predict("GLIA_EMULATOR_GPUS=0"),
                old = predict("GLIA_EMULATOR_ARCHITECTURE=70");
  EXPECT_EQ(none.status, 2);
  EXPECT_TRUE(
      has(none.err, "--device cuda: device cuda:0 is not available: this process sees 0 GPUs"));
  EXPECT_TRUE(has(old.err, "sm_70"));
  std::filesystem::create_directory(scratch.path("no driver"));
  scratch.write("no driver/libcuda.so.1", "");
  EXPECT_TRUE(has(predict("LD_PRELOAD= LD_LIBRARY_PATH='no driver'").err, "needs NVIDIA's driver"));
}

TEST_F(EmulatedCommand, KeepsKernelsForEachChip) {
  const std::string expected = predict("").out;
  const Names kept = scratch.list("cache");
  ASSERT_FALSE(kept.empty());
  const auto written = [&] {
    return std::filesystem::last_write_time(scratch.path("cache/" + kept[0]));
  };
  const auto before = written();
  EXPECT_EQ(predict("").out, expected);
  EXPECT_EQ(written(), before);
  scratch.write("cache/" + kept[0], contents(scratch.path("cache/" + kept[0])).substr(0, 100));
  EXPECT_EQ(predict("").out, expected);
  EXPECT_EQ(predict("GLIA_KERNEL_CACHE=data.csv/no").out, expected);
  // NVRTC does not know the second, which so gets PTX.
  for (const std::string chip : {"80", "990"})
    EXPECT_EQ(predict("GLIA_EMULATOR_ARCHITECTURE=" + chip).out, expected);
  EXPECT_EQ(scratch.list("cache").size(), 3 * kept.size());
}

}  // namespace
}  // namespace glia::test
