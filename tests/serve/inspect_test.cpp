#include "support/scratch.hpp"

#include <glia/inspect.hpp>
#include <glia/model_file.hpp>
#include <glia/nn.hpp>
#include <glia/ops.hpp>

#include <gtest/gtest.h>

namespace glia::test {
namespace {

::testing::AssertionResult shows(const Config& report, const std::string& part) {
  const std::string text = format_inspection(report);
  return ::testing::AssertionResult(text.find(part) != std::string::npos) << text;
}

TEST(Inspect, ShowsAModelAsATreeWithShapes) {
  const Scratch scratch;
  const auto block = [] { return nn::Sequential{nn::Conv1d(2, 2, 1), nn::ReLU()}; };
  const nn::Sequential network{nn::Conv1d(1, 2, 1), block(), block()};
  save(network.with_signature({{{"u", {1, Signature::dynamic}}}, {{"v", {2, Signature::dynamic}}}}),
       scratch.path("model.safetensors"));
  const Config report = inspect_file(scratch.path("model.safetensors"));
  EXPECT_EQ(report["model"].get<int>("parameters"), 16);
  const std::vector<Config>& layers = report["model"]["layers"].items();
  ASSERT_EQ(layers.size(), 2);
  EXPECT_EQ(layers[1].get<int>("repeats"), 2);
  EXPECT_EQ(layers[1]["layers"].items()[0]["outputs"], Config::list({Shape{-1, 2, -1}}));
  EXPECT_TRUE(shows(report, "└─ 1 (first of 2 alike)  sequential  [any, 2, any]  6\n   ├─ 0"));
}

TEST(Inspect, ShowsWhatShapesAPrediction) {
  const Signature signature{
      .inputs = {{.name = "q", .units = "kg/kg", .transform = "log"}},
      .outputs = {{.name = "rain", .units = "mm", .loss = "huber", .weight = 2, .lower = 0}},
      .laws = {{"water", "rain = q", 0.5}},
      .rollout = Signature::Rollout{"time", 6, "hours since 2000-01-01", 2}};
  const Scratch scratch;
  save(nn::Linear(1, 1).with_signature({{{"q"}}, {{"rain"}}}), scratch.path("model.safetensors"));
  Config report = inspect_file(scratch.path("model.safetensors"));
  Config described = signature.to_config();
  report.set("signature", described.set("output_ports", report["signature"]["output_ports"]));
  for (const char* part : {"kg/kg  transform log\n", "mm     at least 0; loss huber; weight 2\n",
                           "law water  rain = q (penalty 0.5)", "steps of 6 hours, history 2"})
    EXPECT_TRUE(shows(report, part));
}

#ifdef GLIA_WITH_HDF5
TEST(Inspect, ShowsDates) {
  const Scratch scratch;
  const Config hours{{"units", "hours since 2000-02-28"}, {"calendar", "noleap"}};
  write_netcdf(scratch.path("t.nc"), {{"time", 6 * arange(6), {"time"}, hours},
                                      {"uneven", tensor({0.0, 1.0, 3.0}), {"uneven"}, hours}});
  const Config report = inspect_file(scratch.path("t.nc"));
  EXPECT_EQ(report["arrays"].items()[0]["dates"].get<double>("step"), 6);
  EXPECT_TRUE(shows(report, "2000-02-28 to 2000-03-01 06:00:00, every 6 hours, noleap calendar"));
  EXPECT_TRUE(shows(report, "uneven steps of 1 to 2 hours"));
}
#endif

}  // namespace
}  // namespace glia::test
