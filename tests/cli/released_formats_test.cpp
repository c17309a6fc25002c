// The fixtures were written by the releases that had these formats. They are never to be written
// again.
#include "cli/command.hpp"

namespace glia::test {
namespace {

class Format1 : public Command {
 protected:
  static std::string fixture(const std::string& name) {
    return std::filesystem::absolute("fixtures/format1/" + name);
  }

  Table predicted(const std::string& file, const std::string& data) const {
    return table_from(fmt::format("predict '{}' '{}'", fixture(file), fixture(data)));
  }

  /// Compares all columns but `changed` with what that release predicted, to float32's rounding.
  void expect_as_before(const std::string& job, const std::string& data,
                        const std::string& changed = "") const {
    const Table now = predicted(job, data), before = read_table(fixture(job + "/predicted.csv"));
    ASSERT_EQ(now.names(), before.names());
    for (const std::string& name : before.names()) {
      if (name == "class") {
        EXPECT_EQ(now.text(name), before.text(name));
      }
      if (name == "class" || name == changed) continue;
      const Tensor expected = before.numbers(name);
      EXPECT_LT(max(abs(now.numbers(name) - expected)).item<double>(),
                1e-6 * max(abs(expected)).item<double>())
          << name;
    }
  }
};

TEST_F(Format1, ATableModelPredictsAsBeforeButForItsConstant) {
  expect_as_before("table", "table.csv", /*changed=*/"zero");
  EXPECT_EQ(max(abs(predicted("table", "table.csv").numbers("zero"))).item<double>(), 0);
}

TEST_F(Format1, AClassifierPredictsAsBefore) { expect_as_before("classifier", "table.csv"); }
TEST_F(Format1, AModelOfPatternsPredictsAsBefore) { expect_as_before("pattern", "x-2.npy"); }
TEST_F(Format1, AnImportedModelPredictsAsBefore) {
  expect_as_before("closure", "strains.safetensors");
}

#ifdef GLIA_WITH_HDF5
TEST_F(Format1, ANetcdfModelPredictsAsBefore) { expect_as_before("columns", "columns.nc"); }
#endif

#if defined(GLIA_WITH_HDF5) && defined(GLIA_WITH_ONNX)
TEST_F(Format1, AnExportStillKnowsItsNames) {
  const Table before = read_table(fixture("columns/predicted.csv"));
  EXPECT_TRUE(near(predicted("columns/exported.onnx", "columns.nc").numbers("heating.1"),
                   before.numbers("heating.1"), 1e-6));
  EXPECT_TRUE(near(predicted("classifier/exported.onnx", "table.csv").numbers("probability.1"),
                   predicted("classifier", "table.csv").numbers("probability.gusty"), 1e-6));
}
#endif

TEST_F(Format1, InspectShowsTheSignature) {
  EXPECT_TRUE(has(output_of("inspect '" + fixture("columns") + "'"), "[level 3]"));
  const std::string text = output_of("inspect '" + fixture("classifier/checkpoint.safetensors'"));
  EXPECT_TRUE(has(text, "classes  'calm', 'gusty', 'rough'"));
  EXPECT_TRUE(has(text, "checkpoint  {steps = 5"));
}

/// Its models come from the jobs and the data of format 1.
using Format2 = Format1;

TEST_F(Format2, ModelsPredictAsBefore) {
  expect_as_before("../format2/table", "table.csv", /*changed=*/"zero");
  expect_as_before("../format2/classifier", "table.csv");
  expect_as_before("../format2/pattern", "x-2.npy");
  expect_as_before("../format2/closure", "strains.safetensors");
#ifdef GLIA_WITH_HDF5
  expect_as_before("../format2/columns", "columns.nc");
#endif
}

}  // namespace
}  // namespace glia::test
