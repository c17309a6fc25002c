// Reordering variables, files, dimensions or coordinates changes no result, or is refused.
#ifdef GLIA_WITH_HDF5

#include <glia/glia.hpp>

#include "support/expect.hpp"
#include "support/scratch.hpp"

#include <netcdf.h>

#include <random>

namespace glia::test {
namespace {

/// Of all but time, so that no shape gives a fault away.
constexpr std::int64_t side = 3, times = 12;

struct Variable {
  std::string name;
  Tensor values;
  std::string units;
  std::vector<std::string> dimensions = {"time", "level", "x"};
};

/// The contents of a file. Each change leaves their meaning as it is.
struct Contents {
  void reorder_variables(std::mt19937& random) { std::ranges::shuffle(variables, random); }

  void transpose_one(std::mt19937& random) {
    Variable& variable = variables[random() % variables.size()];
    variable.values = transpose(variable.values, 1, 2);
    std::swap(variable.dimensions[1], variable.dimensions[2]);
  }

  void reorder_coordinates(std::mt19937& random) {
    const std::string dimension = random() % 2 == 0 ? "level" : "x";
    const Tensor order = random() % 2 == 0 ? tensor({2, 1, 0}) : tensor({1, 0, 2});
    coordinates.set(dimension, index_select(coordinates[dimension], 0, order));
    for (auto& [name, values, units, dimensions] : variables)
      values = index_select(values, dimensions[1] == dimension ? 1 : 2, order);
  }

  void change_units(std::mt19937& random) {
    Variable& variable = variables[random() % variables.size()];
    variable.values = variable.values / 1000;
    variable.units = "k" + variable.units;
  }

  void write(const std::string& path, std::int64_t first, std::int64_t count) const {
    int file = 0, id = 0;
    ASSERT_EQ(nc_create(path.c_str(), NC_NETCDF4, &file), NC_NOERR);
    const auto put = [&](const Variable& variable) {
      std::vector<int> axes(variable.dimensions.size());
      for (std::size_t i = 0; i < axes.size(); ++i)
        nc_inq_dimid(file, variable.dimensions[i].c_str(), &axes[i]);
      nc_def_var(file, variable.name.c_str(), NC_DOUBLE, static_cast<int>(axes.size()), axes.data(),
                 &id);
      nc_put_att_text(file, id, "units", variable.units.size(), variable.units.data());
      nc_put_var_double(file, id, variable.values.to_vector<double>().data());
    };
    nc_def_dim(file, "time", count, &id);
    for (const auto& [name, values] : coordinates) {
      nc_def_dim(file, name.c_str(), side, &id);
      put({name, values, "m", {name}});
    }
    for (Variable variable : variables) {
      variable.values = slice(variable.values, 0, first, first + count);
      put(variable);
    }
    ASSERT_EQ(nc_close(file), NC_NOERR);
  }

  std::vector<Variable> variables{{"t", 280 + randn({times, side, side}), "K"},
                                  {"p", 900 + randn({times, side, side}), "Pa"},
                                  {"heat", randn({times, side, side}), "W"}};
  TensorMap coordinates{{"level", tensor({200.0, 500.0, 850.0})}, {"x", tensor({0.0, 1.0, 2.0})}};
};

class Reordering : public ::testing::Test {
 protected:
  void SetUp() override {
    original.write(folder.path("whole.nc"), 0, times);
    original.write(folder.path("same.nc"), 0, times);
    run_job(job("whole.nc", "same.nc", fresh), {.out = folder.path("run"), .base = folder.path()});
  }

  static Config job(const std::string& training, const std::string& validation,
                    const std::string& model, const std::string& inputs = R"(["t", "p"])") {
    return parse_job("[data]\nfile = '" + training +
                     "'\ninputs = ['t', 'p']\ntargets = ['heat']\n" + "[validation]\nfile = '" +
                     validation + "'\ninputs = " + inputs + "\ntargets = ['heat']\n[model]\n" +
                     model + "\n[train]\nepochs = 1\n");
  }

  /// Writes the same data another way, and requires the same result or a refusal. Only what changes
  /// neither an array nor its labels has to be accepted.
  void check(const std::function<Tensor(const std::string& pattern, std::mt19937&)>& result) {
    std::mt19937 random(0);
    const Tensor expected = result("same.nc", random);
    for (int seed = 0; seed < 24; ++seed) {
      SCOPED_TRACE(seed);
      random.seed(seed);
      const std::int64_t files = std::array{1, 2, 12}[random() % 3];
      const bool changes_all = random() % 2 == 0;
      const std::int64_t changed = static_cast<std::int64_t>(random()) % files;
      Contents other = original;
      if (seed % 4 == 1) other.transpose_one(random);
      if (seed % 4 == 2) other.reorder_coordinates(random);
      if (seed % 4 == 3) other.change_units(random);
      const std::string stem = "seed" + std::to_string(seed) + "-";
      for (std::int64_t file = 0; file < files; ++file) {
        Contents own = changes_all || file == changed ? other : original;
        own.reorder_variables(random);
        own.write(folder.path(stem + std::to_string(file) + ".nc"), file * times / files,
                  times / files);
      }
      try {
        EXPECT_TRUE(near(result(stem + "*.nc", random), expected, 1e-5));
      } catch (const InputError& error) {
        EXPECT_NE(seed % 4, 0) << error.what();
        EXPECT_NE(std::string(error.what()).find(stem), std::string::npos) << error.what();
      }
    }
  }

  Tensor validation_loss(const Config& description) const {
    const History history = run_job(description, {.base = folder.path()}).history;
    return tensor({history.epochs.back().monitored_loss()});
  }

  static constexpr const char* fresh =
      "layers = [{ type = 'conv2d', out = 1, kernel_size = 3, padding = 1 }]";
  Scratch folder;
  Contents original;
};

TEST_F(Reordering, TheInputOfAPrediction) {
  const Predictor predictor(folder.path("run"));
  check([&](const std::string& pattern, std::mt19937&) {
    predict_files(predictor, {folder.path(pattern)}, {.out = folder.path("out.npy")});
    return read_array(folder.path("out.npy"));
  });
}

TEST_F(Reordering, UnitsThatAreNotUtf8AreSavedAndStillCompared) {
  original.variables[0].units = "\xb0K";
  original.write(folder.path("latin.nc"), 0, times);
  original.write(folder.path("latin-too.nc"), 0, times);
  run_job(job("latin.nc", "latin-too.nc", fresh),
          {.out = folder.path("latin"), .base = folder.path()});
  const Predictor predictor(folder.path("latin"));
  const PredictOptions options{.out = folder.path("out.npy")};
  EXPECT_EQ(predict_files(predictor, {folder.path("latin.nc")}, options).samples, times);
  EXPECT_TRUE(
      fails([&] { predict_files(predictor, {folder.path("whole.nc")}, options); }, {"'?K'"}));
}

TEST_F(Reordering, TheValidationData) {
  check([&](const std::string& pattern, std::mt19937& random) {
    const char* inputs = random() % 2 == 0 ? "['t', 'p']" : "['p', 't']";
    return validation_loss(job("whole.nc", pattern, fresh, inputs));
  });
}

TEST_F(Reordering, TheDataOfAFineTuning) {
  check([&](const std::string& pattern, std::mt19937&) {
    return validation_loss(job(pattern, "whole.nc", "from = 'run/model.safetensors'"));
  });
}

}  // namespace
}  // namespace glia::test

#endif
