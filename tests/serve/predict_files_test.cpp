#include "support/expect.hpp"
#include "support/scratch.hpp"

#include <glia/archive.hpp>
#include <glia/nn.hpp>
#include <glia/ops.hpp>
#include <glia/predict_files.hpp>
#include <glia/random.hpp>

#include <fmt/format.h>

#include <cmath>
#include <filesystem>

namespace glia::test {
namespace {

class PredictFiles : public ::testing::Test {
 protected:
  using Paths = std::vector<std::string>;
  using Missing = Signature::Missing;

  /// y = 10 u + v, for two scalar inputs of these names that training had from 0 to 5.
  static Predictor weighted_sum(const std::string& u = "u", const std::string& v = "v",
                                Missing missing = Missing::error, bool is_named = true) {
    const nn::Linear layer(2, 1);
    layer.set_flat_parameters(tensor({10.0F, 1.0F, 0.0F}));
    Signature signature{.inputs = {{u}, {v}}, .outputs = {{"y"}}, .missing = missing};
    for (Signature::Field& field : signature.inputs) {
      std::tie(field.min, field.max, field.is_named) =
          std::tuple(std::vector{0.0}, std::vector{5.0}, is_named);
    }
    return Predictor(layer.with_signature(signature));
  }

  static Predictor identity(const Signature::Field& input) {
    return Predictor(nn::Identity().with_signature({{input}, {{"y", input.shape}}}));
  }

  PredictReport run(const Predictor& model, const Paths& names, PredictOptions options = {}) {
    Paths paths;
    for (const std::string& name : names) paths.push_back(scratch.path(name));
    if (!options.out.empty()) options.out = scratch.path(options.out);
    printed.clear();
    options.print = [&](std::string_view rows) { printed += rows; };
    return predict_files(model, paths, options);
  }

  std::string csv(const Predictor& model, const Paths& names, const PredictOptions& options = {}) {
    run(model, names, options);
    return printed;
  }

  Tensor npy(const Predictor& model, const Paths& names) {
    run(model, names, {.out = "out.npy"});
    return read_array(scratch.path("out.npy"));
  }

  ::testing::AssertionResult refused(const Predictor& model, const Paths& names, const Paths& parts,
                                     const PredictOptions& options = {}) {
    auto result = fails([&] { run(model, names, options); }, parts);
    return printed.empty() ? result : ::testing::AssertionFailure() << "it printed " << printed;
  }

  void array(const std::string& name, const Tensor& values) const {
    write_npy(scratch.path(name), values);
  }
  void arrays(const std::string& name, const TensorMap& values) const {
    save(values, scratch.path(name));
  }

  const Tensor u = tensor({1.0F, 2.0F, 3.0F}), v = tensor({4.0F, 5.0F, 0.0F});
  const std::string sums = "y\n14\n25\n30\n";
  Scratch scratch;
  std::string printed;
};

TEST_F(PredictFiles, AFileForEachInputGoesByItsName) {
  for (const char* name : {"u.npy", "u_test.npy", "first.npy"}) array(name, u);
  for (const char* name : {"v.npy", "v_test.npy", "second.npy"}) array(name, v);
  for (const bool is_named : {true, false}) {
    const Predictor model = weighted_sum("u", "v", Missing::error, is_named);
    EXPECT_EQ(csv(model, {"u.npy", "v.npy"}), sums);
    EXPECT_EQ(csv(model, {"v.npy", "u.npy"}), sums);
    EXPECT_EQ(csv(model, {"?.npy"}), sums);
    EXPECT_EQ(csv(model, {"first.npy", "second.npy"}), sums);
    EXPECT_TRUE(refused(model, {"v_test.npy", "u_test.npy"}, {"'u', 'v'", "out of order"}));
  }
  array("v.npy", ones({4}));
  EXPECT_TRUE(refused(weighted_sum(), {"u.npy", "v.npy"}, {"v.npy has 4 samples", "u.npy has 3"}));
}

TEST_F(PredictFiles, APatternForEachInputPairsItsFilesByNumber) {
  for (const int i : {1, 2, 10}) {
    array(fmt::format("u-{}.npy", i), full({1}, i));
    array(fmt::format("v-{:02}.npy", i), full({1}, i));
  }
  EXPECT_EQ(csv(weighted_sum(), {"v-*.npy", "u-*.npy"}), "y\n11\n22\n110\n");
}

TEST_F(PredictFiles, InputsMayLieInFilesOfAnyKind) {
  arrays("a.safetensors", {{"other", v}, {"u", u}});
  scratch.write("b.csv", "note,V\nx,4\ny,5\nz,0\n");
  scratch.write("bare.txt", "4\n5\n0\n");
  array("u.npy", u);
  EXPECT_EQ(csv(weighted_sum(), {"b.csv", "a.safetensors"}), sums);
  EXPECT_EQ(csv(weighted_sum(), {"u.npy", "bare.txt"}), sums);
  EXPECT_TRUE(refused(weighted_sum(), {"a.safetensors", "b.csv", "bare.txt"},
                      {"bare.txt: none of the model's inputs"}));
  EXPECT_TRUE(refused(weighted_sum(), {"a.safetensors", "b.csv", "u.npy"}, {"files have 'u'"}));
  scratch.write("both.csv", "u,v\n1,1\n1,1\n1,1\n");
  EXPECT_TRUE(refused(weighted_sum(), {"b.csv", "both.csv"}, {"files have 'v'"}));
}

TEST_F(PredictFiles, AnArrayMustHaveTheNameOrBeChosen) {
  const Predictor model = identity({"temperature"});
  arrays("sea.safetensors", {{"salinity", u}});
  arrays("case.safetensors", {{"Temperature", u}, {"t2m", v}});
  EXPECT_TRUE(refused(model, {"sea.safetensors"}, {"'temperature'", "'salinity'", "--input"}));
  EXPECT_TRUE(refused(model, {"case.safetensors"}, {"no array 'temperature'", "'Temperature'"}));
  EXPECT_EQ(csv(model, {"case.safetensors"}, {.arrays = {{"temperature", "t2m"}}}), "y\n4\n5\n0\n");
  EXPECT_TRUE(refused(model, {"case.safetensors"}, {"no input 'temperatur'"},
                      {.arrays = {{"temperatur", "t2m"}}}));
  array("x.npy", u);
  EXPECT_TRUE(refused(model, {"x.npy"}, {"no array 't2m'"}, {.arrays = {{"temperature", "t2m"}}}));
}

TEST_F(PredictFiles, AChoiceMayNameAColumnAFileOrAllInputsJoined) {
  const Predictor model = weighted_sum();
  scratch.write("t.csv", "v,u\n1,4\n2,5\n3,0\n");
  EXPECT_EQ(csv(model, {"t.csv"}, {.arrays = {{"u", "v"}, {"v", "u"}}}), sums);
  scratch.write("bare.csv", "4,1\n5,2\n0,3\n");
  EXPECT_EQ(csv(model, {"bare.csv"}, {.arrays = {{"u", "column2"}, {"v", "column1"}}}), sums);
  EXPECT_TRUE(refused(model, {"bare.csv"}, {"no column 'v'"}, {.arrays = {{"u", "column2"}}}));

  arrays("a.safetensors", {{"x", u}, {"y", v}});
  arrays("b.safetensors", {{"x", v}});
  EXPECT_EQ(csv(model, {"b.safetensors", "a.safetensors"},
                {.arrays = {{"u", scratch.path("a.safetensors:x")},
                            {"v", scratch.path("b.safetensors")}}}),
            sums);

  arrays("joined.safetensors", {{"X", stack({u, v}, 1)}});
  EXPECT_TRUE(refused(model, {"joined.safetensors"}, {"no array 'u'", "'X'"}));
  EXPECT_EQ(csv(model, {"joined.safetensors"}, {.arrays = {{"input", "X"}}}), sums);
}

TEST_F(PredictFiles, HeadersMayDifferOnlyInCaseSpacesAndDashes) {
  scratch.write("t.csv", "Wind Speed,air-Pressure,u\n1,4,0\n2,5,0\n3,0,0\n");
  EXPECT_EQ(csv(weighted_sum("wind_speed", "airpressure"), {"t.csv"}), sums);
  EXPECT_TRUE(refused(weighted_sum("wind_speed", "u'"), {"t.csv"}, {"no column 'u''"}));
  EXPECT_TRUE(refused(weighted_sum("U", "u"), {"t.csv"}, {"'U' and 'u'", "only 'u'"}));
  scratch.write("swapped.csv", "v,u_new\n4,1\n");
  EXPECT_TRUE(refused(weighted_sum("u", "v", Missing::error, /*is_named=*/false), {"swapped.csv"},
                      {"swapped.csv", "out of order"}));
}

TEST_F(PredictFiles, PositionsMustNotContradictTheTextAboveThem) {
  const Predictor model = weighted_sum("wind_speed", "T");
  const auto write = [&](const std::string& top) {
    scratch.write("t.txt", top + "\n1 4\n2 5\n3 0\n");
  };
  for (const char* top :
       {"# T,wind_speed", "# T\u00a0wind_speed", "# columns: t wind-speed",
        "# T wind_speed\n# a second line", "T (C)  Wind speed (m/s)",
        "VARIABLES = \"T\" \"wind speed\"", "# column 1: T\n# column 2: windspeed"}) {
    write(top);
    EXPECT_TRUE(refused(model, {"t.txt"}, {"t.txt:1", "'T', 'wind_speed'", "skip_lines"})) << top;
  }
  EXPECT_EQ(csv(model, {"t.txt"}, {.table = {.skip_lines = {1}}}), sums);
  for (const char* top : {"# wind_speed,T", "# T in C\n# columns: wind_speed T", "# at fixed T"}) {
    write(top);
    EXPECT_EQ(csv(model, {"t.txt"}), sums) << top;
  }
}

TEST_F(PredictFiles, TablesMayShareOutTheInputsIfTheirRowLabelsAgree) {
  const Predictor model(nn::Identity().with_signature({{{"a"}, {"b"}, {"c", {2}}}, {{"y", {4}}}}));
  scratch.write("a.csv", ",a\n7,1\n3,5\n");
  scratch.write("bc.csv", ",c.0,c.1,b\n7,3,4,2\n3,7,8,6\n");
  EXPECT_TRUE(holds(npy(model, {"a.csv", "bc.csv"}), {1, 2, 3, 4, 5, 6, 7, 8}));
  EXPECT_TRUE(holds(npy(model, {"bc.csv", "a.csv"}), {1, 2, 3, 4, 5, 6, 7, 8}));
  EXPECT_TRUE(refused(model, {"a.csv", "a.csv"}, {"no column 'b'"}));
  scratch.write("a.csv", ",a\n3,5\n7,1\n");
  EXPECT_TRUE(refused(model, {"a.csv", "bc.csv"}, {"row label '7'", "'3'"}));
}

TEST_F(PredictFiles, AHeaderOfNumbersIsNoSample) {
  const Predictor model = weighted_sum("400", "500");
  scratch.write("t.csv", "500,400\n4,1\n5,2\n0,3\n");
  scratch.write("bare.csv", "1,4\n2,5\n3,0\n");
  EXPECT_EQ(csv(model, {"t.csv"}), sums);
  EXPECT_TRUE(refused(model, {"bare.csv"}, {"no column '400'", "--no-header"}));
  EXPECT_EQ(csv(model, {"bare.csv"}, {.table = {.header = false}}), sums);
}

TEST_F(PredictFiles, EveryFileIsMatchedBeforeAnyIsPredicted) {
  array("long.npy", ones({400'000, 2}));
  array("wide.npy", ones({3, 3}));
  scratch.write("short.csv", "u,v\n1,2\n3\n");
  EXPECT_TRUE(refused(weighted_sum(), {"long.npy", "wide.npy"}, {"wide.npy", "[3]", "[2]"}));
  EXPECT_TRUE(refused(weighted_sum(), {"long.npy", "short.csv"}, {"short.csv:3"}));
}

TEST_F(PredictFiles, SamplesThatTrainingDroppedGiveMissingValues) {
  const Predictor model = weighted_sum("u", "v", Missing::drop);
  scratch.write("gaps.csv", "u,v\n1,4\n,5\n,\n9,0\n");
  const PredictReport report = run(model, {"gaps.csv"});
  EXPECT_EQ(printed, "y\n14\nnan\nnan\n90\n");
  EXPECT_EQ(report.samples, 4);
  EXPECT_EQ(report.incomplete, 2);
  EXPECT_EQ(report.out_of_range, 1);
  array("none.npy", full({3, 2}, NAN));
  EXPECT_EQ(csv(model, {"none.npy"}), "y\nnan\nnan\nnan\n");
  array("huge.npy", tensor({1.0F, NAN, INFINITY, 1.0F}, {2, 2}));
  EXPECT_TRUE(refused(model, {"huge.npy"}, {"huge.npy: sample 1", "inf in 'u'"}));

  EXPECT_TRUE(refused(weighted_sum(), {"gaps.csv"}, {"gaps.csv:3", "empty"}));
  EXPECT_EQ(run(weighted_sum("u", "v", Missing::mask), {"gaps.csv"}).out_of_range, 1);
  EXPECT_EQ(printed, "y\n14\n5\n0\n90\n");
}

TEST_F(PredictFiles, ADroppedSampleHasNoClass) {
  const Signature signature{
      .inputs = {{"x", {2}}},
      .outputs = {{.name = "kind", .kind = Signature::Kind::label, .classes = {"calm", "rough"}}},
      .missing = Missing::drop};
  const Predictor model(nn::Identity().with_signature(signature));
  array("x.npy", tensor({0.0F, 200.0F, NAN, 0.0F}, {2, 2}));
  EXPECT_EQ(csv(model, {"x.npy"}),
            "class,probability.calm,probability.rough\nrough,0,1\nnan,nan,nan\n");
#ifdef GLIA_WITH_HDF5
  run(model, {"x.npy"}, {.out = "out.h5"});
  EXPECT_TRUE(holds(read_array(scratch.path("out.h5"), "class"), {1, -1}));
#endif
}

TEST_F(PredictFiles, LongFilesComeOutWholeInEveryFormat) {
  constexpr std::int64_t count = 300'001;
  const Tensor x = randint(0, 7, {count, 2}).to(DType::float32);
  const Tensor twice = concat({x, x});
  const Tensor y = (10 * select(twice, 1, 0) + select(twice, 1, 1)).to(DType::float64);
  array("x.npy", x);
  write_csv(scratch.path("x.csv"), {{"v", select(x, 1, 1)}, {"u", select(x, 1, 0)}});
  Paths outs{"out.npy", "out.csv"};
#ifdef GLIA_WITH_HDF5
  outs.emplace_back("out.h5");
#endif
  for (const std::string& out : outs) {
    const PredictReport report = run(weighted_sum(), {"x.npy", "x.csv"}, {.out = out});
    EXPECT_TRUE(max(abs(read_array(scratch.path(out)) - y)).item<double>() == 0) << out;
    EXPECT_EQ(report.samples, 2 * count);
    EXPECT_EQ(report.out_of_range, sum(max(twice, {1}) > 5).item<std::int64_t>());
  }
}

TEST_F(PredictFiles, ALateFaultIsPlacedAndLeavesTheOldFile) {
  array("x.npy", concat({ones({300'000, 2}), tensor({1.0F, NAN}, {1, 2})}));
  std::string text = "u,v\n";
  for (int row = 0; row < 300'000; ++row) text += "1,2\n";
  scratch.write("x.csv", text + "1,two\n");
  scratch.write("out.npy", "old");
  const PredictOptions options{.out = "out.npy"};
  EXPECT_TRUE(refused(weighted_sum(), {"x.npy"}, {"x.npy: sample 300000", "'v'"}, options));
  EXPECT_TRUE(refused(weighted_sum(), {"x.csv"}, {"x.csv:300002: column 2"}, options));
  EXPECT_EQ(contents(scratch.path("out.npy")), "old");
  EXPECT_EQ(scratch.list(), (Paths{"out.npy", "x.csv", "x.npy"}));
}

/// Each block is a little longer than the last, so that the parts end at all kinds of places.
TEST_F(PredictFiles, ATableInPartsReadsAsItDoesWhole) {
  std::string text = "\xef\xbb\xbfThe title\r\nu;note;v\r\n";
  for (int block = 0; text.size() < (8 << 20); ++block) {
    text += fmt::format("{0},5;\"two\r\n{1}lines\";1\r\n;;\r\n\r\n# a comment\r\n2;x;{0}\r\n",
                        block, std::string(block % 997, '.'));
  }
  const Table table = read_table(scratch.write("t.csv", text + ";;\r\n"), {.allow_missing = true});
  EXPECT_TRUE(near(npy(weighted_sum("u", "v", Missing::drop), {"t.csv"}),
                   10 * table.numbers("u") + table.numbers("v")));
}

TEST_F(PredictFiles, ATableInPartsIsRefusedAsItIsWhole) {
  const auto is_refused = [&](const std::string& row, const std::string& last, const char* cause) {
    std::string text = "note\tu\tv\n";
    for (int i = 0; i < 30'000; ++i) text += std::string(100, 'x') + row;
    scratch.write("t.tsv", text + last);
    return fails([&] { run(weighted_sum(), {"t.tsv"}); }, {"t.tsv", cause});
  };
  EXPECT_TRUE(is_refused("\t998\t1\n", "x\t1.013\t1\n", "ambiguous"));
  EXPECT_TRUE(is_refused("\t1.013\t1\n", "x\t998\t1\n", "ambiguous"));
  EXPECT_TRUE(is_refused("\t2\t1\n", "Summe\t60000\t30000\n", "sum up"));
}

TEST_F(PredictFiles, ATableThatIsCutWhileItIsReadIsRefused) {
  std::string text = "u,v\n";
  for (int row = 0; row < 150'000; ++row) text += "0.1234567,1\n";
  while (text.size() < (10 << 20)) text += "1," + std::string(500, '0') + '\n';
  const std::string path = scratch.write("t.csv", text);
  const auto cut = [&](std::string_view) { std::filesystem::resize_file(path, 4); };
  EXPECT_TRUE(
      fails([&] { predict_files(weighted_sum(), {path}, {.print = cut}); }, {"t.csv", "shorter"}));
}

TEST_F(PredictFiles, AnArrayHasTheShapeOfItsTarget) {
  const nn::Conv2d convolution(1, 1, 1);
  const Predictor model(convolution.with_signature({{{"x", {4, 4}}}, {{"y", {4, 4}}}}));
  array("x.npy", ones({5, 4, 4}));
  array("one.npy", ones({4, 4}));
  array("none.npy", ones({0, 4, 4}));
  EXPECT_EQ(npy(model, {"x.npy"}).shape(), (Shape{5, 4, 4}));
  EXPECT_EQ(npy(model, {"one.npy", "none.npy", "x.npy"}).shape(), (Shape{6, 4, 4}));
  EXPECT_EQ(npy(model, {"none.npy"}).shape(), (Shape{0, 4, 4}));
}

TEST_F(PredictFiles, ADynamicAxisTakesAnySizeButOneInAnOutputFile) {
  const Predictor model = identity({"x", {Signature::dynamic}});
  array("a.npy", ones({2, 3}));
  array("b.npy", ones({2, 5}));
  scratch.write("c.csv", "x.1,id,x.0\n2,7,1\n");
  EXPECT_EQ(npy(model, {"b.npy"}).shape(), (Shape{2, 5}));
  EXPECT_EQ(csv(model, {"c.csv"}), "y.0,y.1\n1,2\n");
  EXPECT_TRUE(refused(model, {"a.npy", "b.npy"}, {"b.npy", "[5] here, and [3] before"}));
}

TEST_F(PredictFiles, SamplesThatActOnEachOtherRunTogether) {
  const Predictor model(nn::Lambda([](const Tensor& x) { return max(x, {0}, true); }));
  array("a.npy", reshape(arange(1 << 20, DType::float32), {-1, 1}));
  array("b.npy", ones({2, 1}));
  EXPECT_TRUE(holds(npy(model, {"a.npy", "b.npy"}), {(1 << 20) - 1, 1}));
}

TEST_F(PredictFiles, InputsMayDifferInRowsAndDtypeAndOutputsInKind) {
  const nn::Lambda lookup(
      [](const std::vector<Tensor>& in) -> std::vector<Tensor> {
        const Tensor picked = index_select(in[0], 0, in[1]);
        return {picked, 200 * picked};
      },
      2, 2);
  const Signature signature{
      .inputs = {{.name = "state", .shape = {2}, .rows = "nodes"},
                 {.name = "sender", .kind = Signature::Kind::index, .rows = "edges"}},
      .outputs = {{.name = "message", .shape = {2}, .rows = "edges"},
                  {.name = "side",
                   .kind = Signature::Kind::label,
                   .classes = {"l", "r"},
                   .rows = "edges"}}};
  const Predictor model(lookup.with_signature(signature));
  arrays("g.safetensors",
         {{"sender", tensor({1, 0, 1})}, {"state", tensor({1.0F, 0.0F, 0.0F, 1.0F}, {2, 2})}});
  EXPECT_EQ(csv(model, {"g.safetensors"}),
            "message.0,message.1,class.side,probability.side.l,probability.side.r\n"
            "0,1,r,0,1\n1,0,l,1,0\n0,1,r,0,1\n");
  EXPECT_TRUE(refused(model, {"g.safetensors"}, {"'message', 'side'"}, {.out = "out.npy"}));
}

#ifdef GLIA_WITH_HDF5
TEST_F(PredictFiles, UnitsAndCoordinatesMustBeThoseOfTraining) {
  std::filesystem::copy("../cli/fixtures/format1/columns.nc", scratch.path());
  Signature::Field field{.name = "T",
                         .shape = {3},
                         .units = "K",
                         .axes = {{"level", {200, 500, 850}, "hPa"}},
                         .sample_dims = {"time", "column"}};
  EXPECT_EQ(npy(identity(field), {"columns.nc"}).shape(), (Shape{16, 3}));
  field.axes[0].coordinates = {850, 500, 200};
  EXPECT_TRUE(refused(identity(field), {"columns.nc"}, {"200, 500, 850", "850, 500, 200"}));
  field.units = "degC";
  EXPECT_TRUE(refused(identity(field), {"columns.nc"}, {"columns.nc: 'T'", "'K'", "'degC'"}));
}
#endif

}  // namespace
}  // namespace glia::test
