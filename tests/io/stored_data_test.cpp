#include "io/open_files.hpp"
#include "support/expect.hpp"
#include "support/scratch.hpp"

#include <glia/ops.hpp>
#include <glia/stored_data.hpp>

#include <fmt/format.h>
#include <sys/fsuid.h>

#include <filesystem>
#include <fstream>
#include <thread>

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

TEST(StoredVariable, RefusesSwappedDimensions) {
  EXPECT_TRUE(fails([] { StoredVariable("fixtures/square[12].nc", "u"); },
                    {"square2.nc: 'u' has the dimensions 'x', 'y'", "'y', 'x'"}));
}

TEST(StoredVariable, OpensEachOfManyFilesOnceForARead) {
  const Scratch scratch;
  constexpr int files = 40;
  for (int i = 0; i < files; ++i)
    scratch.write(fmt::format("{}.nc", i), contents("fixtures/netcdf4.nc"));
  const StoredVariable values(scratch.path("*.nc"), "values", {{"0", "2"}});
  std::vector<std::int64_t> indices;
  for (int i = 0; i < 8 * files; i += 3) indices.push_back(i * 7 % (8 * files));
  const Dataset data = open_dataset({{"x", values}});
  const std::int64_t before = io::KeptHandle::opens();
  data.batch(indices);
  EXPECT_LE(io::KeptHandle::opens() - before, files);
  const std::int64_t later = io::KeptHandle::opens();
  for (int i = 0; i < 8; ++i) values.read(i, 1);
  EXPECT_LE(io::KeptHandle::opens() - later, 1);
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

TEST(StoredVariable, NoticesAFileThatChanges) {
  namespace fs = std::filesystem;
  const Scratch scratch;
  std::vector<std::pair<std::string, std::string>> sources{{"plain.npy", ""},
                                                           {"mixed.safetensors", "values"}};
#ifdef GLIA_WITH_HDF5
  sources.insert(sources.end(),
                 {{"fields.h5", "values"}, {"classic.nc", "values"}, {"netcdf4.nc", "values"}});
#endif
  for (const auto& [file, name] : sources) {
    const std::string path = scratch.path(file), bytes = contents("fixtures/" + file);
    const std::pair<const char*, std::function<void()>> changes[] = {
        {"shorter", [&] { fs::resize_file(path, bytes.size() - 8); }},
        {"changed", [&] { std::ofstream(path, std::ios::in) << bytes; }},
        {"changed", [&] { fs::rename(scratch.write("other", bytes), path); }},
        {"removed", [&] { fs::remove(path); }}};
    for (const auto& [cause, change] : changes) {
      scratch.write(file, bytes);
      fs::last_write_time(path, fs::last_write_time(path) - std::chrono::seconds(10));
      const StoredVariable variable(path, name);
      variable.read(0, 1);
      change();
      EXPECT_TRUE(fails([&] { variable.read(1, 1); }, {path, cause}));
      EXPECT_TRUE(fails([&] { all_samples(variable, {1, 0}); }, {path, cause}));
    }
  }
}

TEST(StoredVariable, RefusesAPatternWithAFolderThatItCannotRead) {
  namespace fs = std::filesystem;
  const Scratch scratch;
  for (const std::string folder : {"a", "b"}) {
    fs::create_directory(scratch.path(folder));
    write_npy(scratch.path(folder + "/x.npy"), ones({2}));
  }
  fs::permissions(scratch.path(), fs::perms::all);
  fs::permissions(scratch.path("b"), fs::perms::none);
  // Root may read anything. This changes the user of one thread alone.
  std::thread([&] {
    setfsuid(65534);
    for (const char* pattern : {"*/x.npy", "*/*.npy", "b/x.npy"})
      EXPECT_TRUE(
          fails([&] { StoredVariable(scratch.path(pattern)); }, {"/b'", "Permission denied"}));
  }).join();
  fs::permissions(scratch.path("b"), fs::perms::owner_all);
}

}  // namespace
}  // namespace glia::test
