// Models of format 1: those that an earlier release wrote, and small ones of each other kind.
#include <glia/glia.hpp>

#include "support/expect.hpp"
#include "support/scratch.hpp"

#include <cfloat>
#include <cmath>

namespace glia::test {
namespace {

std::string format1(const std::string& name) { return "../cli/fixtures/format1/" + name; }

Tensor columns_of(const std::string& path, const std::vector<std::string>& names) {
  const Table table = read_table(format1(path));
  std::vector<Tensor> columns;
  columns.reserve(names.size());
  for (const std::string& name : names) columns.push_back(table.numbers(name));
  return stack(columns, 1);
}

TEST(Format1, ATableModelPredictsAsItDidButForItsConstant) {
  const nn::Module model = load_model(format1("table"));
  const Tensor y = model(columns_of("table.csv", {"speed", "angle", "same"}));
  EXPECT_TRUE(near(slice(y, 1, 0, 1), columns_of("table/predicted.csv", {"drag"}), 1e-6));
  EXPECT_TRUE(near(select(y, 1, 1), zeros({y.size(0)}, DType::float64)));
  EXPECT_TRUE(model.signature()->inputs[0].is_named);
}

TEST(Format1, AClassifierKeepsItsClassesAndACheckpointItsLoss) {
  const nn::Module model = load_model(format1("classifier"));
  EXPECT_TRUE(
      near(softmax(model(columns_of("table.csv", {"speed", "angle"})), 1).to(DType::float64),
           columns_of("classifier/predicted.csv",
                      {"probability.calm", "probability.gusty", "probability.rough"}),
           1e-6));
  EXPECT_EQ(model.signature()->outputs[0].classes,
            (std::vector<std::string>{"calm", "gusty", "rough"}));
  EXPECT_EQ(model.signature()->outputs[0].index_count, 3);
  EXPECT_EQ(load_model(format1("table/checkpoint.safetensors")).signature()->outputs[0].loss.type(),
            "l1");
}

TEST(Format1, NamesCountWhereTheFileHadDimensions) {
  const Signature::Field level = load_model(format1("columns")).signature()->inputs[0];
  EXPECT_TRUE(level.is_named);
  EXPECT_EQ(level.axes[0].name, "level");
  EXPECT_EQ(level.sample_dims, (std::vector<std::string>{"time", "column"}));
  const nn::Module pattern = load_model(format1("pattern"));
  EXPECT_FALSE(pattern.signature()->inputs[0].is_named);
  EXPECT_TRUE(near(pattern(read_array(format1("x-2.npy"))).to(DType::float64),
                   columns_of("pattern/predicted.csv", {"y"}), 1e-6));
}

TEST(Format1, AnImportedModelGetsItsOwnInputsBack) {
  const TensorMap data = read_arrays(format1("strains.safetensors"));
  const nn::Module model = load_model(format1("closure"));
  EXPECT_TRUE(near(model(data["strain"], data["density"]).to(DType::float64),
                   columns_of("closure/predicted.csv", {"stress.0", "stress.1", "heat"}), 1e-6));
  EXPECT_EQ(model.without_signature().call({data["strain"], data["density"]}).size(), 2);
}

TEST(Format1, IsWrittenAsFormat2UnlessItIsOnlyCopied) {
  const Scratch scratch;
  for (const std::string name : {"table", "classifier", "columns", "closure", "pattern"}) {
    for (const std::string& file :
         {name + "/model.safetensors", name + "/checkpoint.safetensors"}) {
      const nn::Module model = load_model(format1(file));
      save(model, scratch.path("new"));
      EXPECT_NE(contents(scratch.path("new")).find(R"("glia.version":"2")"), std::string::npos);
      EXPECT_EQ(load_model(scratch.path("new")).config(), model.config()) << file;
      save(load_archive(format1(file)), scratch.path("copy"));
      EXPECT_EQ(load_model(scratch.path("copy")).config(), model.config()) << file;
    }
  }
}

class Format1Schema : public ::testing::Test {
 protected:
  /// Inputs or targets from 0 to 4 that stay as they are, but for the statistics in `more`.
  static Config side(const nn::Named<Shape>& variables, const Shape& shape, std::int64_t axis,
                     const std::string& normalize = "none", const Config& more = {}) {
    Config list, result{{"named", false}, {"shape", shape}, {"axis", axis}};
    for (const auto& [name, sizes] : variables) {
      list.push_back({{"name", name}, {"shape", sizes}, {"normalize", normalize}});
    }
    for (const auto& [key, value] : {std::pair("shift", 0), {"scale", 1}, {"min", 0}, {"max", 4}}) {
      result.set(key, more.contains(key) ? more[key] : Config(Shape::filled(shape[axis], value)));
    }
    return result.set("variables", list);
  }

  nn::Module load_with(const nn::Module& network, const Config& given) const {
    Config schema{{"input_dtype", "float32"},
                  {"output", "values"},
                  {"classes", Config::list()},
                  {"class_axis", 1}};
    for (const std::string& key : given.keys()) schema.set(key, given[key]);
    save(Archive{network.state().tensors,
                 {{"glia.version", "1"},
                  {"glia.architecture", to_json(network.config())},
                  {"glia.schema", to_json(schema)}}},
         scratch.path("old"));
    return load_model(scratch.path("old"));
  }

  Scratch scratch;
};

TEST_F(Format1Schema, ChannelsKeepTheirStatistics) {
  const Config statistics{{"shift", Shape{10, 20, 30}}, {"scale", Shape{1, 2, 4}}};
  const Tensor shift = tensor({10.0F, 20.0F, 30.0F}), scale = tensor({1.0F, 2.0F, 4.0F});
  const nn::Conv1d convolution(3, 1, 1);
  const nn::Module first = load_with(
      convolution,
      {{"inputs", side({{"wind", {2, 5}}, {"height", {1, 5}}}, {3, 5}, 0, "standard", statistics)},
       {"targets", side({{"rain", {5}}}, {1, 5}, 0, "minmax", {{"scale", Shape{8}}})}});
  const Tensor x = randn({4, 3, 5});
  EXPECT_TRUE(
      near(first(x), 8 * convolution((x - unsqueeze(shift, 1)) / unsqueeze(scale, 1)), 1e-5));

  const nn::Linear linear(3, 1);
  const nn::Module last =
      load_with(linear, {{"inputs", side({{"wind", {5, 3}}}, {5, 3}, 1, "standard", statistics)},
                         {"targets", side({{"rain", {5}}}, {5}, 0)}});
  const Tensor y = randn({4, 5, 3});
  EXPECT_TRUE(near(last(y), linear((y - shift) / scale), 1e-5));
}

TEST_F(Format1Schema, IndicesMasksAndBinaryClassesCarryOver) {
  const nn::Sequential network{nn::Embedding(5, 2), nn::Flatten(), nn::Linear(6, 1)};
  const nn::Module model = load_with(network, {{"inputs", side({{"tokens", {3}}}, {3}, 0)},
                                               {"targets", side({{"spam", {}}}, {1}, 0)},
                                               {"input_dtype", "int64"},
                                               {"output", "binary_logits"},
                                               {"classes", Config::list({"no", "yes"})}});
  const Tensor tokens = randint(0, 5, {4, 3});
  EXPECT_TRUE(near(model(tokens), network(tokens)));
  EXPECT_EQ(model.signature()->inputs[0].index_count, 5);
  EXPECT_EQ(model.signature()->output_ports[0].meaning, Signature::Meaning::binary_logits);

  const nn::Linear linear(1, 1);
  const nn::Module masking = load_with(linear, {{"inputs", side({{"a", {}}}, {1}, 0)},
                                                {"targets", side({{"b", {}}}, {1}, 0)},
                                                {"masks_inputs", true}});
  EXPECT_TRUE(near(masking(full({1, 1}, NAN)), linear(zeros({1, 1}))));
}

TEST_F(Format1Schema, ASolversModelThatTookNoStepIsNotFitted) {
  const Config empty{{"min", Config::list({DBL_MAX})}, {"max", Config::list({-DBL_MAX})}};
  const Signature::Field field =
      load_with(nn::Linear(1, 1), {{"inputs", side({{"a", {}}}, {1}, 0, "standard", empty)},
                                   {"targets", side({{"b", {}}}, {1}, 0, "standard", empty)}})
          .signature()
          ->outputs[0];
  EXPECT_EQ(field.normalize, Signature::Normalization::standard);
  EXPECT_TRUE(field.shift.empty() && field.min.empty());
}

TEST_F(Format1Schema, ADamagedOneIsBadInput) {
  const Config sound = side({{"a", {2}}}, {2}, 0);
  for (const auto& [key, value] : std::vector<Config::Entry>{{"axis", 1},
                                                             {"shape", Shape{3}},
                                                             {"shape", Shape{0}},
                                                             {"scale", Shape{1}},
                                                             {"variables", Config::list()}}) {
    EXPECT_THROW(load_with(nn::Linear(2, 2),
                           {{"inputs", Config(sound).set(key, value)}, {"targets", sound}}),
                 InputError)
        << key;
  }
  EXPECT_THROW(load_with(nn::Linear(2, 3), {{"inputs", sound}, {"targets", sound}}), InputError);
}

}  // namespace
}  // namespace glia::test
