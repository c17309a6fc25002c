#include "support/expect.hpp"
#include "support/scratch.hpp"

#include <glia/ops.hpp>
#include <glia/stored_data.hpp>

#include <fmt/format.h>

#include <filesystem>

namespace glia::test {
namespace {

Tensor all_samples(const StoredVariable& variable, const std::vector<std::int64_t>& indices) {
  return open_dataset({{"x", variable}}).batch(indices)["x"];
}

TEST(StoredVariable, GivesEveryRunOfSamplesAlongAnyAxes) {
  const Tensor whole = read_array("fixtures/plain.npy");
  std::vector<std::pair<std::string, std::string>> sources{{"plain.npy", ""},
                                                           {"fortran.npy", ""},
                                                           {"big_endian.npy", ""},
                                                           {"float16.npy", ""},
                                                           {"packed.npy.gz", ""},
                                                           {"stored.npz", "values"},
                                                           {"mixed.safetensors", "values"}};
#ifdef GLIA_WITH_HDF5
  sources.insert(sources.end(),
                 {{"fields.h5", "fields/u"}, {"classic.nc", "values"}, {"netcdf4.nc", "values"}});
#endif
  const std::vector<std::pair<std::vector<std::string>, Tensor>> layouts{
      {{}, whole},
      {{"1"}, permute(whole, {1, 0, 2})},
      {{"0", "-1"}, reshape(permute(whole, {0, 2, 1}), {8, 3})},
      {{"2", "0", "1"}, flatten(permute(whole, {2, 0, 1}))}};
  for (const auto& [file, name] : sources) {
    for (const auto& [dims, expected] : layouts) {
      SCOPED_TRACE(file + ' ' + to_string(expected.shape()));
      const StoredVariable variable("fixtures/" + file, name, {dims});
      const std::int64_t count = expected.size(0);
      ASSERT_EQ(variable.shape(), expected.shape());
      for (std::int64_t first = 0; first <= count; ++first) {
        for (std::int64_t end = first; end <= count; ++end) {
          ASSERT_TRUE(near(variable.read(first, end - first), slice(expected, 0, first, end)));
        }
      }
      const std::vector<std::int64_t> indices{count - 1, 0, 1, 0};
      EXPECT_TRUE(near(all_samples(variable, indices), index_select(expected, 0, tensor(indices))));
      EXPECT_TRUE(fails([&] { variable.read(1, count); }, {"cannot read"}));
    }
  }
}

#ifdef GLIA_WITH_HDF5
TEST(StoredVariable, FindsDimensionsByName) {
  const auto read = [](const char* file, const char* name, std::vector<std::string> dims) {
    return StoredVariable(file, name, {std::move(dims)}).read();
  };
  const Tensor columns = read("fixtures/plain.npy", "", {"0", "2"});
  EXPECT_TRUE(near(read("fixtures/classic.nc", "values", {"time", "column"}), columns));
  EXPECT_TRUE(near(read("fixtures/fields.h5", "fields/u", {"time", "x"}), columns));
  EXPECT_TRUE(near(read("fixtures/netcdf4.nc", "surface", {"column"}), slice(columns, 0, 0, 4)));
  EXPECT_TRUE(fails([&] { read("fixtures/classic.nc", "surface", {"time"}); },
                    {"'surface' has no dimension 'time'", "'column', 'level'"}));
  EXPECT_TRUE(fails([&] { read("fixtures/plain.npy", "", {"time"}); }, {"number them from 0"}));
  EXPECT_TRUE(fails([&] { read("fixtures/classic.nc", "values", {"time", "0"}); }, {"twice"}));
}

TEST(StoredVariable, RefusesSwappedDimensionsAndUnwrittenIntegers) {
  EXPECT_TRUE(fails([] { StoredVariable("fixtures/square[12].nc", "u"); },
                    {"square2.nc: 'u' has the dimensions 'x', 'y'", "'y', 'x'"}));
  const StoredVariable counts("fixtures/quirks.nc", "counts");
  EXPECT_TRUE(holds(counts.read(0, 2), {1, 2}));
  EXPECT_TRUE(fails([&] { counts.read(); }, {"'counts' holds -2147483647", "_FillValue"}));
}
#endif

TEST(StoredVariable, JoinsTheSortedFilesOfAPattern) {
  const Scratch scratch;
  std::filesystem::create_directory(scratch.path("run [2]"));
  const auto path = [&](const std::string& name) { return scratch.path("run [2]/" + name); };
  // More files than stay open, some of them without samples.
  std::vector<Tensor> parts(100);
  for (int i = 99; i >= 0; --i) {
    parts[i] = full({i % 3, 5000}, i);
    write_npy(path(fmt::format("x{:02}.npy", i)), parts[i]);
    write_npy(path(fmt::format("y{:02}.npy", i)), zeros({i == 40 ? 0 : i == 42 ? 1 : i % 3}));
  }
  const StoredVariable x(path("x*.npy"));
  EXPECT_TRUE(near(x.read(), concat(parts)));
  EXPECT_TRUE(
      near(all_samples(x, {98, 3, 50}), index_select(concat(parts), 0, tensor({98, 3, 50}))));
  EXPECT_TRUE(fails(
      [&] {
        open_dataset({{"x", x}, {"y", StoredVariable(path("y*.npy"))}});
      },
      {"y40.npy has 0 samples", "x40.npy has 1"}));
  EXPECT_TRUE(fails(
      [&] {
        open_dataset({{"x", x}, {"y", StoredVariable(path("y0?.npy"))}});
      },
      {"in 10 files", "in 100"}));
  EXPECT_TRUE(fails([&] { StoredVariable(path("?01.npy")); }, {"y01.npy has samples of shape []"}));
  EXPECT_TRUE(fails([&] { StoredVariable(path("z*.npy")); }, {"no file matches"}));
}

TEST(StoredVariable, NoticesAFileThatIsCutShort) {
  const Scratch scratch;
  const std::string path = scratch.path("x.npy");
  write_npy(path, ones({100, 4}));
  const StoredVariable variable(path);
  std::filesystem::resize_file(path, 1000);
  EXPECT_TRUE(fails([&] { variable.read(99, 1); }, {"x.npy", "shorter"}));
  EXPECT_TRUE(fails([&] { read_array(path); }, {"x.npy", "cut short"}));
}

}  // namespace
}  // namespace glia::test
