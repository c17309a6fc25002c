#include "io/array_file.hpp"
#include "support/expect.hpp"
#include "support/scratch.hpp"

#include <glia/nn.hpp>
#include <glia/ops.hpp>
#include <glia/predict_files.hpp>
#include <glia/random.hpp>

#include <cmath>

namespace glia::test {
namespace {

#ifdef GLIA_WITH_HDF5
class NetcdfPredictions : public ::testing::Test {
 protected:
  using Texts = std::vector<std::string>;

  /// Gives "y", in kelvin, which is its input.
  static Predictor copier(const Signature::Field& input, std::vector<Signature::Axis> axes,
                          Signature::Missing missing = Signature::Missing::error) {
    return Predictor(nn::Identity().with_signature(
        {.inputs = {input},
         .outputs = {{.name = "y", .shape = input.shape, .units = "K", .axes = std::move(axes)}},
         .missing = missing}));
  }

  static Signature::Field column(const Texts& sample_dims) {
    return {.name = "T", .shape = {3}, .axes = {{"level"}}, .sample_dims = sample_dims};
  }

  /// T(time, level, ncol)
  Tensor write_days(const std::string& name, const Tensor& times, const Config& about_time,
                    const Tensor& latitudes = tensor({-30.0, 30.0})) const {
    Tensor values = rand({times.numel(), 3, latitudes.numel()});
    write_netcdf(
        scratch.path(name),
        {{"T", values, {"time", "level", "ncol"}, {{"coordinates", "station height"}}},
         {"time", times, {"time"}, Config(about_time).set("bounds", "cells")},
         {"cells", stack({times, times + 1}, 1), {"time", "two"}},
         {"level", tensor({1, 2, 3}), {"level"}, {{"positive", "down"}}},
         {"lat", latitudes, {"ncol"}, {{"units", "degrees_north"}}},
         {"height", full({}, 2.0)},
         {.name = "station", .dimensions = {"ncol"}, .texts = Texts(latitudes.numel(), "a")}});
    return values;
  }

  void predict(const Predictor& model, const std::string& pattern) {
    predict_files(model, {scratch.path(pattern)}, {.out = scratch.path("out.nc")});
    out = io::open_array_file(scratch.path("out.nc"));
  }
  std::string attribute(const std::string& variable, const std::string& name) const {
    return out->annotations(variable).value_or(io::Annotations()).attributes.get(name, "");
  }
  ::testing::AssertionResult has(const std::string& name, const Texts& dimensions,
                                 const Tensor& values) const {
    if (out->info(name).dimensions == dimensions)
      return near(out->read_whole(name).to(DType::float64), values.to(DType::float64));
    return ::testing::AssertionFailure() << ::testing::PrintToString(out->info(name).dimensions);
  }

  const Config days{{"units", "days since 2000-01-01"}, {"calendar", "noleap"}};
  const Scratch scratch;
  std::shared_ptr<io::ArrayFile> out;
};

TEST_F(NetcdfPredictions, AreMissingWhereAWholeMaskedInputIs) {
  const Tensor values = reshape(tensor({NAN, NAN, NAN, 1.0F, NAN, 2.0F}), {2, 3});
  write_netcdf(scratch.path("in.nc"), {{"T", values, {"ncol", "level"}}});
  const Predictor model = copier(column({"ncol"}), {{"level"}}, Signature::Missing::mask);
  predict(model, "in.nc");
  EXPECT_EQ(isnan(out->read_whole("y")).to(DType::int64).to_vector<std::int64_t>(),
            (std::vector<std::int64_t>{1, 1, 1, 0, 0, 0}));
  const auto incomplete_in = [&](const char* name) {
    return predict_files(model, {scratch.path("in.nc")}, {.out = scratch.path(name)}).incomplete;
  };
  EXPECT_EQ(incomplete_in("again.nc"), 1);
  EXPECT_EQ(incomplete_in("out.csv"), 0);
}

TEST_F(NetcdfPredictions, LieOnTheGridOfTheInputs) {
  const Tensor values = write_days("in.nc", tensor({0.0, 1.0}), days);
  for (const Texts& dims : {Texts{"time", "ncol"}, Texts{"ncol", "time"}}) {
    predict(copier(column(dims), {{"level"}}), "in.nc");
    EXPECT_TRUE(has("y", {"time", "level", "ncol"}, values));
  }
  EXPECT_EQ(out->names(), (Texts{"lat", "level", "time", "cells", "y"}));
  EXPECT_EQ(out->info("y").units, "K");
  EXPECT_EQ(attribute("y", "coordinates"), "lat station");
  EXPECT_EQ(attribute("time", "calendar"), "noleap");
  EXPECT_EQ(attribute("time", "bounds"), "cells");
  EXPECT_EQ(attribute("level", "positive"), "down");
  EXPECT_TRUE(has("lat", {"ncol"}, tensor({-30.0, 30.0})));
  EXPECT_EQ(out->read_texts("station", 0, 2), (Texts{"a", "a"}));
}

TEST_F(NetcdfPredictions, JoinFilesThatCountFromOtherDates) {
  const Tensor first = write_days("in-1.nc", tensor({0, 1}), days);
  const Tensor second = write_days("in-2.nc", tensor({12, 36, 60}),
                                   Config(days).set("units", "hours since 2000-03-01"));
  for (const Texts& dims : {Texts{"time", "ncol"}, Texts{"ncol", "time"}}) {
    predict(copier(column(dims), {{"level"}}), "in-*.nc");
    EXPECT_TRUE(has("y", {"time", "level", "ncol"}, concat({first, second})));
    EXPECT_TRUE(has("time", {"time"}, tensor({0.0, 1.0, 59.5, 60.5, 61.5})));
  }
  EXPECT_DOUBLE_EQ(out->read_whole("cells")[2][1].item<double>(), 59 + 13.0 / 24);
}

TEST_F(NetcdfPredictions, RefuseFilesThatDoNotJoin) {
  const auto joining = [&] { predict(copier(column({"time", "ncol"}), {{"level"}}), "in-*.nc"); };
  write_days("in-1.nc", tensor({0.0}), days);
  write_days("in-2.nc", tensor({1.0}), days, tensor({-30.0, 31.0}));
  EXPECT_TRUE(fails(joining, {"in-2.nc cannot follow", "'lat' has other values"}));
  write_days("in-2.nc", tensor({1.0}), days, tensor({0.0}));
  EXPECT_TRUE(fails(joining, {"'ncol' has the size 1, and not 2"}));
  write_days("in-2.nc", tensor({1.0}), Config(days).set("calendar", "360_day"));
  EXPECT_TRUE(fails(joining, {"calendar '360_day'"}));
  EXPECT_EQ(scratch.list(), (Texts{"in-1.nc", "in-2.nc"}));
}

TEST_F(NetcdfPredictions, TakeTheTargetsOwnAxesFromTheModel) {
  const Tensor values = write_days("in.nc", tensor({0.0}), days);
  Signature::Field input = column({"time", "ncol"});
  predict(copier(input, {{"band", {5, 6, 7}, "um"}}), "in.nc");
  EXPECT_TRUE(has("y", {"time", "band", "ncol"}, values));
  EXPECT_TRUE(has("band", {"band"}, tensor({5, 6, 7})));
  // The same name does not make the same places.
  input.axes[0].coordinates = {1, 2, 3};
  predict(copier(input, {{"level", {4, 5, 6}}}), "in.nc");
  EXPECT_TRUE(has("level", {"level"}, tensor({4, 5, 6})));
}

TEST_F(NetcdfPredictions, HaveFillValuesWhereInputsAreMissing) {
  write_netcdf(scratch.path("in.nc"), {{"T", tensor({1.0, std::nan(""), 3.0}), {"x"}}});
  predict(copier({"T"}, {}, Signature::Missing::drop), "in.nc");
  EXPECT_TRUE(near(isnan(out->read_whole("y")), tensor({false, true, false})));
  const double fill = 9.9692099683868690e+36;
  const std::string bytes(reinterpret_cast<const char*>(&fill), sizeof fill);
  const double three = 3;
  EXPECT_NE(contents(scratch.path("out.nc"))
                .find(bytes + std::string(reinterpret_cast<const char*>(&three), sizeof three)),
            std::string::npos);
}

TEST_F(NetcdfPredictions, TellAGapFromAValueWithoutALogarithm) {
  const Predictor model = copier({.name = "T", .transform = "log"}, {}, Signature::Missing::drop);
  write_netcdf(scratch.path("in.nc"), {{"T", tensor({1.0, std::nan("")}), {"x"}}});
  predict(model, "in.nc");
  EXPECT_TRUE(near(isnan(out->read_whole("y")), tensor({false, true})));
  write_netcdf(scratch.path("in.nc"), {{"T", tensor({std::nan(""), -1.0}), {"x"}}});
  EXPECT_TRUE(fails([&] { predict(model, "in.nc"); }, {"'T'", "logarithm"}));
}

TEST_F(NetcdfPredictions, ComeInPartsThatEndWithinRows) {
  const Tensor values = rand({2, 3, 457, 451});
  write_netcdf(scratch.path("in.nc"), {{"T", values, {"time", "level", "lat", "lon"}}});
  predict(copier(column({"time", "lat", "lon"}), {{"level"}}), "in.nc");
  EXPECT_EQ(max(abs(out->read_whole("y") - values.to(DType::float64))).item<double>(), 0);
}

TEST_F(NetcdfPredictions, TakeADynamicGridAndTheDateOfEachFile) {
  const Tensor values = rand({2, 4, 5});
  for (const int i : {0, 1}) {
    write_netcdf(scratch.path("in-" + std::to_string(i) + ".nc"),
                 {{"u", values[i], {"row", "x"}},
                  {"x", arange(5), {"x"}},
                  {"time", full({}, 7.0 + i), {}, days}});
  }
  predict(copier({.name = "u", .shape = {-1, -1}, .axes = {{"row"}, {"x"}}}, {{"row"}, {"x"}}),
          "in-*.nc");
  EXPECT_TRUE(has("y", {"sample", "row", "x"}, values));
  EXPECT_TRUE(has("x", {"x"}, arange(5)));
  EXPECT_TRUE(has("time", {"sample"}, tensor({7, 8})));
}

TEST_F(NetcdfPredictions, GiveClassesAsFlags) {
  const Tensor scores = write_days("in.nc", tensor({0.0, 1.0}), days);
  const Signature::Field sky{.name = "sky",
                             .kind = Signature::Kind::label,
                             .classes = {"clear", "some cloud", "rain"},
                             .loss = "cross_entropy"};
  predict(Predictor(nn::Identity().with_signature({{column({"time", "ncol"})}, {sky}})), "in.nc");
  EXPECT_TRUE(has("class", {"time", "ncol"}, argmax(scores, {1})));
  EXPECT_EQ(out->info("class").classes, (Texts{"clear", "some_cloud", "rain"}));
  EXPECT_TRUE(has("probability", {"time", "class_name", "ncol"}, softmax(scores, 1)));
  EXPECT_EQ(out->read_texts("class_name", 0, 3), sky.classes);
}

TEST_F(NetcdfPredictions, GiveTablesPlainDimensions) {
  scratch.write("in.csv", "p,q\n1,2\n3,4\n");
  predict(Predictor(nn::Identity().with_signature({{{"p"}, {"q"}}, {{"lift/drag"}, {"sample"}}})),
          "in.csv");
  EXPECT_TRUE(has("lift_drag", {"sample"}, tensor({1, 3})));
  EXPECT_EQ(attribute("lift_drag", "long_name"), "lift/drag");
  EXPECT_TRUE(has("sample_1", {"sample"}, tensor({2, 4})));
  write_npy(scratch.path("in.npy"), ones({2, 3}));
  predict(copier({"in", {3}}, {}), "in.npy");
  EXPECT_TRUE(has("y", {"sample", "y_axis_1"}, ones({2, 3})));
}
#endif

}  // namespace
}  // namespace glia::test
