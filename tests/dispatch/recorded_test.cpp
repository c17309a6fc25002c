#include <glia/nn.hpp>
#include <glia/ops.hpp>
#include <glia/predictor.hpp>

#include "support/expect.hpp"

namespace glia::test {
namespace {

Config list(std::vector<Config> items = {}) { return Config::list(std::move(items)); }
Config in(int place) { return {{"in", place}}; }

Config node(const char* op, std::vector<Config> inputs, std::vector<Config> outputs,
            std::vector<Config> arguments) {
  return {{"op", op},
          {"in", list(std::move(inputs))},
          {"out", list(std::move(outputs))},
          {"attributes", Config{{"arguments", list(std::move(arguments))}}}};
}

/// From "x" to "y", which are [batch, 2], with the parameter "gain" and the buffer "calls".
Config graph(std::vector<Config> nodes) {
  const auto one = [](const char* name, const char* dtype, const Config& shape) {
    return list({Config{{"name", name}, {"dtype", dtype}, {"shape", shape}}});
  };
  return {{"inputs", one("x", "float32", list({"batch", 2}))},
          {"outputs", one("y", "float32", list({"batch", 2}))},
          {"parameters", one("gain", "float32", list({2}))},
          {"buffers", one("calls", "int64", list())},
          {"nodes", list(std::move(nodes))}};
}

nn::Module recorded(std::vector<Config> nodes, const Config& training = {}) {
  Config config{{"type", "recorded"}, {"graph", graph(std::move(nodes))}};
  if (training != Config()) config.set("training", training);
  return nn::restore_module(config,
                            {{{"gain", tensor({1.F, 2.F})}, {"calls", scalar(0, DType::int64)}}});
}

const Config scaled = node("glia.multiply", {"x", "gain"}, {"y"}, {in(0), in(1)});

TEST(Recorded, FollowsTheSizesAndTheDtypeOfEachCall) {
  const nn::Module model = recorded(
      {node("glia.size", {"x"}, {"n"}, {in(0), 0}),
       node("glia.full", {"n"}, {"rows"}, {list({in(0), 1}), in(0), Config{{"dtype", "float32"}}}),
       node("glia.multiply", {"rows", "gain"}, {"y"}, {in(0), in(1)})});
  EXPECT_TRUE(holds(model(ones({1, 2})), {1, 2}));
  model.to(DType::float64);
  EXPECT_TRUE(near(model(ones({2, 2})), tensor({2., 4., 2., 4.}, {2, 2})));
}

TEST(Recorded, HasAGraphForEachMode) {
  const nn::Module model =
      recorded({scaled}, graph({scaled, node("glia.add", {"calls"}, {"next"}, {in(0), 1}),
                                node("glia.assign", {"calls", "next"}, {}, {in(0), in(1)})}));
  model(ones({3, 2}));
  EXPECT_TRUE(holds(Predictor(model)(ones({1, 2})), {1, 2}));
  EXPECT_TRUE(holds(model.buffer("calls"), {1}));
  EXPECT_TRUE(fails(
      [] {
        recorded({scaled}, "it draws a branch")(ones({1, 2}));
      },
      {"only in evaluation mode", "it draws a branch"}));
}

TEST(Recorded, RefusesAGraphThatItCannotRun) {
  const auto run = [](const Config& only) { return [=] { recorded({only})(ones({3, 2})); }; };
  EXPECT_TRUE(fails(run(node("glia.later", {}, {"y"}, {})), {"not supported", "glia.later"}));
  EXPECT_TRUE(fails(run(node("glia.host_call", {}, {"y"}, {})), {"not supported"}));
  EXPECT_TRUE(fails(run(node("glia.sin", {"x"}, {"y"}, {in(1)})), {"no input number 2"}));
  EXPECT_TRUE(fails(run(node("glia.unbind", {"x"}, {"y"}, {in(0), 0})), {"gives 3 results"}));
  EXPECT_TRUE(fails(run(node("glia.size", {"x"}, {"y"}, {in(0), 0})), {"undefined"}));
}

}  // namespace
}  // namespace glia::test
