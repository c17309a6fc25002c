// What NetCDF files say of their axes, samples, units and flags must agree.
#ifdef GLIA_WITH_HDF5

#include "job/jobs.hpp"

#include <netcdf.h>

#include <map>

namespace glia::test {
namespace {

/// A variable of numbers, or of `texts`. Those are characters if it has two dimensions.
struct Stored {
  std::string name;
  Names dimensions;
  Tensor values;
  std::map<std::string, std::string> attributes = {};
  Names texts = {};
};

class Matching : public JobTest {
 protected:
  void write(const std::string& name, const std::vector<Stored>& variables) const {
    constexpr std::int64_t letters = 4;
    int file = 0, id = 0;
    ASSERT_EQ(nc_create(scratch.path(name).c_str(), NC_NETCDF4, &file), NC_NOERR);
    for (const auto& [variable, dimensions, values, attributes, texts] : variables) {
      const Shape shape = texts.empty() ? values.shape() : Shape{std::ssize(texts), letters};
      std::vector<int> axes(dimensions.size());
      for (std::size_t i = 0; i < axes.size(); ++i) {
        if (nc_inq_dimid(file, dimensions[i].c_str(), &axes[i]) != NC_NOERR)
          nc_def_dim(file, dimensions[i].c_str(), shape[i], &axes[i]);
      }
      const nc_type type = texts.empty() ? NC_DOUBLE : axes.size() == 1 ? NC_STRING : NC_CHAR;
      nc_def_var(file, variable.c_str(), type, static_cast<int>(axes.size()), axes.data(), &id);
      for (const auto& [key, text] : attributes)
        nc_put_att_text(file, id, key.c_str(), text.size(), text.data());
      if (attributes.contains("flag_meanings"))
        nc_put_att_int(file, id, "flag_values", NC_INT, 2, std::array{0, 2}.data());
      std::vector<const char*> strings;
      std::string padded;
      for (const std::string& text : texts) {
        strings.push_back(text.c_str());
        padded += fmt::format("{:<{}}", text, letters);
      }
      if (type == NC_DOUBLE) nc_put_var_double(file, id, values.to_vector<double>().data());
      if (type == NC_STRING) nc_put_var_string(file, id, strings.data());
      if (type == NC_CHAR) nc_put_var_text(file, id, padded.data());
    }
    ASSERT_EQ(nc_close(file), NC_NOERR);
  }

  static Stored axis(const std::string& name, const Tensor& values, const std::string& units = "") {
    return {name, {name}, values, {{"units", units}}};
  }

  /// Predicts on files with the model that "a.nc" trains.
  void predict_on(const Names& files) const {
    Names paths;
    for (const std::string& file : files) paths.push_back(scratch.path(file));
    predict_files(Predictor(run({"data.file=a.nc"}).model), paths, {.out = scratch.path("y.npy")});
  }

  const Tensor four = arange(4).to(DType::float64);
  const Stored x{"x", {"time", "level"}, Generator(1).normal({4, 3}), {{"coordinates", "p name"}}};
  const Stored y{"y", {"time"}, Generator(2).normal({4})};
  const std::string apart = "data={inputs='a.nc', targets='b.nc'}";
};

TEST_F(Matching, AxesLabelledByTexts) {
  write("a.nc", {{"level", {"level"}, {}, {}, {"CO2", "CH4", "O3"}}, x, y});
  for (const Names& dims : {Names{"level"}, Names{"level", "letters"}}) {
    for (const char* name : {"level", "name"}) {
      write("b.nc", {{name, dims, {}, {}, {"CO2", "CH4", "O3"}}, x});
      EXPECT_NO_THROW(predict_on({"b.nc"}));
      write("b.nc", {{name, dims, {}, {}, {"O3", "CH4", "CO2"}}, x});
      EXPECT_TRUE(fails([&] { predict_on({"b.nc"}); }, {"'O3', 'CH4', 'CO2'", "in that order"}));
      write("b.nc", {{name, dims, {}, {}, {"CO2", "CH4", "NO"}}, x});
      EXPECT_TRUE(fails([&] { predict_on({"b.nc"}); }, {"b.nc", "'NO'", "'O3'"}));
    }
  }
}

TEST_F(Matching, AnotherStartIsATileOnlyOnAMap) {
  const auto write_both = [&](const std::string& name) {
    const Stored field{"x", {"time", name}, x.values};
    write("a.nc", {axis(name, tensor({100.0, 200.0, 300.0})), field, y});
    write("b.nc", {axis(name, tensor({700.0, 800.0, 900.0})), field, y});
  };
  write_both("level");
  EXPECT_TRUE(refused({"data.file='?.nc'"}, {"700, 800, 900", "100, 200, 300"}));
  write_both("lon");
  EXPECT_NO_THROW(run({"data.file='?.nc'"}));
}

TEST_F(Matching, AuxiliaryCoordinates) {
  write("a.nc", {{"p", {"level"}, tensor({200.0, 500.0, 850.0})}, x, y});
  write("b.nc", {{"p", {"level"}, tensor({850.0, 500.0, 200.0})}, x, y});
  EXPECT_TRUE(refused({"data.file='?.nc'"}, {"b.nc", "850, 500, 200", "200, 500, 850"}));
}

TEST_F(Matching, SamplesOfDifferentFilesLieAtTheSameCoordinates) {
  const std::string days = "days since 2000-01-01";
  write("a.nc", {axis("time", four, days), x});
  for (const Stored& time :
       {axis("time", four + 1, days), axis("time", 2 * four, days), axis("t", 3 - four, days),
        axis("time", four, "days since 2001-01-01"), axis("time", four, "hours since 2000-1-1")}) {
    write("b.nc", {time, {"y", time.dimensions, y.values}});
    EXPECT_TRUE(refused({apart}, {"a.nc", "b.nc", "sample_dims as axis numbers"}));
    EXPECT_TRUE(refused({apart, "data.sample_dims=[0]"}, {"axis numbers"}));
    const JobResult lagged =
        run({apart, "data.sample_dims=[0]", "data.targets={file='b.nc', sample_dims=[0]}"});
    EXPECT_NO_THROW(run_job(lagged.job));
  }
  for (const Stored& time : {axis("t", four, "days since 2000-1-1 00:00:00"),
                             axis("time", 24 * four + 12, "hours since 1999-12-31T12:00Z")}) {
    write("b.nc", {time, {"y", time.dimensions, y.values}});
    EXPECT_NO_THROW(run({apart}));
  }

  const auto write_half = [&](const std::string& name, double first) {
    write(name, {axis("time", tensor({first, first + 1}), days), {"y", {"time"}, ones({2})}});
  };
  write_half("half1.nc", 0);
  write_half("half2.nc", 2);
  EXPECT_NO_THROW(run({apart, "data.targets='half*.nc'"}));
  write_half("half2.nc", 3);
  EXPECT_TRUE(refused({apart, "data.targets='half*.nc'"}, {"half2.nc", "3, 4", "2, 3"}));

  write("a.nc", {axis("time", 1.7e9 + 60 * four, "s"), x});
  write("b.nc", {axis("time", 1.7e9 + 60 * four + 60, "s"), y});
  EXPECT_TRUE(refused({apart}, {"axis numbers"}));
}

TEST_F(Matching, InputsAndTargetsLieOnOneGrid) {
  const Tensor three = tensor({0.0, 1.0, 2.0});
  const Names settings{apart, "model.layers.2.out=3"};
  const auto write_both = [&](const Stored& own, const Stored& other) {
    write("a.nc", {own, {"x", {"sample", own.name}, x.values}});
    write("b.nc", {other, {"y", {"sample", other.name}, x.values}});
  };
  write_both(axis("lon", three), axis("lon", three - 180));
  EXPECT_TRUE(refused(settings, {"'lon' at -180, -179, -178", "one grid"}));
  write_both(axis("lat", three), axis("latitude", 2 - three));
  EXPECT_TRUE(refused(settings, {"'latitude' at 2, 1, 0", "'lat' at 0, 1, 2"}));
  write_both(axis("lat", three), axis("lat_v", three + 0.5));
  EXPECT_NO_THROW(run(settings));
  write_both(axis("lead", three, "hours"), axis("lead", three + 3, "hours"));
  EXPECT_NO_THROW(run(settings));
}

TEST_F(Matching, UnitsDifferInMoreThanSpelling) {
  const auto compare = [&](const std::string& own, const std::string& other) {
    write("a.nc", {{"x", x.dimensions, x.values, {{"units", own}}}, y});
    write("b.nc", {{"x", x.dimensions, x.values, {{"Units", other}}}});
    predict_on({"b.nc"});
  };
  using Pairs = std::vector<std::pair<std::string, std::string>>;
  for (const auto& [own, other] : Pairs{{"K", "kelvin"},
                                        {"degK", "K "},
                                        {"m s-1", "metres/second"},
                                        {"Pa", "pascal"},
                                        {"M/S", "m s-1"},
                                        {"DEG C", "Deg C"},
                                        {"Deg C", "degC"},
                                        {"MB", "hPa"},
                                        {"hPa", "millibars"},
                                        {"degrees_north", "degree_N"},
                                        {"degreesE", "degrees"},
                                        {"kg kg-1", "1"},
                                        {"kg kg**-1", "g/g"},
                                        {"days since 2000-1-1", "days since 2000-01-01"}})
    EXPECT_NO_THROW(compare(own, other));
  for (const auto& units : Pairs{{"K", "degC"},
                                 {"m", "ms"},
                                 {"MW", "mW"},
                                 {"DEG C", "K"},
                                 {"Pa", "mbar"},
                                 {"degrees_north", "degrees_east"},
                                 {"kg/kg", "mol/mol"},
                                 {"kg/kg", "g/kg"},
                                 {"1", "1e-6"},
                                 {"months since 2000-1-1", "months since 2001-1-1"}})
    EXPECT_TRUE(fails([&] { std::apply(compare, units); }, {units.first, units.second}));

  const Tensor levels = tensor({200.0, 500.0, 850.0});
  write("a.nc", {axis("level", levels, "hPa"), x, y});
  write("b.nc", {axis("level", levels, "m"), x});
  EXPECT_TRUE(fails([&] { predict_on({"b.nc"}); }, {"'level' in the units 'm'", "'hPa'"}));
}

TEST_F(Matching, FilesAgreeInUnitsThatTheFirstLacks) {
  write("a.nc", {x, y});
  write("b.nc", {{"x", x.dimensions, x.values, {{"units", "Pa"}}}, y});
  write("c.nc", {{"x", x.dimensions, x.values, {{"units", "hPa"}}}, y});
  const Names blamed{"c.nc: 'x' is in 'hPa'", "b.nc: 'x' has"};
  EXPECT_TRUE(refused({"data.file='?.nc'"}, blamed));
  EXPECT_TRUE(fails([&] { predict_on({"b.nc", "c.nc"}); }, blamed));
}

TEST_F(Matching, FlagsMeanTheSame) {
  const auto flags = [](const std::string& name, const std::string& meanings) {
    return Stored{name, {"time"}, tensor({0.0, 2.0, 2.0, 0.0}), {{"flag_meanings", meanings}}};
  };
  write("a.nc", {flags("x", "ocean land"), flags("y", "dry wet")});
  write("b.nc", {flags("x", "land ocean")});
  write("c.nc", {flags("x", "ocean land"), flags("y", "wet dry")});
  EXPECT_NO_THROW(predict_on({"c.nc"}));
  EXPECT_TRUE(fails([&] { predict_on({"b.nc"}); }, {"0 for 'land'", "0 for 'ocean'"}));
  EXPECT_TRUE(refused({"data.file=a.nc", "validation.file=c.nc"}, {"0 for 'wet'", "0 for 'dry'"}));
}

TEST_F(Matching, FineTuningInheritsTheSampleDimensions) {
  write("a.nc", {x, {"y", x.dimensions, x.values}});
  run({"data.file=a.nc", "data.sample_dims=['time', 'level']"}, "first");
  for (const std::string data : {"{file='a.nc'}", "{file='a.nc', inputs='x', targets='y'}"}) {
    const JobResult tuned = run({"model={from='first'}", "data=" + data, "train.batch=1"});
    EXPECT_EQ(tuned.history.batch_losses.size(), 12);
  }
}

}  // namespace
}  // namespace glia::test

#endif
