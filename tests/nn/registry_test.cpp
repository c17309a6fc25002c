#include <glia/nn.hpp>
#include <glia/ops.hpp>

#include "support/expect.hpp"

#include <cmath>

// Configs, the modules that they describe, and the refusal of impossible ones.
namespace glia::nn {
namespace {

using test::fails;

Config layers(const char* type, std::vector<Config> list) {
  return {{"type", type}, {"layers", Config::list(std::move(list))}};
}

Config at(const char* origin, Config config) { return config.set_origin(origin); }

TEST(Config, ReadsValuesAsTheirKindOnly) {
  const Config config{{"out", 1e3}, {"p", 1}, {"size", Shape{2, 3}}, {"bias", true}, {"x", 2.5}};
  EXPECT_EQ(config.get<std::int64_t>("out"), 1000);
  EXPECT_EQ(config.get<double>("p"), 1);
  EXPECT_EQ(config.get<Axes>("size"), (Shape{2, 3}));
  EXPECT_EQ(config.get<Axes>("p"), Shape{1});
  EXPECT_EQ(config.get("absent", 0.5), 0.5);
  EXPECT_TRUE(fails([&] { config.get<std::int64_t>("x"); }, {"'x' must be an integer, not 2.5"}));
  EXPECT_TRUE(fails([&] { config.get<double>("bias"); }, {"'bias' must be a number, not true"}));
  EXPECT_TRUE(fails([&] { config.get<bool>("p"); }, {"'p' must be true or false, not 1"}));
  EXPECT_TRUE(fails([&] { config["in"]; }, {"'in' is missing"}));
  EXPECT_TRUE(fails([] { Config(1e300).as<std::int64_t>(); }, {"must be an integer"}));
}

TEST(Config, ReadsNumbersAndTextsAsThePlainTypesOfCpp) {
  const Config config{{"out", 300}, {"rate", 0.5}};
  EXPECT_EQ(config.get("out", 1), 300);
  EXPECT_EQ(config.get<float>("rate"), 0.5f);
  EXPECT_EQ(config.get("activation", "relu"), "relu");
  EXPECT_TRUE(fails([&] { config.get<std::uint8_t>("out"); }, {"'out'", "0 to 255", "300"}));
}

TEST(Config, ComparesByContentAndPrintsAsToml) {
  const Config config{{"name", "a\"b\n"}, {"size", Shape{2, 3}}, {"p", 0.5}};
  EXPECT_EQ(to_string(config), R"({name = "a\"b\u000a", size = [2, 3], p = 0.5})");
  EXPECT_EQ((Config{{"a", 1}, {"b", 2}}), at("job:1", {{"b", 2.0}, {"a", 1}}));
  EXPECT_NE((Config{{"a", 1}}), (Config{{"a", true}}));
}

TEST(MakeModule, InfersSizesAndDtypeThroughContainers) {
  const Module model = make_module(
      layers("sequential",
             {{{"type", "conv2d"}, {"out", 4}, {"kernel_size", 3}, {"padding", "same"}},
              "batch_norm",
              {{"type", "max_pool2d"}, {"kernel_size", 2}},
              layers("branches", {"identity", {{"type", "group_norm"}, {"num_groups", 2}}}),
              layers("parallel", {"instance_norm", "relu"}),
              "concat",
              "flatten",
              layers("residual", {"layer_norm", layers("recompute", {"gelu"})}),
              {{"type", "linear"}, {"out", 10}, {"name", "head"}}}),
      {{{1, 3, 6, 6}, DType::float64}});
  EXPECT_EQ(model.parameter("0.weight").shape(), (Shape{4, 3, 3, 3}));
  EXPECT_EQ(model.parameter("head.weight").type(), (TensorType{{10, 72}, DType::float64}));
  EXPECT_TRUE(model.child("1").training());
  EXPECT_EQ(model(randn({5, 3, 6, 6}, DType::float64)).shape(), (Shape{5, 10}));
}

TEST(MakeModule, InfersTheSizesOfSequenceLayers) {
  const Module model =
      make_module(layers("sequential", {{{"type", "embedding"}, {"num_embeddings", 9}, {"out", 4}},
                                        "learned_positions",
                                        {{"type", "decoder_block"}, {"nhead", 2}},
                                        {{"type", "gru"}, {"out", 3}, {"bidirectional", true}},
                                        {{"type", "multihead_attention"}, {"num_heads", 3}},
                                        {{"type", "select"}, {"dim", 1}, {"index", -1}}}),
                  {{{1, 5}, DType::int64}});
  EXPECT_EQ(model.parameter("1.weight").shape(), (Shape{5, 4}));
  EXPECT_EQ(model(randint(0, 9, {2, 5})).shape(), (Shape{2, 6}));
}

TEST(MakeModule, AFaultHasItsOriginPathAndCause) {
  const std::vector<std::pair<Config, std::vector<std::string>>> faults{
      {"rleu", {"unknown layer type 'rleu'", "did you mean 'relu'"}},
      {5, {"must be a name, or a table with a 'type', not 5"}},
      {{{"type", "linear"}}, {"(linear)", "'out' is missing"}},
      {{{"type", "linear"}, {"ot", 3}}, {"unknown key 'ot'", "did you mean 'out'"}},
      {{{"type", "linear"}, {"out", 0}}, {"'out' must be at least 1, not 0"}},
      {{{"type", "linear"}, {"out", "8"}}, {"'out' must be an integer, not \"8\""}},
      {{{"type", "linear"}, {"out", 2}, {"in", 5}}, {"[2, 4, 6]", "5"}},
      {{{"type", "linear"}, {"out", 2}, {"dim", 0}}, {"'in' cannot be inferred"}},
      {{{"type", "linear"}, {"out", 1e15}}, {"(linear)"}},
      {{{"type", "dropout"}, {"p", -0.1}}, {"'p' must be from 0 to 1, not -0.1"}},
      {{{"type", "gelu"}, {"approximate", "tan"}}, {"did you mean 'tanh'"}},
      {{{"type", "multihead_attention"}, {"num_heads", 4}}, {"4 does not divide 6"}},
      {{{"type", "conv1d"}, {"out", 2}, {"kernel_size", 7}}, {"(conv1d)", "kernel", "7", "6"}},
      {{{"type", "conv2d"}, {"out", 2}, {"kernel_size", 1}}, {"4 axes", "[2, 4, 6]"}},
      {{{"type", "max_pool1d"}, {"kernel_size", 7}}, {"(max_pool1d)", "kernel", "7", "6"}},
      {{{"type", "softmax"}, {"dim", 3}}, {"(softmax)", "3"}},
      {{{"type", "elementwise"}, {"operator", "mine"}}, {"'mine'", "register_type"}},
      {{{"type", "sequential"}, {"layers", "relu"}}, {"'layers' must be a list"}},
  };
  for (auto [layer, parts] : faults) {
    const Config inner = layers("sequential", {"tanh", at("job.toml:7", layer)});
    const Config model = at("job.toml:1", layers("sequential", {"relu", "relu", inner}));
    const auto make = [&] { make_module(model, {{{2, 4, 6}}}); };
    parts.emplace_back("job.toml:7: module '2.1'");
    EXPECT_TRUE(fails(make, parts)) << layer;
    EXPECT_THROW(make(), InputError) << layer;
  }
}

TEST(MakeModule, BlamesTheLineOfTheOptionIfItHasOne) {
  const Config layer = at("job:3", {{"type", "linear"}, {"in", 2}, {"out", at("job:5", -1)}});
  EXPECT_TRUE(fails([&] { make_module(layer); }, {"job:5: linear: 'out'"}));
}

TEST(Constructors, RefuseImpossibleOptions) {
  const std::vector<std::pair<std::function<Module()>, std::string>> faults{
      {[] { return Linear(-1, 2); }, "linear: 'in' must be at least 1, not -1"},
      {[] { return Dropout(NAN); }, "'p' must be from 0 to 1, not nan"},
      {[] { return Residual(INFINITY); }, "'scale' must be finite"},
      {[] { return Embedding(3, 2, {.padding_idx = 3}); }, "'padding_idx' must be below 3"},
      {[] { return Softplus(0); }, "'beta' must be above 0"},
      {[] { return Slice(1, 0, 4, 0); }, "'step' must be at least 1"},
      {[] { return mlp({4}, ReLU()); }, "two widths or more"},
      {[] { return LayerNorm(4, {.eps = -1}); }, "'eps' must be at least 0"},
      {[] { return BatchNorm(4, {.momentum = 2}); }, "'momentum' must be from 0 to 1"},
      {[] { return LayerNorm(4, {.momentum = 0.1}); }, "'momentum' is for batch norm only"},
      {[] { return RMSNorm(4, {.momentum = 0.5}); }, "'momentum' is for batch norm only"},
      {[] { return GroupNorm(2, 4, {.track_running_stats = true}); }, "for batch norm only"},
      {[] { return InstanceNorm(4, {.track_running_stats = true}); }, "for batch norm only"},
      {[] { return GroupNorm(3, 4); }, "3 does not divide 4"},
      {[] { return Conv2d(4, 6, 3, {.groups = 4}); }, "'groups' must divide 'out'"},
      {[] {
         return Conv2d(1, 1, {3, 3, 3});
       },
       "one integer or a list of 2, not [3, 3, 3]"},
      {[] {
         return Conv2d(1, 1, 3, {.stride = {1, 0}});
       },
       "'stride' must be at least 1"},
      {[] { return Conv1d(1, 1, 3, {.padding = 1, .same = true}); }, "both given and \"same\""},
      {[] { return Conv1d(1, 1, 3, {.output_padding = 1}); }, "transposed convolutions only"},
      {[] { return ConvTranspose1d(1, 1, 3, {.same = true}); }, "cannot be \"same\""},
      {[] { return ConvTranspose1d(1, 1, 3, {.stride = 2, .output_padding = 2}); },
       "'output_padding' must be below"},
      {[] { return MaxPool1d(2, {.padding = 2}); }, "at most half of the kernel"},
      {[] { return MaxPool1d(2, {.count_include_pad = false}); }, "for average pooling only"},
      {[] { return GRU(2, 2, {.dropout = 0.5}); }, "'dropout' acts between layers"},
      {[] { return Upsample(2, {.align_corners = true}); }, "'align_corners' is for linear"},
      {[] { return LSTM(2, 2, {.num_layers = 0}); }, "'num_layers' must be at least 1"},
      {[] { return MultiheadAttention(10, 4); }, "'num_heads' must divide 'embed_dim'"},
      {[] { return MultiheadAttention(10, 0); }, "'num_heads' must be at least 1"},
      {[] { return DecoderBlock(8, 2, -0.5); }, "'dropout' must be from 0 to 1"},
      {[] { return TransformerEncoderLayer(8, 2, {.activation = "gleu"}); }, "mean 'gelu'"},
      {[] { return GPT2({.n_head = 5}); }, "gpt2: 'n_head' must divide 'n_embd'"},
  };
  for (const auto& [make, message] : faults) EXPECT_TRUE(fails(make, {message}));
}

TEST(Calls, RefuseOptionsThatWouldHaveNoEffect) {
  const Tensor x = ones({1, 3, 4});
  EXPECT_TRUE(fails([&] { interpolate(x, 8, {.align_corners = true}); }, {"align_corners"}));
  const TransformerEncoderLayer layer(4, 2, {.dim_feedforward = 4});
  EXPECT_TRUE(fails([&] { layer.run(x, Tensor(), {}, {.is_causal = true}); }, {"cross-attention"}));
}

}  // namespace
}  // namespace glia::nn
